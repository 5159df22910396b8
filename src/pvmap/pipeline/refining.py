"""Refines a fused map's labels with the spherical network, which sees its 3D shape."""

import time
from collections import Counter
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from pvmap.common.progress import Progress, silently
from pvmap.errors import InputError, MapInUseError
from pvmap.geometry.cloud import Cloud
from pvmap.geometry.surface import levelling_pose
from pvmap.mapping.refinement import Refinement, waiting_file
from pvmap.mapping.store.folder_layout import DATABASE
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.mapping.stored_map import StoredMap
from pvmap.mapping.voxels.arrays import cube_keys
from pvmap.networks.spherical.labeller import CloudLabeller
from pvmap.pipeline.mapper import Mapper
from pvmap.semantics.top_k import TopK

POLL_S = 0.5
NOTABLE = 0.01  # a change of confidence


class Effect(NamedTuple):
    """What refining has changed among the voxels that a map has both before and after."""

    voxels: int
    relabelled: Counter[tuple[str, str]]  # by the old and the new class name
    less_sure: int  # of those that keep their label
    surer: int  # likewise
    objects: tuple[int, int]  # before and after


class _Labels(NamedTuple):
    keys: np.ndarray
    labels: np.ndarray
    confidence: np.ndarray
    objects: int

    @classmethod
    def of(cls, stored: StoredMap) -> Self:
        with stored.snapshot():
            size_m = stored.voxel_size_m
            parts = [(cube_keys(p.centres, size_m), p.labels, p.confidence) for p in stored.parts()]
            keys, labels, confidence = map(np.concatenate, zip(*parts, strict=True))
            return cls(keys, labels, confidence, len(stored.object_list().objects))


def refine(map: Path, labeller: CloudLabeller, weight: float, progress: Progress) -> Effect:
    """Refines a map's labels. A running mapper applies the result, or else this process does."""
    with StoredMap(map) as stored:
        path = stored.path.resolve()
    if path.name != DATABASE:
        raise InputError(f"To refine {path}, move it into a folder of its own, as {DATABASE}.")
    folder = MapFolder(path.parent)
    with suppress(MapInUseError), folder.held(), Mapper.of_stored(folder) as mapper:
        mapper.flush()  # a map that was cut short may have corrections yet to follow
    with StoredMap(path) as stored:
        refinement, before = refinement_of(stored, labeller, weight, progress), _Labels.of(stored)
    try:
        refinement.write_beside(path)
        while (state := _state_of(path))[0] == refinement.edition:
            try:
                with folder.held(), Mapper.of_stored(folder) as mapper:
                    refinement.write_beside(path)  # a mapper may have stopped half way
                    mapper.finish()
            except MapInUseError:
                time.sleep(POLL_S)
    finally:
        waiting_file(path).unlink(missing_ok=True)
    if not state[1]:
        raise InputError("The map was corrected or reset meanwhile, and is not refined. Try again.")
    with StoredMap(path) as stored:
        return _effect(before, _Labels.of(stored), stored.classes.names)


def _effect(before: _Labels, after: _Labels, names: Mapping[int, str]) -> Effect:
    _, old, new = np.intersect1d(before.keys, after.keys, assume_unique=True, return_indices=True)
    pairs = np.column_stack([before.labels[old], after.labels[new]])
    stays = pairs[:, 0] == pairs[:, 1]
    rise = (after.confidence[new] - before.confidence[old])[stays]
    relabelled = Counter((names[a], names[b]) for a, b in pairs[~stays].tolist())
    less_sure, surer = int(np.sum(rise < -NOTABLE)), int(np.sum(rise > NOTABLE))
    return Effect(len(old), relabelled, less_sure, surer, (before.objects, after.objects))


def _state_of(path: Path) -> tuple[tuple[int, int], bool]:
    """Returns the map's edition, and whether that edition was made by refining."""
    with closing(MapFile(path)) as file, file.snapshot():
        return file.edition, file.metadata("refined") == b"%d" % file.generation


def refinement_of(
    stored: StoredMap, labeller: CloudLabeller, weight: float, progress: Progress = silently
) -> Refinement:
    """Runs the network on the voxels' positions and colours, without using their labels."""
    if not labeller.classes.means_the_same_as(stored.classes):
        raise InputError("The model has other classes than the map. Give one with --model.")
    if stored.voxel_size_m > (finest_m := labeller.config.level_spacings_m[0]):
        raise InputError(f"The model needs voxels of at most {finest_m:.3g} m.")
    with stored.snapshot():
        if not stored.count():
            raise InputError("The map is empty.")
        edition, parts = stored.edition(), [Cloud(p.centres, p.colours) for p in stored.parts()]
        level = levelling_pose(stored.up().direction)[:3, :3].astype(np.float32)
    centres = np.concatenate([part.points for part in parts])
    parts = [Cloud(part.points @ level.T, part.colours) for part in parts]
    labelling = labeller.label(parts, progress)
    columns = zip(*(labelling.at(part.points) for part in parts), strict=True)
    top_k = TopK(*map(np.concatenate, columns))
    return Refinement(edition, weight, stored.voxel_size_m, centres, top_k)
