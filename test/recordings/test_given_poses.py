"""Poses from a bag's TF, its topics and files."""

import json

import numpy as np
import pytest
import wire
from recordings.bag_writer import camera_messages, write_bag
from scenes import Sensor, camera_pose, flat, walk
from support import in_process

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.geometry.poses import mounted
from pvmap.geometry.trajectory import Trajectory
from pvmap.io.stamped_lists import read_trajectory, write_trajectory
from pvmap.recordings.bags.storage import Bag
from pvmap.recordings.bags.transforms import Transforms
from pvmap.recordings.messages import decode_pose, decode_stamp
from pvmap.recordings.opening import open_recording
from pvmap.sensors import pose_check
from pvmap.settings import InputSettings, SlamSettings

MOUNT = "0.1 0 0.8 0 0.2 0"
T_BASE_CAMERA, T_MAP_ODOM = mounted([0.1, 0, 0.8, 0, 0.2, 0]), camera_pose(1, 2, 3)
HALF_A_FRAME_NS = 50_000_000
# Every other pose is a frame's, and those between are what the bags hold.
PATH = walk([camera_pose(1.5, 2, left=-20, down=15), camera_pose(2.5, 2, left=76, down=15)], 1, 4)
TRUTH = PATH[1::2]
FRAMES = Sensor(Camera(160, 120, 130, 130, 79.5, 59.5)).film(flat(1, 1), TRUTH)
LOGGED = {FRAMES[0].stamp_ns + (2 * i - 1) * HALF_A_FRAME_NS: p for i, p in enumerate(PATH[::2])}
STATIC = ("/tf_static", 1, wire.tf(1, ("base", wire.OPTICAL, T_BASE_CAMERA)))


def base_at(pose):
    return pose @ np.linalg.inv(T_BASE_CAMERA)


def robot_messages():
    yield STATIC
    yield "/tf", 2, wire.tf(2, ("map", "odom", T_MAP_ODOM))  # once, long before
    for at, pose in LOGGED.items():
        yield "/tf", at, wire.tf(at, ("odom", "base", np.linalg.inv(T_MAP_ODOM) @ base_at(pose)))
        yield "/odom", at, wire.odometry(wire.header(at, "odom"), "base", base_at(pose))
        yield "/camera_pose", at, wire.pose_stamped(wire.header(at, "map"), pose)
        yield "/base_pose", at, wire.pose_stamped(wire.header(at, "map"), base_at(pose))


def bag_of(folder, messages, container="mcap"):
    merged = sorted([*messages, *camera_messages(FRAMES)], key=lambda message: message[1])
    return write_bag(folder / "bag", merged, container)


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return bag_of(tmp_path_factory.mktemp("robot"), robot_messages())


def posed(path, start_s=0, **settings):
    return open_recording(
        path, InputSettings(mend_registration=False, start_s=start_s), SlamSettings(**settings)
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"poses": "tf"},
        {"poses": "/odom"},
        {"poses": "odom", "mount": MOUNT},
        {"poses": "/camera_pose"},
        {"poses": "/base_pose", "pose_frame": "base"},
    ],
    ids=str,
)
def test_poses_are_interpolated_and_moved_to_the_camera_even_after_a_late_start(bag, settings):
    found = [frame.given_pose for frame in posed(bag, start_s=0.25, **settings)]
    np.testing.assert_allclose(found, TRUTH[3:], atol=2e-3)


def test_ros_1_has_tf_too(tmp_path):
    found = posed(bag_of(tmp_path, robot_messages(), "bag"), poses="tf")
    np.testing.assert_allclose([frame.given_pose for frame in found], TRUTH, atol=2e-3)


def test_no_pose_is_made_up_in_a_gap_or_past_the_end(tmp_path):
    messages = [STATIC]
    for index, (at, pose) in enumerate(list(LOGGED.items())[:-2]):
        odometry = wire.odometry(wire.header(at), "base", None if 2 < index < 8 else base_at(pose))
        odometry[1]["pose"]["pose"]["position"]["x"] *= np.nan if index == 1 else 1
        messages.append(("/odom", at, odometry))
    recording = posed(bag_of(tmp_path, messages), poses="/odom")
    assert [frame.stamp_ns for frame in recording] == [FRAMES[i].stamp_ns for i in (0, 1, 8, 9)]
    assert recording.dropped == {"no pose": 8, "invalid pose": 6}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"poses": "/base_pose"}, "do not fit the depth images"),
        ({"poses": "/odometry"}, "slam, tf, /base_pose, /camera_pose, /odom"),
        ({"poses": "/odom", "pose_frame": "gripper"}, "does not tie"),
    ],
)
def test_poses_of_the_wrong_kind_are_refused(bag, settings, cause):
    with pytest.raises(InputError, match=cause):
        posed(bag, **settings)


def test_tf_that_never_moves_the_camera_is_refused(tmp_path):
    with pytest.raises(InputError, match="TF has no poses"):
        posed(bag_of(tmp_path, [STATIC]), poses="tf")


def test_a_file_is_refused_if_it_is_inverted_or_on_another_clock(bag, tmp_path):
    file, stamps = tmp_path / "poses.txt", [frame.stamp_ns for frame in FRAMES]
    write_trajectory(file, Trajectory(stamps, list(np.linalg.inv(TRUTH))))
    with pytest.raises(InputError, match="do not fit the depth images"):
        posed(bag, poses=str(file))
    assert len(list(posed(bag, poses=str(file), check_poses=False))) == len(FRAMES)
    write_trajectory(file, Trajectory([stamp + 10**11 for stamp in stamps], TRUTH))
    with pytest.raises(InputError, match=r"run from 101\.000000 .* images start at 1\.000000"):
        posed(bag, poses=str(file))


@pytest.mark.parametrize("poses", ["slam", "tf"])
def test_a_looping_bag_goes_on_mapping_with_the_poses_of_each_pass(tmp_path, poses):
    messages = [STATIC]
    for offset_ns, path in (10**10, TRUTH), (2 * 10**10, TRUTH[::-1]):
        frames = Sensor().film(flat(1, 1), path)
        links = (
            (f.stamp_ns, ("odom", "base", base_at(p))) for f, p in zip(frames, path, strict=True)
        )
        one_pass = [
            *camera_messages(frames),
            *(("/tf", at, wire.tf(at, link)) for at, link in links),
        ]
        messages += sorted(((t, at + offset_ns, m) for t, at, m in one_pass), key=lambda m: m[1])
    out = tmp_path / "out"
    result = in_process(
        "map", write_bag(tmp_path / "bag", messages), "--out", out, "--poses", poses
    )
    assert "Time stepped back" in result.stdout
    found = read_trajectory(out / "trajectory.txt").poses
    assert json.loads((out / "report.json").read_text())["counts"]["tracked"] == 2 * len(TRUTH)
    np.testing.assert_allclose(found[len(TRUTH) :], found[len(TRUTH) - 1 :: -1], atol=0.02)


def test_real_tf_agrees_with_the_odometry_that_was_recorded_beside_it(real_data):
    bag = Bag([real_data / "bags/tf_only.mcap"])
    *_, (_, logged_ns, odometry), _, _ = bag.messages(["/odom"])
    transforms = Transforms(bag, [odometry.child_frame_id])
    assert transforms.world_of(odometry.child_frame_id)[0] == "map"
    found = transforms.at("odom", odometry.child_frame_id, decode_stamp(odometry.header), logged_ns)
    np.testing.assert_allclose(found, decode_pose(odometry.pose.pose), atol=0.01)


def test_a_camera_on_a_joint_turns_while_the_base_stands(tmp_path):
    messages = []
    for at, pose in LOGGED.items():
        messages.append(("/odom", at, wire.odometry(wire.header(at), "base", np.eye(4))))
        messages.append(("/tf", at, wire.tf(at, ("base", wire.OPTICAL, pose))))
    found = posed(bag_of(tmp_path, messages), poses="/odom")
    np.testing.assert_allclose([frame.given_pose for frame in found], TRUTH, atol=2e-3)


def test_poses_that_are_stuck_are_refused(bag, tmp_path, monkeypatch):
    monkeypatch.setattr(pose_check, "FRAMES_AT_REST", 4)
    stuck = Trajectory([frame.stamp_ns for frame in FRAMES], len(FRAMES) * [TRUTH[0]])
    write_trajectory(tmp_path / "poses.txt", stuck)
    with pytest.raises(InputError, match="do not fit the depth images"):
        posed(bag, poses=str(tmp_path / "poses.txt"))
