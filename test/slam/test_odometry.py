from dataclasses import replace

import numpy as np
import pytest
from slam.box_room import CAMERA, camera_pose, render

from pvmap.geometry.camera import Camera
from pvmap.geometry.poses import motion_between
from pvmap.slam import local_map
from pvmap.slam.odometry import Odometry

TOLERANCE_M = 0.01
TOLERANCE_DEGREES = 0.3
INTO_CORNER = [
    camera_pose(0.02 * i, -0.015 * i, 0.01 * i, left=40 + 1.5 * i, down=20 - 0.5 * i, roll=i)
    for i in range(10)
]
ALONG_WALL = [camera_pose(0.6, 0.03 * i, 0.01 * i, roll=i) for i in range(10)]


def film(path, **scene):
    return [render(pose, index, **scene) for index, pose in enumerate(path)]


def track(frames):
    odometry = Odometry()
    return [odometry.track(frame) for frame in frames]


def assert_follows(poses, path):
    assert [index for index, pose in enumerate(poses) if pose is None] == []
    T_room_odom = path[0] @ np.linalg.inv(poses[0])
    errors = [motion_between(T_room_odom @ p, truth) for p, truth in zip(poses, path, strict=True)]
    distance_m, turn_degrees = np.max(errors, axis=0)
    assert distance_m < TOLERANCE_M
    assert turn_degrees < TOLERANCE_DEGREES


def covered(frame):
    return replace(frame, rgb=np.zeros_like(frame.rgb), depth=np.zeros_like(frame.depth))


def test_known_motion_is_recovered():
    assert_follows(track(film(INTO_CORNER)), INTO_CORNER)


def test_a_flat_poster_does_not_let_the_pose_slide():
    assert_follows(track(film(ALONG_WALL)), ALONG_WALL)


def test_a_corner_without_texture_is_not_lost():
    assert_follows(track(film(INTO_CORNER, textured=False)), INTO_CORNER)


def test_no_pose_is_guessed_in_front_of_a_bare_wall():
    assert all(pose is None for pose in track(film(ALONG_WALL[:3], textured=False)))


def test_no_pose_is_guessed_once_the_corner_has_left_a_bare_view():
    path = [camera_pose(0.5, 0.5, left=45 - 4 * i, down=25 - 2.2 * i) for i in range(13)]
    poses = track(film(path, textured=False))
    assert poses[1] is not None
    assert poses[-1] is None


@pytest.mark.parametrize("start", [ALONG_WALL[0], INTO_CORNER[0]], ids=["wall", "corner"])
def test_steps_of_30_cm_and_20_degrees_do_not_lose_track(start):
    steps = [camera_pose(), camera_pose(y=0.3, left=20), camera_pose(-0.2, z=0.22, down=20)]
    path = [start @ np.linalg.inv(camera_pose()) @ steps[i] for i in (0, 1, 0, 2, 0)]
    assert_follows(track(film(path)), path)


@pytest.mark.parametrize("holes", ["one side", "scattered"])
def test_half_the_depth_missing_does_not_lose_track(holes):
    random, frames = np.random.default_rng(0), film(INTO_CORNER)
    for frame in frames:
        side = np.indices(frame.depth.shape)[1] < CAMERA.width / 2
        frame.depth[side if holes == "one side" else random.random(side.shape) < 0.5] = 0
    assert_follows(track(frames), INTO_CORNER)


@pytest.mark.parametrize(
    "board_path_m",
    [0.02 * np.arange(20), 0.1 * np.arange(10), 0.1 * np.arange(-9, 9)],
    ids=["creeping off", "walking off", "crossing"],
)
def test_a_passer_by_does_not_drag_the_pose(board_path_m):
    path = [camera_pose(y=-0.005 * i, down=10) for i in range(len(board_path_m))]
    frames = [render(pose, i, board_y_m=board_path_m[i]) for i, pose in enumerate(path)]
    assert_follows(track(frames), path)


def test_a_change_of_exposure_does_not_move_the_pose():
    frames = film(ALONG_WALL)
    frames[5:] = [replace(frame, rgb=frame.rgb // 2) for frame in frames[5:]]
    assert_follows(track(frames), ALONG_WALL)


def test_a_covered_lens_gives_no_pose_and_tracking_resumes():
    frames = film(INTO_CORNER)
    frames[3:8] = map(covered, frames[3:8])
    poses = track(frames)
    assert all(pose is None for pose in poses[3:8])
    assert_follows(poses[:3] + poses[8:], INTO_CORNER[:3] + INTO_CORNER[8:])


def test_an_unknown_view_gives_no_pose_and_a_known_one_is_found_again():
    turn = [camera_pose(left=10 * i, down=15) for i in range(13)]
    unknown, known = camera_pose(left=240, down=15), camera_pose(0.1, -0.1, left=5, down=10)
    *poses, lost, found = track(film([*turn, unknown, known]))
    assert lost is None
    assert_follows([*poses, found], [*turn, known])


@pytest.mark.parametrize("readings", [0, 1, 200])
def test_a_start_with_next_to_no_depth_does_not_fix_the_origin(readings):
    frames = film(INTO_CORNER[:3])
    frames[0].depth.flat[readings:] = 0
    first, second, _ = track(frames)
    assert first is None
    assert np.array_equal(second[:3, 3], [0, 0, 0])


def test_a_tilted_start_does_not_tilt_the_odom_frame():
    T_room_camera = camera_pose(left=30, down=30, roll=12)
    (T_odom_camera,) = track(film([T_room_camera]))
    assert T_odom_camera[2, :3] @ T_room_camera[2, :3] > np.cos(np.radians(2))


def test_two_runs_do_not_differ():
    frames = film([*INTO_CORNER[:3], camera_pose(0.2, 0.2, left=25, down=20)])
    assert np.array_equal(track(frames), track(frames))


def test_repeated_and_falling_stamps_do_not_upset_the_prediction():
    frames = [replace(f, stamp_ns=5 - i // 2) for i, f in enumerate(film(INTO_CORNER))]
    assert_follows(track(frames), INTO_CORNER)


@pytest.mark.parametrize(
    ("width", "height", "depth_step"),
    [(640, 480, 1), (640, 480, 2), (848, 480, 1), (960, 540, 1), (1280, 720, 1), (320, 240, 2)],
)
def test_no_image_size_bends_the_motion(width, height, depth_step):
    camera = Camera(width, height, 0.8 * width, 0.8 * width, width / 2, height / 2)
    path = INTO_CORNER[::4]
    frames = [
        replace(f, depth=f.depth[::depth_step, ::depth_step]) for f in film(path, camera=camera)
    ]
    assert_follows(track(frames), path)


def test_covariance_is_not_left_in_the_camera_frame():
    odometry = Odometry()
    for frame in film(ALONG_WALL[:2]):
        odometry.track(frame)
    assert np.allclose(odometry.covariance, odometry.covariance.T)
    assert np.linalg.eigvalsh(odometry.covariance).min() > 0
    # The wall faces along x: it fixes the distance to it best.
    assert np.diag(odometry.covariance)[:3].argmin() == 0


def test_anchors_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(local_map, "MAX_ANCHORS", 5)
    path = [camera_pose(left=12 * i, down=15) for i in range(12)]
    odometry = Odometry()
    assert_follows([odometry.track(frame) for frame in film(path)], path)
    assert len(odometry._map.anchors) == 5
