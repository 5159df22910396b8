"""Finds objects as connected components of one class, with ids that last as the map changes."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from pvmap.mapping.layers.objects.records import MapObject, Objects, OrientedBox, rounded
from pvmap.mapping.voxels.arrays import Voxels
from pvmap.semantics.classes import ClassTable

CUBE_M = 0.05  # voxels are downsampled to about this size before clustering
REACH_CUBES = 2.3  # so one empty cube is bridged, as on a surface that was seen at a low angle
MIN_CUBES = 20
MIN_CONFIDENCE = 0.4
SLACK_M = 0.05
MIN_SHARED = 0.3  # of the smaller box, for two to be the same object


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
        centre=rounded((low + high) / 2),
        size=rounded(high - low + voxel_size_m),
        box=OrientedBox(centre=rounded((low + high) / 2), size=rounded(high - low + voxel_size_m)),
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
