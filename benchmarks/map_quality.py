"""How thin, clean, complete and drivable a map is, beside Open3D's TSDF of every frame.

    python benchmarks/map_quality.py RECORDING MAP_FOLDER

docs/map.md defines the figures.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import open3d as o3d
from measuring import print_table
from scipy import ndimage
from scipy.spatial import KDTree

from pvmap.geometry.poses import transform
from pvmap.io.stamped_lists import read_trajectory
from pvmap.mapping.layers.grid import FREE, OCCUPIED
from pvmap.mapping.stored_map import StoredMap
from pvmap.mapping.voxels.arrays import cube_keys
from pvmap.recordings.opening import open_recording

RANGE_M, SAMPLED_POINTS, FLAT = 4.0, 30_000, np.float32([1, 1, 0])
ROBOT_RADIUS_M, SET_DOWN_M = 0.2, 0.6
HEADING = (
    "Recording", "Thickness (Open3D)", "Floaters (Open3D)", "Complete (Open3D)", "Reachable",
    "Unsafe",
)  # fmt: skip


def open3d_surface(views, voxel_m):
    floats = [o3d.core.float32] * 2
    volume = o3d.t.geometry.VoxelBlockGrid(("tsdf", "weight"), floats, (1, 1), voxel_m, 8)
    for depth, camera, pose in views:
        matrices = map(o3d.core.Tensor, (camera.matrix, np.linalg.inv(pose)))
        view = o3d.t.geometry.Image(depth), *matrices, 1.0, RANGE_M, 4.0
        volume.integrate(volume.compute_unique_block_coordinates(*view), *view)
    return volume.extract_point_cloud(weight_threshold=2).point.positions.numpy()


def voxels_over_floor(points, floor, voxel_m):
    low = points[np.abs(points[:, 2]) < 0.15]
    low = low[np.unique(cube_keys(low, voxel_m), return_index=True)[1]]
    columns = cube_keys(low * FLAT, voxel_m)
    columns = columns[np.isin(columns, cube_keys(floor * FLAT, voxel_m))]
    return len(columns) / len(set(columns))


def share_seen_through(points, views):
    points = np.random.default_rng(0).permutation(points)[:SAMPLED_POINTS]
    lead, votes = np.zeros((2, len(points)))
    for depth, camera, pose in views:
        local = transform(np.linalg.inv(pose), points)
        ahead = np.flatnonzero((local[:, 2] > 0.3) & (local[:, 2] < RANGE_M))
        pixels, z = camera.project(local[ahead]).T[::-1], local[ahead, 2]
        read = ndimage.map_coordinates(cv2.erode(depth, None), pixels, order=0)
        off = (read - z) / (0.04 + 0.01 * z)
        vote = (read > 0) * np.select([off > 1, off >= -1], [1, -1])
        lead[ahead] += vote
        votes[ahead] += vote != 0
    return np.mean(lead[votes >= 3] > 0)


def share_of_readings_mapped(points, views):
    clouds = ((camera.back_project(depth)[::8, ::8], pose) for depth, camera, pose in views[::3])
    readings = [transform(pose, c[(c[..., 2] > 0) & (c[..., 2] < RANGE_M)]) for c, pose in clouds]
    distances_m, _ = KDTree(points).query(np.vstack(readings), distance_upper_bound=0.05)
    return np.isfinite(distances_m).mean()


def drivability(grid, path, reference):
    def cells(points):
        found = np.floor((points[:, :2] - grid.origin[:2]) / grid.resolution_m).astype(int)
        return tuple(found.clip(0, np.array(grid.occupancy.shape[::-1]) - 1).T[::-1])

    def metres_to(mask):
        return grid.resolution_m * ndimage.distance_transform_edt(~mask)

    is_free, to_obstacle_m = grid.occupancy == FREE, metres_to(grid.occupancy == OCCUPIED)
    areas, _ = ndimage.label(is_free & (to_obstacle_m > ROBOT_RADIUS_M), np.ones((3, 3)))
    largest = areas == 1 + np.bincount(areas.ravel())[1:].argmax()
    hits = np.zeros(is_free.shape, int)
    np.add.at(hits, cells(reference[(reference[:, 2] > 0.15) & (reference[:, 2] < 1.2)]), 1)
    is_open = is_free & (to_obstacle_m > 1.5 * grid.resolution_m)
    return np.mean(metres_to(largest)[cells(path)] <= SET_DOWN_M), is_open[hits >= 4].mean()


def figures(recording, folder):
    """Returns thickness, floaters and completeness for the map and Open3D, and the grid's two."""
    trajectory = read_trajectory(folder / "trajectory.txt")
    posed = ((frame, trajectory.at(frame.stamp_ns)) for frame in open_recording(recording))
    views = [(frame.depth, frame.depth_camera, pose) for frame, pose in posed if pose is not None]
    with StoredMap(folder) as stored:
        voxels, grid, voxel_m = stored.voxels(), stored.floor_plan(), stored.voxel_size_m
        floor_id = stored.classes.ids[stored.classes.channel_named("floor")]
    floor, reference = voxels.centres[voxels.labels == floor_id], open3d_surface(views, voxel_m)
    ours, theirs = (
        (
            voxels_over_floor(points, floor, voxel_m),
            share_seen_through(points, views),
            share_of_readings_mapped(points, views),
        )
        for points in (voxels.centres, reference)
    )
    return ours, theirs, drivability(grid, np.array(trajectory.poses)[:, :3, 3], reference)


def result(recording, folder):
    ours, theirs, of_grid = figures(recording, folder)
    forms = "{:.2f} ({:.2f})", "{:.1%} ({:.1%})", "{:.1%} ({:.1%})"
    row = [form.format(*pair) for form, *pair in zip(forms, ours, theirs, strict=True)]
    return f"`{recording.name}`", *row, *(f"{share:.1%}" for share in of_grid)


if __name__ == "__main__":
    print_table(HEADING, [result(*map(Path, sys.argv[1:]))])
