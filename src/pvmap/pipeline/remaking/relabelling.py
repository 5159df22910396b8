"""Labels a stored map's keyframes anew, with another model or class table."""

import shutil
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pvmap.common.files import check_folder
from pvmap.common.progress import Progress, silently
from pvmap.common.threads import read_ahead
from pvmap.errors import InputError
from pvmap.geometry.corrections import MAIN_PIECE
from pvmap.geometry.up import LEVELLED, Up, Z
from pvmap.mapping.layers.objects.records import MapObject, Objects
from pvmap.mapping.scan_views import RENDERED, check_coloured, is_cube_face
from pvmap.mapping.sessions.graph import GRAPH
from pvmap.mapping.sessions.trajectories import EARLIER_PLACES
from pvmap.mapping.store.folder_layout import DATABASE, PIECES, RESULTS, TRAJECTORY
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.mapping.store.observation import Observation
from pvmap.mapping.stored_map import StoredMap
from pvmap.mapping.voxels.bayes import view_costs
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.pipeline.known_map import store_place
from pvmap.pipeline.remaking import writing
from pvmap.pipeline.remaking.placement import Placement
from pvmap.pipeline.remaking.source import Source, check_apart, opened
from pvmap.semantics.classes import USUAL_MOVERS
from pvmap.settings import MapSettings, Settings

UNCHANGED = ("id", "sessions", GRAPH, EARLIER_PLACES, "selector", RENDERED)  # of the metadata


def folder_for(path: Path, out: Path | None, overwrite: bool) -> MapFolder:
    """Returns the folder to write, untouched: `out`, or else the map's own."""
    with StoredMap(path) as stored:
        check_coloured(stored.file, "to label. Run pvmap label-cloud with another --model")
        database = stored.path.resolve()
    if out:
        check_apart([path], out)
        check_folder(out, overwrite, RESULTS)
        return MapFolder(out, overwrite)
    if database.name != DATABASE:
        raise InputError(f"{path} is not the {DATABASE} of a folder, so it needs --out.")
    is_its_folder = path.resolve() == database.parent  # then messages call it as the user does
    return MapFolder(path if is_its_folder else database.parent, overwrite=True)


def relabel(
    path: Path,
    folder: MapFolder,
    segmenter: Segmenter,
    settings: Settings,
    progress: Progress = silently,
) -> dict[str, Any]:
    """Writes the relabelled map to the folder, or nothing at all, and returns its report."""
    with folder.all_or_nothing(), opened([path], folder) as (source,):
        header = source.file.header.model_copy(update={"classes": segmenter.classes})
        placements = [Placement(source, source.keyframes)]
        labeller = Labeller(source, segmenter, settings.map.moving_classes)
        with (
            writing.new_file(folder.work, header, placements) as file,
            closing(labeller.keyframes()) as labelled,
        ):
            for count, _ in enumerate(progress(source.keyframes, "Labelling")):
                keyframe, seen = next(labelled)
                file.put_keyframe(replace(keyframe, T_volume_camera=None), seen)
                store_place(file, keyframe.id, seen)
                if count % writing.SAVE_KEYFRAMES == 0:
                    file.commit()
            for name in UNCHANGED:
                if value := source.file.metadata(name):
                    file.put_metadata(name, value)
        _copy_trajectories(source, folder.work)

        with writing.fused(folder.work, header, settings, progress) as new:
            writing.finish(new, placements, settings)
            changes = _changes(source.stored.object_list(), new.objects)
        details = {
            "input": source.name,
            "model": settings.segmenter.model,
            "changes": changes,
            "classes_before": source.stored.info()["classes"],
            "notes": sorted(labeller.notes),
        }
        return writing.write_report(folder.work, placements, details)


class Labeller:
    """Labels a source's keyframes, on as many threads as the segmenter has use for."""

    def __init__(self, source: Source, segmenter: Segmenter, moving_classes: str) -> None:
        self._source, self._segmenter, self._up = source, segmenter, source.stored.up()
        self._old, self._new = source.stored.classes, segmenter.classes
        is_given = moving_classes != MapSettings().moving_classes
        self._given_movers = self._new.channels_named(moving_classes) if is_given else None
        self.notes: set[str] = set()

    def keyframes(self) -> Generator[tuple[Keyframe, Observation], None, None]:
        """Yields the keyframes in order. Only a few are in memory at a time."""
        source, count = self._source, self._segmenter.concurrency
        with ThreadPoolExecutor(count, "labelling") as threads:
            jobs = (
                threads.submit(self._label, keyframe, source.file.observation(id))
                for id, keyframe in source.keyframes.items()
            )
            for job in read_ahead(jobs, count + 1):
                yield job.result()

    def _label(self, keyframe: Keyframe, seen: Observation) -> tuple[Keyframe, Observation]:
        if is_cube_face(seen.pinhole, seen.max_range_m, self._source.stored.voxel_size_m):
            if not self._old.means_the_same_as(self._new):
                raise InputError(
                    f"{self._source.name} holds LiDAR scans, which a camera's model cannot label. "
                    "They can keep their labels only if the model has the map's classes."
                )
            self.notes.add("The LiDAR scans keep their labels, as the model is a camera's.")
            return keyframe, seen
        # Only SLAM makes other pieces, and it levels them.
        up = self._up if keyframe.piece == MAIN_PIECE else Up(Z, LEVELLED)
        frame = replace(seen.sharp_frame(), up=up.turned(keyframe.T_map_camera.T))
        labelled = self._segmenter.segment(frame)
        if labelled.room_kinds is not None:
            keyframe = replace(keyframe, room_kinds=labelled.room_kinds)
        movers = np.array(self._movers(seen), np.uint8)
        costs = view_costs(labelled.probabilities)
        return keyframe, replace(seen, costs=costs, moving_channels=movers)

    def _movers(self, seen: Observation) -> list[int]:
        """Returns the new channels of the classes that moved, and of usual ones that are new."""
        if self._given_movers is not None:
            return self._given_movers
        names = [self._old.classes[channel].name for channel in seen.moving_channels.tolist()]
        self.notes |= {
            f"The model has no class '{name}', so what was left out as that is now in the map."
            for name in names
            if self._new.find_channel(name) is None
        }
        names += [name for name in USUAL_MOVERS if self._old.find_channel(name) is None]
        return [channel for channel in map(self._new.find_channel, names) if channel is not None]


def _copy_trajectories(source: Source, to: Path) -> None:
    if folder := source.folder:
        for file in (*folder.glob(TRAJECTORY), *folder.glob(f"{PIECES}/*/{TRAJECTORY}")):
            (copy := to / file.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def _changes(before: Objects, after: Objects) -> dict[str, list[dict[str, Any]]]:
    """Returns the listed objects that are new, are of another class now, or are listed no more."""

    def entry(thing: MapObject, **more: str) -> dict[str, Any]:
        return {"id": thing.id, "name": thing.name, "centre": thing.box.centre, **more}

    old, new = ({thing.id: thing for thing in each.objects} for each in (before, after))
    return {
        "added": [entry(thing) for id, thing in new.items() if id not in old],
        "relabelled": [
            entry(thing, was=old[id].name)
            for id, thing in new.items()
            if id in old and old[id].name != thing.name
        ],
        "removed": [entry(thing) for id, thing in old.items() if id not in new],
    }
