import subprocess
import sys
from itertools import pairwise

import cv2
import numpy as np
import pytest

from pvmap.geometry.poses import motion_between, transform
from pvmap.semantics.classes import UNKNOWN, nyu40
from pvmap.simulation.demo_room import DemoRoom

IDS = {name: id for id, name in nyu40().names.items()}
SHOWN_CLASSES = [
    "wall", "floor", "ceiling", "bed", "pillow", "sofa", "table", "chair", "bookshelf", "books",
    "window", "curtain", "picture", "door", "night stand", "dresser", "lamp", "floor mat",
]  # fmt: skip


@pytest.fixture(scope="module")
def views(room):
    return [room.view(index) for index in range(0, len(room), 17)]


def exact_points(view):
    return transform(view.pose, view.frame.depth_camera.back_project(view.exact_depth))


def test_floor_pixels_land_on_the_floor(views):
    for view in views:
        assert np.abs(exact_points(view)[view.labels == IDS["floor"], 2]).max() < 1e-4


def test_two_views_agree_on_depth_labels_and_colour(room):
    first, second = room.view(0), room.view(5)
    points = transform(np.linalg.inv(second.pose), exact_points(first))
    pixels = np.round(room.camera.project(points)).astype(int)
    shared = ((pixels >= 0) & (pixels < (room.camera.width, room.camera.height))).all(axis=-1)
    u, v = pixels[shared].T
    assert shared.mean() > 0.7
    assert np.mean(np.abs(second.exact_depth[v, u] - points[shared, 2]) < 0.02) > 0.95
    assert np.mean(second.labels[v, u] == first.labels[shared]) > 0.95
    assert np.median(cv2.absdiff(second.frame.rgb[v, u], first.frame.rgb[shared])) <= 3


def test_all_furniture_is_seen_and_every_pixel_is_labelled(views):
    pixels = np.bincount(np.ravel([view.labels for view in views]), minlength=256)
    assert [name for name in SHOWN_CLASSES if pixels[IDS[name]] < 500] == []
    assert pixels[UNKNOWN] < 1e-4 * pixels.sum()


def test_every_view_has_corners_to_track(views):
    for view in views:
        grey = cv2.cvtColor(view.frame.rgb, cv2.COLOR_RGB2GRAY)
        assert len(cv2.FastFeatureDetector.create(threshold=20).detect(grey)) > 100


def test_the_path_is_gentle_and_closes_its_loop(room):
    poses = room.trajectory.poses
    steps_m, turns_deg = np.transpose([motion_between(*p) for p in pairwise([*poses, poses[0]])])
    assert steps_m.max() < 0.06
    assert turns_deg.max() < 3
    assert steps_m.sum() > 5
    assert turns_deg.sum() > 360


def test_depth_noise_grows_with_the_square_of_range(views):
    exact = np.array([view.exact_depth for view in views])
    measured = np.array([view.frame.depth for view in views])
    near, far = (
        np.std((measured - exact)[(measured > 0) & (np.abs(exact - range_m) < 0.1)])
        for range_m in (2, 4)
    )
    assert 0.003 < near < 0.01
    assert far / near == pytest.approx(4, rel=0.15)
    assert 0.005 < np.mean(measured == 0) < 0.1


def test_a_short_recording_repeats_exactly_in_any_order(room):
    short = DemoRoom(frames=4)
    last = short.view(3)
    frames = list(short)
    assert len(frames) == len(short) == 4
    assert [frame.stamp_ns for frame in frames] == short.trajectory.stamps_ns
    assert set(np.diff(short.trajectory.stamps_ns)) == {100_000_000}
    np.testing.assert_array_equal(last.pose, room.trajectory.poses[150])
    for ours, again in [(frames[3], last.frame), (frames[0], room.view(0).frame)]:
        np.testing.assert_array_equal(ours.rgb, again.rgb)
        np.testing.assert_array_equal(ours.depth, again.depth)


def test_other_recordings_do_not_pay_for_importing_open3d():
    check = """
import sys
import pvmap.recordings.opening
print("open3d" in sys.modules)
import pvmap.simulation.demo_room
print("open3d" in sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", check], text=True)
    assert loaded.split() == ["False", "True"]
