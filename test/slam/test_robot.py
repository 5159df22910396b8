"""A low robot with drifting wheels and its own chassis in view, in a room with bare walls."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from scenes import CABINET, LOOKING_ALONG_X, Sensor, box, camera_pose, covered, film, room
from scipy.spatial.transform import Rotation
from slam.runs import Run, errors, known
from support import in_process, read_vertices, write_recording

from pvmap.geometry.poses import make_pose, motion_between
from pvmap.geometry.trajectory import Trajectory
from pvmap.geometry.up import SURE, Up, Z, degrees_between
from pvmap.io.images import write_image
from pvmap.io.stamped_lists import read_trajectory, write_trajectory
from pvmap.sensors.self_filter import SelfFilter
from pvmap.settings import SensorSettings
from pvmap.simulation.robot import planar_pose
from pvmap.simulation.world import World
from pvmap.slam.frontend.wheel_odometry import WheelOdometry
from pvmap.slam.system import Slam

MOUNT = [0.1, 0, 0.3, 0, 0.26, 0]
T_BASE_CAMERA = make_pose(MOUNT[:3], Rotation.from_euler("y", MOUNT[4]) * LOOKING_ALONG_X)
SCENE = [*room(textured=False), box((1.2, 1.6), (-0.5, 0.3), (0, 0.8), CABINET, pattern=7)]
CHASSIS = [box((0, 0.5), (-0.2, 0.2), (0.05, 0.15), pattern=9)]
# Metres forward and degrees to the left: a full turn on the spot, then along a wall and back.
STEPS = 45 * [(0, 8)] + 11 * [(0, 8)] + 14 * [(0.09, 0)] + 22 * [(0, 8)] + 10 * [(0.09, 0)]


def driven(distance_gain=1.0, turn_gain=1.0):
    poses = [np.eye(4)]
    for metres, degrees in STEPS:
        turn = Rotation.from_euler("z", turn_gain * degrees, degrees=True)
        poses.append(poses[-1] @ make_pose((distance_gain * metres, 0, 0), turn))
    return poses


@pytest.fixture(scope="module")
def run():
    path, sensor = [base @ T_BASE_CAMERA for base in driven()], Sensor()
    chassis, _ = sensor.shoot(CHASSIS, T_BASE_CAMERA)
    in_view, views = chassis.depth > 0, []
    assert in_view.mean() > 0.2
    for index, pose in enumerate(path):
        frame, labels = sensor.shoot(SCENE, pose, index)
        frame.rgb[in_view], frame.depth[in_view] = chassis.rgb[in_view], chassis.depth[in_view]
        views.append(SimpleNamespace(frame=frame, labels=labels, pose=pose))
    frames = [view.frame for view in views]
    wheels = Trajectory([frame.stamp_ns for frame in frames], driven(1.03, 1.06))
    return SimpleNamespace(views=views, frames=frames, path=path, wheels=wheels, mask=~in_view)


def test_wheels_carry_the_pose_across_bare_walls_and_the_camera_corrects_their_drift(run):
    self_filter = SelfFilter(SensorSettings(min_depth_m=0.46))
    slam = Run(run.frames, self_filter=self_filter, wheels=WheelOdometry(MOUNT, run.wheels))
    assert set(slam.states) == {"tracking", "carried"}
    by_wheels = errors([pose @ T_BASE_CAMERA for pose in run.wheels.poses], run.path)
    assert by_wheels[:, 1].max() > 30
    assert (errors(slam.poses, run.path).max(axis=0) < (0.08, 1.5)).all()
    assert [pose[2, 3] for pose in slam.poses] == pytest.approx([0.3] * len(run.path), abs=0.02)
    assert "lost" in Run(run.frames[:60], self_filter=self_filter).states


def test_a_view_does_not_slide_away_from_the_wheels_along_a_softly_shaded_wall():
    world, frames, path = World(0, "hall", True, 10**9), [], []
    wheels = WheelOdometry([0.1, 0, 0.35, 0, 0, 0])
    while world.stamp_ns < 54.5e9:  # then it turns in a corner of the bedroom
        world.step()
        if world.stamp_ns > 51.5e9 and world.stamp_ns % 200_000_000 == 100_000_000:
            wheels.add(world.stamp_ns, planar_pose(world.robot.odometry))
            frames.append(world.frame())
            path.append(world.robot.T_flat_camera)
    assert errors(Run(frames, wheels=wheels).poses, path)[:, 0].max() < 0.05


def test_wheels_carry_the_pose_while_the_lens_is_covered(run):
    frames = [*run.frames[:2], *map(covered, run.frames[2:8]), *run.frames[8:10]]
    slam = Run(frames, wheels=WheelOdometry(MOUNT, run.wheels))
    assert set(slam.states[2:8]) == {"carried"}
    assert errors(slam.poses, run.path[:10])[:, 1].max() < 5
    assert np.trace(slam.estimates[7].covariance) > 10 * np.trace(slam.estimates[1].covariance)


def parked(steps, scenes):
    """A robot that stands in each scene in turn; None covers its lens."""
    frames = [film(scene or SCENE, [T_BASE_CAMERA], i)[0] for i, scene in enumerate(scenes)]
    frames = [
        frame if scene else covered(frame) for frame, scene in zip(frames, scenes, strict=True)
    ]
    return Run(frames, wheels=WheelOdometry(MOUNT, Trajectory([f.stamp_ns for f in frames], steps)))


def at(x=0.0, degrees=0.0):
    return make_pose((x, 0, 0), Rotation.from_euler("z", degrees, degrees=True))


def test_wheels_that_spun_in_the_dark_move_the_map_pose_back_and_not_the_odometry():
    run = parked([at(0.05 * min(i, 7)) for i in range(10)], [room(), *[None] * 7, room(), room()])
    assert run.estimates[8].jumped
    assert motion_between(*run.odometry[7:9])[0] < 0.01
    assert motion_between(run.poses[0], run.poses[9])[0] < 0.01


@pytest.mark.parametrize("reset", [at(1.6), at(degrees=90)])
def test_a_reset_of_the_wheels_is_not_taken_for_motion(reset):
    run = parked([at()] * 3 + [reset] * 9, [room(), *[None] * 10, room()])
    assert run.states[-1] == "tracking"
    assert all(max(motion_between(run.poses[0], p)) < 0.3 for p in run.poses if p is not None)


def test_a_robot_that_is_carried_into_another_room_does_not_lay_it_over_the_map():
    run = parked([at()] * 36, [room()] * 3 + [room((-1, 0.9), (-1, 1), pattern=4)] * 33)
    assert run.states[3:] == ["lost"] * 30 + ["tracking"] * 3
    assert run.pieces[0] != run.pieces[-1]


def test_wheels_keep_a_similar_room_from_passing_for_the_first():
    run = parked([at(0.4 * min(i, 10)) for i in range(14)], [room(), *[None] * 10, *[room()] * 3])
    assert motion_between(run.poses[0], run.poses[-1])[0] == pytest.approx(4, abs=0.05)


def test_odometry_that_is_a_little_late_is_carried_on_and_a_reset_is_survived():
    wheels = WheelOdometry(MOUNT)
    for step in range(10):
        wheels.add(step * 20_000_000, make_pose((0.01 * step, 0, 0), Rotation.identity()))
    assert wheels.camera_at(220_000_000)[0, 3] == pytest.approx(0.11 + MOUNT[0])
    assert wheels.camera_at(400_000_000) is None
    wheels.add(5, np.eye(4))
    assert motion_between(wheels.camera_at(5), T_BASE_CAMERA) == pytest.approx((0, 0), abs=1e-5)


def test_a_mask_keeps_the_chassis_out_of_tracking_and_map(run, tmp_path, monkeypatch):
    recording = write_recording(tmp_path / "run", run.views[:46])
    write_image(tmp_path / "mask.png", np.kron(run.mask, np.full((2, 2), 255)).astype(np.uint8))
    write_trajectory(tmp_path / "wheels.txt", run.wheels)
    monkeypatch.chdir(tmp_path)
    in_process(
        *("map", recording, "--out", "out", "--model", "fast", "--mask", "mask.png"),
        *("--mount", " ".join(map(str, MOUNT)), "--wheel-odometry", "wheels.txt"),
    )
    poses = read_trajectory(tmp_path / "out/trajectory.txt").poses
    assert max(motion_between(*pair)[0] for pair in zip(poses, run.path[:46], strict=True)) < 0.05
    vertices = read_vertices(tmp_path / "out/map.ply")
    near = np.hypot(vertices["x"], vertices["y"]) < 1.1
    assert np.abs(vertices["z"][near]).max() < 0.05
    assert json.loads((tmp_path / "out/report.json").read_text())["counts"]["carried"] > 0


def test_after_a_restart_at_a_new_place_the_wheels_put_the_camera_in_the_stored_map():
    before, path = camera_pose(down=15), [camera_pose(left=180 + 3 * i, down=15) for i in range(4)]
    frames, wheels = film(room(), path, first=100), WheelOdometry()
    wheels.T_map_odom = camera_pose(1, 2, 3, left=40)
    for frame, pose in zip(frames, path, strict=True):
        wheels.add_camera(frame.stamp_ns, np.linalg.inv(wheels.T_map_odom) @ pose)
    slam = Slam(wheels=wheels)
    slam.remember(known([(*film(room(), [before]), before)]))
    *_, estimate = (slam.track(frame) for frame in frames)
    T_map_odom, piece = slam.corrections.at(frames[-1].stamp_ns)
    assert piece == 0
    np.testing.assert_allclose(T_map_odom @ estimate.T_odom_camera, path[-1], atol=0.01)


@pytest.mark.parametrize(("degrees", "is_turned"), [(30, False), (90, True)])
def test_a_slope_in_view_does_not_tilt_a_map_that_the_wheels_have_levelled(degrees, is_turned):
    slam, pose = Slam(), camera_pose(down=15)
    (frame,) = film(room(), [pose])
    slam.wheels.add_camera(frame.stamp_ns, pose)
    slam.track(frame)
    slam.set_up(Up(camera_pose(down=90 - degrees)[:3, 2] * (1, 1, -1), SURE))
    assert (degrees_between(slam.up.direction, Z) > 1) == is_turned
