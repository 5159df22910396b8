"""Finds the objects anew around some changed chunks, in a saved map."""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from pvmap.mapping.layers.instances.segmentation import Area, Segmentation
from pvmap.mapping.layers.instances.views import View
from pvmap.mapping.layers.objects.association import predecessors, succeeding
from pvmap.mapping.layers.objects.describing import describe
from pvmap.mapping.layers.objects.records import MapObject, Objects
from pvmap.mapping.refinement import DOUBTED, limit_verdicts
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.voxels.chunk import CERTAIN, SIDE, VOXEL, Key, cells_of, keys_between

CONTEXT_M = 0.5  # around the changed chunks
JUDGED_FIELDS = ("object", "judged_channel", "judged_confidence")
JUDGED = np.dtype([("cell", "u2"), *((name, VOXEL[name]) for name in JUDGED_FIELDS)])


class Findings(NamedTuple):
    """All objects of the map after a search, and by chunk the JUDGED voxels that it changes."""

    objects: Objects
    voxels: dict[Key, np.ndarray]


@dataclass(frozen=True, eq=False)
class Search:
    """One search. It reads only the file and its own fields, and so can run on any thread."""

    changed: frozenset[Key]
    before: Objects
    keyframes: list[Keyframe]  # those that are fused, at the poses at which they are
    up: np.ndarray
    views: dict[int, View] = field(default_factory=dict)  # by keyframe; it adds those that it reads

    def run(self, file: MapFile) -> Findings:
        """Redoes the objects that are near a changed chunk, and leaves all others as they are."""
        header, next_id = file.header, self.before.next_id
        keys, old = self._reach(SIDE * header.voxel_size_m)
        old_ids = {thing.id for thing in old}
        things = [thing for thing in self.before.all if thing.id not in old_ids]
        listed = {thing.id for thing in self.before.objects} - old_ids
        if not (area := Area.read(file, keys, [thing.id for thing in things])):
            return Findings(Objects.of(things, listed, next_id), {})
        found = Segmentation.of(area, header, self.keyframes, self.up, partial(self._view, file))
        fresh = list(describe(found, header.classes))

        # What lies wholly in the context is seen without its own, so it waits for its own search.
        is_due = np.array([key in self.changed for key in area.keys])[area.chunks]
        is_due |= np.isin(area.records["object"], list(old_ids))
        ids, matches = np.zeros(len(is_due), np.uint32), predecessors([f.thing for f in fresh], old)
        for (thing, rows, is_listed), earlier in zip(fresh, matches, strict=True):
            if earlier:
                things.append(succeeding(thing, earlier))
            elif is_due[rows].any():
                things.append(thing.model_copy(update={"id": next_id}))
                next_id += 1
            else:
                continue
            ids[rows], is_due[rows] = things[-1].id, True
            if is_listed:
                listed.add(things[-1].id)
        changes = _changes(found, ids, is_due, file.metadata(DOUBTED))
        return Findings(Objects.of(things, listed, next_id), changes)

    def _reach(self, side_m: float) -> tuple[set[Key], list[MapObject]]:
        """Returns the chunks to read, and the objects to redo, which those hold whole."""
        ring, changed = int(np.ceil(CONTEXT_M / side_m)), np.array(list(self.changed))
        near = {key for each in changed for key in keys_between(each - ring, each + ring)}
        low, high = changed.min(axis=0) - ring, changed.max(axis=0) + ring
        things = self.before.all
        centres, sizes = np.reshape([(t.centre, t.size) for t in things], (-1, 2, 3)).swapaxes(0, 1)
        lows, highs = (np.array([centres - sizes / 2, centres + sizes / 2]) // side_m).astype(int)
        keys, old = set(near), []
        for row in np.flatnonzero(((lows <= high) & (highs >= low)).all(axis=1)):
            if near & (ours := set(keys_between(lows[row], highs[row]))):
                keys |= ours
                old.append(things[row])
        return keys, old

    def _view(self, file: MapFile, id: int) -> View:
        if id not in self.views:
            self.views[id] = View.of(file.observation(id))
        return self.views[id]


def _changes(
    found: Segmentation, ids: np.ndarray, is_due: np.ndarray, doubted: bytes | None
) -> dict[Key, np.ndarray]:
    """Returns by chunk the due voxels whose object or judged class is not the stored one."""
    area, verdicts, regions = found.area, found.verdicts, found.of_voxels
    judged, stored, overruled = np.zeros(len(ids), JUDGED), area.records, found.overruled
    judged["cell"], judged["object"] = cells_of(stored), ids
    judged["judged_channel"] = verdicts.channels[regions] * overruled
    judged["judged_confidence"] = np.ceil(verdicts.probabilities * CERTAIN)[regions] * overruled
    limit_verdicts(judged, stored, doubted)
    differs = np.any([judged[name] != stored[name] for name in JUDGED_FIELDS], axis=0)
    indices, starts = np.unique(area.chunks[is_due & differs], return_index=True)
    parts = np.split(judged[is_due & differs], starts[1:])
    return dict(zip((area.keys[i] for i in indices), parts, strict=False))
