"""Extracts a labelled triangle mesh from the map's distance field, by marching cubes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import open3d
from open3d.core import SizeVector, Tensor
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from pvmap.mapping.stored_map import StoredMap
from pvmap.mapping.voxels.arrays import Voxels
from pvmap.mapping.voxels.chunk import SIDE, Chunk, Key

BLOCK = 4  # voxels along a block's edge; small blocks waste little memory around a thin surface
BLOCK_OFFSETS = np.indices((SIDE // BLOCK,) * 3, np.int32).reshape(3, -1).T
NEAR_VOXELS = 1.25  # a crossing further from any surface voxel is the far side of an outline
MIN_PART_VOXELS = 6  # across. Length decides, since a chair's leg has hardly any area


class Mesh(NamedTuple):
    """Triangles that wind anticlockwise as seen from free space."""

    vertices: Voxels  # each with the colour and label of the nearest voxel
    normals: np.ndarray  # (n, 3) float32, of unit length
    triangles: np.ndarray  # (m, 3) int32


def labelled_mesh(stored: StoredMap) -> Mesh:
    """Returns the field's zero crossing wherever the map has voxels, without the debris."""
    size_m = stored.voxel_size_m
    with stored.snapshot():
        points, triangles = _zero_crossing(stored.chunks())
        voxels = stored.voxels()
    points *= size_m
    distances_m, nearest = KDTree(voxels.centres, balanced_tree=False).query(
        points, distance_upper_bound=NEAR_VOXELS * size_m
    )
    triangles = triangles[np.isfinite(distances_m)[triangles].all(axis=1)]
    is_kept = _part_sizes(points, triangles) >= MIN_PART_VOXELS * size_m
    triangles = (np.cumsum(is_kept, dtype=np.int32) - 1)[triangles[is_kept[triangles[:, 0]]]]
    vertices = voxels[nearest[is_kept]]
    vertices.centres[:] = points[is_kept]
    return Mesh(vertices, _normals(vertices.centres, triangles), triangles)


def _zero_crossing(chunks: Iterable[tuple[Key, Chunk]]) -> tuple[np.ndarray, np.ndarray]:
    """Returns vertices, in voxels, and triangles. One grid takes all chunks, so none cracks."""
    parts = [_blocks(*each) for each in chunks]
    if not (count := sum(len(keys) for keys, _ in parts)):
        return np.zeros((0, 3), np.float32), np.zeros((0, 3), np.int32)
    grid = open3d.t.geometry.VoxelBlockGrid(
        ("tsdf", "weight"), [open3d.core.float32] * 2, [SizeVector([1])] * 2, 1.0, BLOCK, count
    )
    while parts:
        keys, distances = parts.pop()
        if len(keys):
            values = [
                Tensor.from_numpy(each.astype(np.float32)) for each in (distances, distances != 0)
            ]
            grid.hashmap().insert(Tensor.from_numpy(keys), values)
    mesh = grid.extract_triangle_mesh(weight_threshold=0.5)
    return mesh.vertex.positions.numpy() + np.float32(0.5), mesh.triangle.indices.numpy()


def _blocks(key: Key, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
    """Returns the keys of a chunk's observed blocks, and their distances by z, y and x."""
    split = chunk.distance_cube().astype(np.float16).reshape((SIDE // BLOCK, BLOCK) * 3)
    blocks = split.transpose(0, 2, 4, 5, 3, 1).reshape(-1, BLOCK, BLOCK, BLOCK, 1)
    is_observed = blocks.any(axis=(1, 2, 3, 4))
    keys = BLOCK_OFFSETS[is_observed] + np.array(key, np.int32) * (SIDE // BLOCK)
    return keys, blocks[is_observed]


def _part_sizes(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Returns for each vertex the diagonal of the box around its connected part."""
    ends = triangles[:, [0, 0]].ravel(), triangles[:, 1:].ravel()
    edges = coo_array((np.ones(len(ends[0]), bool), ends), (len(points),) * 2)
    count, parts = connected_components(edges, directed=False)
    low, high = np.full((3, count), np.inf, np.float32), np.full((3, count), -np.inf, np.float32)
    for axis in range(3):
        np.minimum.at(low[axis], parts, points[:, axis])
        np.maximum.at(high[axis], parts, points[:, axis])
    return np.linalg.norm(high - low, axis=0)[parts]


def _normals(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Averages the faces' normals by area. The field's gradient is wrong beside unseen voxels."""
    mesh = open3d.t.geometry.TriangleMesh(Tensor.from_numpy(points), Tensor.from_numpy(triangles))
    # A copy, as Open3D reports a leak if any of its memory is still held at exit.
    return mesh.compute_vertex_normals().vertex.normals.numpy().copy() if len(points) else points
