"""Objects: connected voxels of one class, with ids that last as the map changes."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from pvmap.geometry.poses import Pose, transform
from pvmap.mapping.voxels.arrays import Voxels
from pvmap.semantics.classes import ClassTable

STRUCTURE = ("wall", "floor", "ceiling", "other structure")
CUBE_M = 0.05  # about
REACH_CUBES = 2.3  # so one empty cube is bridged, as on a surface that was seen at a low angle
MIN_CUBES = 20
MIN_CONFIDENCE = 0.4
SLACK_M = 0.05
MIN_SHARED = 0.3  # of the smaller box, for two to be the same object
Point = tuple[float, float, float]


class MapObject(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: int
    label: int
    name: str
    centre: Point  # of its box, which lies along the map's axes
    size: Point
    confidence: float
    keyframe: int  # one that saw it, and that it moves with

    @property
    def corners(self) -> np.ndarray:
        return np.add(self.centre, np.outer([-0.5, 0.5], self.size))

    def distance_to(self, point: Sequence[float]) -> float:
        """From the nearest part of its box."""
        return float(np.linalg.norm(np.clip(point, *self.corners) - point))

    def moved(self, move: Pose) -> "MapObject":
        return self.model_copy(update={"centre": _point(transform(move, np.array(self.centre)))})


class Objects(BaseModel):
    model_config = ConfigDict(frozen=True)

    version: Literal[1] = 1
    next_id: int = 1  # none is given out twice
    objects: tuple[MapObject, ...] = ()

    def moved(self, moves: dict[int, Pose]) -> "Objects":
        """By the move of each one's keyframe, or of the next that is still kept."""
        ids = sorted(moves)
        if not ids:
            return self
        keyframes = (ids[min(bisect_left(ids, t.keyframe), len(ids) - 1)] for t in self.objects)
        moved = (t.moved(moves[id]) for t, id in zip(self.objects, keyframes, strict=True))
        return self.model_copy(update={"objects": tuple(moved)})


def find_objects(
    cubes: Voxels, cube_m: float, voxel_size_m: float, classes: ClassTable, before: Objects
) -> Objects:
    """From a voxel for each cube of things. One keeps the id of the earlier one it overlaps."""
    found, next_id = [], before.next_id
    for label, name in classes.names.items():
        ours = cubes[(cubes.labels == label) & (cubes.confidence >= MIN_CONFIDENCE)]
        fresh = [_described(part, name, voxel_size_m) for part in _connected(ours, cube_m)]
        ids = _inherited_ids(fresh, [old for old in before.objects if old.label == label])
        for index, thing in enumerate(fresh):
            found.append(thing.model_copy(update={"id": ids.get(index, next_id)}))
            next_id += index not in ids
    return Objects(next_id=next_id, objects=tuple(sorted(found, key=lambda thing: thing.id)))


def _connected(cubes: Voxels, cube_m: float) -> list[Voxels]:
    if len(cubes) < MIN_CUBES:
        return []
    pairs = KDTree(np.floor(cubes.centres / cube_m)).query_pairs(REACH_CUBES, output_type="ndarray")
    touching = coo_array((np.ones(len(pairs), bool), pairs.T), shape=(len(cubes), len(cubes)))
    group = connected_components(touching, directed=False)[1]
    members = np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1])
    return [cubes[rows] for rows in members if len(rows) >= MIN_CUBES]


def _described(part: Voxels, name: str, voxel_size_m: float) -> MapObject:
    low, high = part.centres.min(axis=0), part.centres.max(axis=0)
    return MapObject(
        id=0,
        label=int(part.labels[0]),
        name=name,
        centre=_point((low + high) / 2),
        size=_point(high - low + voxel_size_m),
        confidence=round(float(part.confidence.mean()), 3),
        keyframe=int(np.sort(part.keyframes)[len(part) // 2]),
    )


def _inherited_ids(fresh: list[MapObject], old: list[MapObject]) -> dict[int, int]:
    if not (fresh and old):
        return {}
    slack = np.array([[-SLACK_M], [SLACK_M]])
    ours, theirs = (np.array([thing.corners + slack for thing in side]) for side in (fresh, old))
    volumes, candidates = np.ptp(theirs, axis=1).prod(axis=1), []
    for index, (low, high) in enumerate(ours):
        shared = (
            (np.minimum(high, theirs[:, 1]) - np.maximum(low, theirs[:, 0])).clip(0).prod(axis=1)
        )
        enough = shared > MIN_SHARED * np.minimum(volumes, np.prod(high - low))
        candidates += [(-shared[other], index, old[other].id) for other in np.flatnonzero(enough)]
    ids: dict[int, int] = {}
    taken = set()
    for _, index, id in sorted(candidates):
        if index not in ids and id not in taken:
            ids[index] = id
            taken.add(id)
    return ids


def _point(values: np.ndarray) -> Point:
    x, y, z = (round(value, 3) for value in values.tolist())
    return x, y, z
