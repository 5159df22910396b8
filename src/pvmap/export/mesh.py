"""Builds a labelled triangle mesh from the keyframes, by TSDF fusion and marching cubes."""

from dataclasses import replace

import numpy as np
import open3d
from scipy.spatial import KDTree

from pvmap.mapping.stored_map import StoredMap
from pvmap.mapping.voxels.arrays import Voxels

TRUNCATION_VOXELS = 3
NEAR_VOXELS = 1.5
MAX_DEPTH_M = 65.0


def labelled_mesh(stored: StoredMap) -> tuple[Voxels, np.ndarray]:
    """Returns the vertices, with the nearest voxel's colour and label, and the triangles.

    Vertices with no voxel nearby are left out, so what the map has cleared is not meshed.
    """
    size_m, truncation = stored.voxel_size_m, float(TRUNCATION_VOXELS)
    floats = [open3d.core.float32] * 2
    grid = open3d.t.geometry.VoxelBlockGrid(
        ("tsdf", "weight"), floats, [open3d.core.SizeVector([1])] * 2, size_m, 8, 10_000
    )
    with stored.snapshot():
        voxels = stored.voxels()
        for frame, pose in stored.keyframes():
            if frame.depth[::4, ::4].any():  # Open3D samples these pixels, and fails if all are 0
                intrinsics = open3d.core.Tensor.from_numpy(frame.camera.matrix)
                T_camera_map = open3d.core.Tensor.from_numpy(np.linalg.inv(pose))
                depth = open3d.t.geometry.Image(frame.depth)
                view = (depth, intrinsics, T_camera_map, 1.0, MAX_DEPTH_M, truncation)
                grid.integrate(grid.compute_unique_block_coordinates(*view), *view)
    mesh = grid.extract_triangle_mesh(weight_threshold=0.5).to_legacy()
    tree = KDTree(voxels.centres)
    distances_m, _ = tree.query(
        np.asarray(mesh.vertices), distance_upper_bound=NEAR_VOXELS * size_m
    )
    mesh.remove_vertices_by_mask(np.isinf(distances_m))
    vertices = np.asarray(mesh.remove_unreferenced_vertices().vertices, np.float32)
    return replace(voxels[tree.query(vertices)[1]], centres=vertices), np.array(mesh.triangles)
