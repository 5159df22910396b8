"""Finds the objects that were added, moved or removed between the maps of a merge.

It goes by surfaces. An object that two maps only label or cut differently has not changed.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from pvmap.mapping.layers.objects.association import predecessors
from pvmap.mapping.layers.objects.records import MapObject
from pvmap.mapping.stored_map import StoredMap
from pvmap.mapping.words.records import diagonal_of
from pvmap.pipeline.remaking.placement import Placement

SAMPLES = 40  # of an object's voxels
SLACK_M = 0.04  # besides a voxel, by which one surface may differ between two maps
STILL_THERE, SEEN_FREE = 0.5, 1 / 3  # shares of an object's voxels
MAX_GROWTH = 1.5  # of an object's diagonal, between two sightings of it
UNPAIRED_M = 1e6


class Gone(NamedTuple):
    """An object of a source, in the merged map's frame, whose surface newer views have cleared."""

    thing: MapObject
    placement: Placement


class Changes(NamedTuple):
    """How the merged map differs from the place as it was first seen."""

    appeared: list[MapObject]  # where an older map saw free space
    discovered: list[MapObject]  # where the oldest had not looked
    moved: list[tuple[Gone, MapObject]]
    removed: list[Gone]

    def report(self) -> dict[str, list[dict[str, Any]]]:
        def entry(thing: MapObject, **more: Any) -> dict[str, Any]:
            return {"id": thing.id, "name": thing.name, "centre": thing.box.centre, **more}

        return {
            "added": [
                *(entry(thing, place_was="free") for thing in self.appeared),
                *(entry(thing, place_was="unseen") for thing in self.discovered),
            ],
            "moved": [
                entry(new, was_at=old.box.centre, distance_m=round(_distance_m(old, new), 2))
                for (old, _), new in self.moved
            ],
            "removed": [entry(thing, map=each.source.name) for thing, each in self.removed],
        }


def changes_of(merged: StoredMap, oldest_first: Sequence[Placement]) -> Changes:
    """Compares a merged map with the maps that it was made from."""
    gone: list[Gone] = []
    for index, each in enumerate(oldest_first):
        cleared = [*_cleared(each, merged, oldest_first[:index])]
        known = predecessors(cleared, [thing for thing, _ in gone])
        gone += [Gone(thing, each) for thing, same in zip(cleared, known, strict=True) if not same]

    oldest, things = oldest_first[0], merged.object_list().objects
    gone_ids = {thing.id for thing, each in gone if each is oldest}
    stayed = [thing for thing in oldest.objects.all if thing.id not in gone_ids]
    appeared, discovered = list[MapObject](), list[MapObject]()
    for thing, earlier in zip(things, predecessors(things, stayed), strict=True):
        points = _sample(merged, thing)
        if earlier or not len(points) or _has(oldest.source.stored, oldest.to_source(points)):
            continue
        was_free = any(_saw_free(each, points) for each in oldest_first[:-1])
        (appeared if was_free else discovered).append(thing)

    moved = _paired(gone, appeared)
    for old, new in moved:
        gone.remove(old)
        appeared.remove(new)
    return Changes(appeared, discovered, moved, gone)


def _cleared(each: Placement, merged: StoredMap, older: Sequence[Placement]) -> Iterator[MapObject]:
    """Yields a source's objects that have gone, except those that came after the older maps."""
    stored = each.source.stored
    for own, moved in zip(stored.object_list().objects, each.objects.objects, strict=True):
        if len(points := _sample(stored, own)):
            points = each.to_new(points)
            if not (_has(merged, points) or any(_saw_free(other, points) for other in older)):
                yield moved


def _paired(gone: Sequence[Gone], new: Sequence[MapObject]) -> list[tuple[Gone, MapObject]]:
    """Pairs objects of one class and size, so that they have moved the shortest way in all."""
    distances_m = np.full((len(gone), len(new)), UNPAIRED_M)
    for row, column in np.ndindex(distances_m.shape):
        before, after = gone[row].thing, new[column]
        growth = diagonal_of(after) / diagonal_of(before)
        if before.label == after.label and 1 / MAX_GROWTH < growth < MAX_GROWTH:
            distances_m[row, column] = _distance_m(before, after)
    pairs = zip(*linear_sum_assignment(distances_m), strict=True)
    return [(gone[i], new[j]) for i, j in pairs if distances_m[i, j] < UNPAIRED_M]


def _sample(stored: StoredMap, thing: MapObject) -> np.ndarray:
    centres = stored.voxels_of(thing).centres
    return np.random.default_rng(0).permutation(centres)[:SAMPLES].astype(float)


def _has(stored: StoredMap, points: np.ndarray) -> bool:
    """Whether a map has a surface at most of the points."""
    reach_m = SLACK_M + stored.voxel_size_m
    near = stored.voxels((points.min(axis=0) - reach_m, points.max(axis=0) + reach_m))
    return bool(near and np.mean(KDTree(near.centres).query(points)[0] < reach_m) >= STILL_THERE)


def _saw_free(each: Placement, points: np.ndarray) -> bool:
    stored, points = each.source.stored, each.to_source(points)
    is_free = [stored.occupancy(point) == "free" for point in points]
    return sum(is_free) >= SEEN_FREE * len(points) and not _has(stored, points)


def _distance_m(first: MapObject, second: MapObject) -> float:
    return float(np.linalg.norm(np.subtract(first.box.centre, second.box.centre)))
