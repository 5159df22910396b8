"""Makes a labelled triangle mesh of the map's distance field."""

from contextlib import closing
from itertools import product
from typing import NamedTuple

import numpy as np

from pvmap.common.compiling import jit
from pvmap.export.marching_cubes import zero_crossing
from pvmap.mapping.layers.instances.graphs import components, root_of
from pvmap.mapping.stored_map import PART_VOXELS, StoredMap
from pvmap.mapping.voxels.arrays import Voxels, cube_keys

NEAR_VOXELS = 1.25  # a crossing further from any surface voxel is the far side of an outline
MIN_PART_VOXELS = 6  # across. Length decides, since a chair's leg has hardly any area
# From a vertex's own cell to the others that can be so near: those that share a face or an edge.
STEPS = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step) and not all(step)])


class Mesh(NamedTuple):
    """Triangles that wind anticlockwise as seen from free space."""

    vertices: Voxels  # each with the colour and label of the nearest voxel
    normals: np.ndarray  # (n, 3) float32, of unit length
    triangles: np.ndarray  # (m, 3) int32


def labelled_mesh(stored: StoredMap) -> Mesh:
    """Returns the field's zero crossing wherever the map has voxels, without the debris."""
    size_m = stored.voxel_size_m
    with stored.snapshot(), closing(stored.chunks()) as chunks:
        voxels = stored.voxels()
        points, triangles = zero_crossing((key, chunk.distance_cube()) for key, chunk in chunks)
    nearest = _nearest(cube_keys(voxels.centres, size_m), points)
    triangles = _among(nearest >= 0, triangles, np.arange(len(points), dtype=np.int32))
    is_kept = _part_sizes(points, triangles) >= MIN_PART_VOXELS
    triangles = _among(is_kept, triangles, np.cumsum(is_kept, dtype=np.int32) - 1)
    points, nearest = points[is_kept], nearest[is_kept]
    vertices = voxels[nearest]
    np.multiply(points, size_m, out=vertices.centres)
    del voxels, nearest  # to lower the peak of memory
    return Mesh(vertices, _normals(points, triangles), triangles)


def _nearest(keys: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Returns the row of the voxel that is nearest to each vertex, or -1 if none is near."""
    order = np.argsort(keys)
    keys, order = np.append(keys[order], np.iinfo(np.int64).max), np.append(order, -1)

    def rows_at(places: np.ndarray) -> np.ndarray:
        found = np.searchsorted(keys, wanted := cube_keys(places, 1))
        return np.where(keys[found] == wanted, order[found], -1)

    nearest = np.empty(len(points), np.int32)
    for start in range(0, len(points), PART_VOXELS):
        part = points[start : start + PART_VOXELS]
        rows = rows_at(part)
        astray = np.flatnonzero(rows < 0)
        centres, least = np.floor(part[astray]) + 0.5, np.full(len(astray), NEAR_VOXELS**2)
        offsets = centres - part[astray]
        for step in STEPS.astype(np.float32):
            squares = np.einsum("ij,ij->i", apart := offsets + step, apart)
            nearer = np.flatnonzero(squares < least)
            found = rows_at(centres[nearer] + step)
            nearer = nearer[found >= 0]
            rows[astray[nearer]], least[nearer] = found[found >= 0], squares[nearer]
        nearest[start : start + PART_VOXELS] = rows
    return nearest


@jit()
def _among(is_kept: np.ndarray, triangles: np.ndarray, new_ids: np.ndarray) -> np.ndarray:
    """Keeps, in place, the triangles whose vertices are all kept, and renumbers those."""
    count = 0
    for row in range(len(triangles)):
        a, b, c = triangles[row, 0], triangles[row, 1], triangles[row, 2]
        if is_kept[a] and is_kept[b] and is_kept[c]:
            for corner in range(3):
                triangles[count, corner] = new_ids[triangles[row, corner]]
            count += 1
    return triangles[:count]


def _part_sizes(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Returns for each vertex the diagonal of the box around its connected part."""
    _join(parents := np.arange(len(points), dtype=np.int32), triangles)
    count = (parts := components(parents)).max(initial=0) + 1
    low, high = np.full((3, count), np.inf, np.float32), np.full((3, count), -np.inf, np.float32)
    for axis in range(3):
        np.minimum.at(low[axis], parts, points[:, axis])
        np.maximum.at(high[axis], parts, points[:, axis])
    return np.linalg.norm(high - low, axis=0)[parts]


@jit()
def _join(parents: np.ndarray, triangles: np.ndarray) -> None:
    """Joins the vertices of each triangle in a union-find forest."""
    for row in range(len(triangles)):
        for corner in range(1, 3):
            one = root_of(parents, triangles[row, 0])
            other = root_of(parents, triangles[row, corner])
            parents[max(one, other)] = min(one, other)


def _normals(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Averages the faces' normals by area. The field's gradient is wrong beside unseen voxels."""
    _add_faces(normals := np.zeros_like(points), points, triangles)
    lengths = np.sqrt(np.einsum("ij,ij->i", normals, normals))
    normals[lengths == 0, 2], lengths[lengths == 0] = 1, 1  # where the faces have no area
    normals /= lengths[:, None]
    return normals


@jit()
def _add_faces(sums: np.ndarray, points: np.ndarray, triangles: np.ndarray) -> None:
    """Adds the cross product of each triangle's sides to the sums of its vertices."""
    for row in range(len(triangles)):
        a, b, c = triangles[row, 0], triangles[row, 1], triangles[row, 2]
        for axis in range(3):
            u, v = (axis + 1) % 3, (axis + 2) % 3
            area = (points[b, u] - points[a, u]) * (points[c, v] - points[a, v])
            area -= (points[b, v] - points[a, v]) * (points[c, u] - points[a, u])
            for corner in range(3):
                sums[triangles[row, corner], axis] += area
