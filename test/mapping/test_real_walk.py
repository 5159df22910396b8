"""A real camera's noise and warp, which the generated scenes only imitate."""

import numpy as np
import pytest
from mapping.maps import ANSWERS, mapped
from scenes import FLOOR, WALL
from scipy import ndimage

from pvmap.geometry.poses import transform
from pvmap.io.stamped_lists import read_trajectory
from pvmap.mapping.layers.grid import FREE, OCCUPIED
from pvmap.recordings.opening import open_recording
from pvmap.semantics.labelled_frame import LabelledFrame


def labelled_by_height(frame, pose):
    is_low = transform(pose, frame.points[::4, ::4])[..., 2] < 0.1
    return LabelledFrame(frame, ANSWERS[np.where(is_low, FLOOR, WALL)]), pose


def test_the_apartment_has_a_thin_floor_and_a_robot_can_follow_the_walk(real_data):
    if not (folder := real_data / "apartment").is_dir():
        pytest.skip("needs the recording 'apartment'")
    poses = read_trajectory(folder / "groundtruth.txt")
    views = (labelled_by_height(f, poses.at(f.stamp_ns)) for f in open_recording(folder))
    with mapped(views, voxel_size_m=0.025) as semantic_map, semantic_map.stored() as stored:
        voxels, grid = stored.voxels(), stored.floor_plan()
    floor = voxels.centres[(voxels.labels == FLOOR) & (voxels.normals[:, 2] > 100)]
    assert len(floor) < 1.2 * len(np.unique(floor[:, :2], axis=0)) > 20_000

    clearance_m = ndimage.distance_transform_edt(grid.occupancy != OCCUPIED) * grid.resolution_m
    areas, _ = ndimage.label((grid.occupancy == FREE) & (clearance_m > 0.2), np.ones((3, 3)))
    largest = areas == 1 + np.bincount(areas.ravel())[1:].argmax()
    cells = ((np.array(poses.poses)[:, :2, 3] - grid.origin[:2]) / grid.resolution_m).astype(int)
    away_m = ndimage.distance_transform_edt(~largest)[cells[:, 1], cells[:, 0]] * grid.resolution_m
    assert np.mean(away_m <= 0.6) > 0.9
