"""Finds objects as connected components of one class, with ids that last as the map changes."""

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
CUBE_M = 0.05  # voxels are downsampled to about this size before clustering
REACH_CUBES = 2.3  # so one empty cube is bridged, as on a surface that was seen at a low angle
MIN_CUBES = 20
MIN_CONFIDENCE = 0.4
SLACK_M = 0.05
MIN_SHARED = 0.3  # of the smaller box, for two to be the same object
Point = tuple[float, float, float]


class MapObject(BaseModel):
    """One object, with its class and its axis-aligned bounding box in metres."""

    model_config = ConfigDict(frozen=True)

    id: int
    label: int
    name: str
    centre: Point  # of its box, which lies along the map's axes
    size: Point
    confidence: float
    keyframe: int  # the id of a keyframe that saw it, and with which it moves

    @property
    def corners(self) -> np.ndarray:
        """The lowest and the highest corner of the box, as a (2, 3) array."""
        return np.add(self.centre, np.outer([-0.5, 0.5], self.size))

    def distance_to(self, point: Sequence[float]) -> float:
        """Returns the distance from a point to the box, which is zero inside it."""
        return float(np.linalg.norm(np.clip(point, *self.corners) - point))

    def moved(self, move: Pose) -> "MapObject":
        """Returns a copy whose centre is transformed by `move`."""
        return self.model_copy(update={"centre": _point(transform(move, np.array(self.centre)))})


class Objects(BaseModel):
    """All objects of a map, as they are stored and exported."""

    model_config = ConfigDict(frozen=True)

    version: Literal[1] = 1
    next_id: int = 1  # an id is never reused
    objects: tuple[MapObject, ...] = ()

    def moved(self, moves: dict[int, Pose]) -> "Objects":
        """Returns a copy in which each object has moved with its keyframe, or the next one kept."""
        ids = sorted(moves)
        if not ids:
            return self
        keyframes = (ids[min(bisect_left(ids, t.keyframe), len(ids) - 1)] for t in self.objects)
        moved = (t.moved(moves[id]) for t, id in zip(self.objects, keyframes, strict=True))
        return self.model_copy(update={"objects": tuple(moved)})


def find_objects(
    cubes: Voxels, cube_m: float, voxel_size_m: float, classes: ClassTable, before: Objects
) -> Objects:
    """Clusters downsampled voxels into objects. Each inherits the id of an old one it overlaps."""
    found, next_id = [], before.next_id
    is_trusted = (cubes.confidence >= MIN_CONFIDENCE) & (cubes.views > 0)
    for label, name in classes.names.items():
        ours = cubes[(cubes.labels == label) & is_trusted]
        fresh = [_described(part, name, voxel_size_m) for part in _connected(ours, cube_m)]
        ids = _inherited_ids(fresh, [old for old in before.objects if old.label == label])
        for index, thing in enumerate(fresh):
            found.append(thing.model_copy(update={"id": ids.get(index, next_id)}))
            next_id += index not in ids
    return Objects(next_id=next_id, objects=tuple(sorted(found, key=lambda thing: thing.id)))


def _connected(cubes: Voxels, cube_m: float) -> list[Voxels]:
    """Returns the connected components that are large enough (Euclidean clustering)."""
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
    """Matches new objects to old ones, greedily by shared volume, and returns ids by index."""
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
