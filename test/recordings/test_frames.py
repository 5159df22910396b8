"""Whose frame and whose lens: bags whose TF and CameraInfo could mislead."""

from dataclasses import replace

import numpy as np
import pytest
import wire
from recordings.bag_writer import COLOUR, DEPTH, INFO, write_bag
from scenes import Sensor, camera_pose, flat

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.geometry.poses import T_BODY_OPTICAL, mounted
from pvmap.geometry.trajectory import Trajectory
from pvmap.geometry.up import degrees_between
from pvmap.io.stamped_lists import write_trajectory
from pvmap.recordings.opening import open_recording
from pvmap.settings import InputSettings, SlamSettings

LENS = Camera(160, 120, 130, 130, 79.5, 59.5)
TO_BODY = np.linalg.inv(T_BODY_OPTICAL)


def path_of(moves, down=15, roll=0):
    return [camera_pose(1.5, 2, 1.2, 20 + 8 * step * moves, down, roll) for step in range(8)]


def camera(path, frame_id, namespace="", lens=LENS, depth_frame=""):
    for frame in Sensor(LENS).film(flat(1, 1), path):
        header = wire.header(at := frame.stamp_ns, frame_id)
        yield namespace + COLOUR, at, wire.colour(header, frame.rgb)
        yield namespace + INFO, at, wire.info(header, lens)
        yield namespace + DEPTH, at, wire.depth(wire.header(at, depth_frame or frame_id), frame)


def robot(path, frame_id, T_optical_frame=TO_BODY, namespace="", more=()):
    """The base stands level under the camera."""
    base = mounted([*path[0][:2, 3], 0, 0, 0, 0.3]) @ TO_BODY
    mount = np.linalg.inv(base) @ path[0]
    links = ("base_link", frame_id, mount @ T_optical_frame), *more
    yield f"{namespace}/tf_static", 1, wire.tf(1, *links)
    for index, pose in enumerate(path):
        at = 10**9 + index * 10**8
        yield f"{namespace}/tf", at, wire.tf(at, ("odom", "base_link", pose @ np.linalg.inv(mount)))


def opened(folder, *streams, **slam):
    messages = sorted((each for stream in streams for each in stream), key=lambda each: each[1])
    settings = InputSettings(mend_registration=False)
    return open_recording(write_bag(folder / "bag", messages), settings, SlamSettings(**slam))


def assert_posed(recording, path):
    np.testing.assert_allclose([frame.given_pose for frame in recording], path, atol=1e-6)


@pytest.mark.parametrize("moves", [False, True], ids=["parked", "moving"])
@pytest.mark.parametrize(("down", "roll"), [(0, 0), (15, 0), (60, 0), (20, 180), (10, 90)])
@pytest.mark.parametrize("is_body", [True, False], ids=["x forward", "z forward"])
def test_a_frame_whose_name_does_not_tell_its_axes_is_read_right(
    tmp_path, moves, down, roll, is_body
):
    path, axes = path_of(moves, down, roll), TO_BODY if is_body else np.eye(4)
    recording = opened(tmp_path, camera(path, "eye"), robot(path, "eye", axes), poses="tf")
    assert_posed(recording, path)
    assert any("x forward" in note for note in recording.notes) == is_body


def test_an_optical_child_shows_that_the_frame_is_a_bodys(tmp_path):
    path, child = path_of(False, down=90), [("eye", "eye_optical", T_BODY_OPTICAL)]
    assert_posed(
        opened(tmp_path, camera(path, "eye"), robot(path, "eye", more=child), poses="tf"), path
    )


def test_a_file_with_the_poses_of_a_body_is_refused_as_that(tmp_path):
    path = path_of(True)
    stamps = [10**9 + index * 10**8 for index in range(len(path))]
    write_trajectory(tmp_path / "poses.txt", Trajectory(stamps, [p @ TO_BODY for p in path]))
    with pytest.raises(InputError, match=r"fit as those of a body.*--mount"):
        opened(tmp_path, camera(path, wire.OPTICAL), poses=str(tmp_path / "poses.txt"))


def test_depth_alone_may_name_the_body(tmp_path):
    path, child = path_of(False), [("link", wire.OPTICAL, T_BODY_OPTICAL)]
    recording = opened(
        tmp_path, camera(path, wire.OPTICAL, depth_frame="link"), robot(path, "link", more=child)
    )
    (truth,) = Sensor(LENS).film(flat(1, 1), path[:1])
    np.testing.assert_allclose(next(iter(recording)).depth, truth.depth, atol=0.001)


@pytest.mark.parametrize(("ours", "other"), [("/b", "/a"), ("/a", ""), ("", "/a"), ("/a", "/ab")])
def test_each_robot_of_a_bag_has_its_own_tf(tmp_path, ours, other):
    path, elsewhere = path_of(False), 8 * [camera_pose(5, 5, left=100)]
    recording = opened(
        tmp_path,
        robot(elsewhere, wire.OPTICAL, np.eye(4), other),
        camera(path, wire.OPTICAL, ours),
        robot(path, wire.OPTICAL, np.eye(4), ours),
        poses="tf",
    )
    assert_posed(recording, path)


def test_tf_that_may_be_either_robots_is_refused(tmp_path):
    path = path_of(False)
    robots = (robot(path, wire.OPTICAL, np.eye(4), name) for name in ("/a", "/b"))
    with pytest.raises(InputError, match="TF in /a/ and /b/"):
        opened(tmp_path, camera(path, wire.OPTICAL), *robots, poses="tf")


@pytest.mark.parametrize("size", [(80, 60), (212, 120), (240, 180), (160, 90)])
def test_a_camera_info_with_the_matrix_of_another_size_is_refused(tmp_path, size):
    lens = replace(LENS.resized(*size), width=160, height=120)
    with pytest.raises(InputError, match=r"CameraInfo.*another image size"):
        opened(tmp_path, camera(path_of(False), wire.OPTICAL, lens=lens))


@pytest.mark.parametrize("source", ["tf", "imu", "neither"])
def test_frames_know_their_up_from_the_base_or_an_imu(tmp_path, source):
    path, T_camera_imu = path_of(False, roll=110), camera_pose(left=40, roll=10)
    felt = 9.81 * (path[0] @ T_camera_imu)[2, :3]
    tree = [("/tf_static", 1, wire.tf(1, (wire.OPTICAL, "imu", T_camera_imu)))]
    stamps = range(10**9, 2 * 10**9, 10**7)
    streams = {
        "tf": robot(path, wire.OPTICAL, np.eye(4)),
        "imu": [*tree, *(("/imu", at, wire.imu(wire.header(at, "imu"), felt)) for at in stamps)],
        "neither": tree,
    }
    ups = [frame.up for frame in opened(tmp_path, camera(path, wire.OPTICAL), streams[source])]
    if source == "neither":
        assert ups == [None] * len(path)
    else:
        assert max(degrees_between(up.direction, path[0][2, :3]) for up in ups) < 0.1


@pytest.mark.parametrize("down", [0, 45])
def test_a_parked_visual_slam_that_starts_in_its_optical_frame_is_not_turned(tmp_path, down):
    stamps = range(10**9, 10**9 + 8 * 10**8, 10**8)
    poses = (("/tf", at, wire.tf(at, ("map", "eye", np.eye(4)))) for at in stamps)
    recording = opened(tmp_path, camera(path_of(False, down), "eye"), poses, poses="tf")
    assert_posed(recording, 8 * [np.eye(4)])
