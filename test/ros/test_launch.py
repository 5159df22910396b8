"""The launch files, by `ros2 launch` in a built workspace."""

import signal
import subprocess
import sys
from contextlib import ExitStack, closing

import numpy as np
import pytest
import rclpy
import wire
from ros.driver import Robot
from ros.edge import needs
from ros.workspace import CHECKOUT, kill_node
from scenes import lidar_pose, room, scan
from sensor_msgs.msg import PointCloud2
from support import read_vertices

from pvmap.mapping.stored_map import StoredMap
from pvmap.ros import messages, topics

needs("cv_bridge", "launch_ros", "message_filters", "ros2launch", "sensor_msgs_py", "tf2_ros")
from tf2_msgs.msg import TFMessage  # noqa: E402

STAGES = ("adapter", "keyframe_selector", "segmenter", "mapper")


@pytest.fixture
def held():
    with ExitStack() as stack:
        rclpy.init()
        stack.callback(rclpy.shutdown)
        yield stack


def show_until_fused(robot, view, pose):
    before = robot.board["mapper"].count("keyframes")

    def is_fused():
        robot.show(view.frame, pose)
        robot.wait(0.2)
        return robot.board["mapper"].count("keyframes") > before

    robot.until(is_fused)


def test_two_robots_keep_apart_and_each_map_survives_a_crash(workspace, room_views, held, tmp_path):
    one, two = (held.enter_context(closing(Robot(name))) for name in ("/one", "/two"))
    transforms = {
        name: one.hear(topics.Topic(name, TFMessage, 100, "")) for name in ("/tf", "/one/tf")
    }
    common = {"camera": "realsense", "model": "fast"}
    with (
        workspace.launched(
            "camera", tmp_path / "1.log", namespace="one", map="2024", **common
        ) as launch,
        workspace.launched("camera", tmp_path / "2.log", namespace="two", poses="tf", **common),
    ):
        one.wait_for(*STAGES, "slam", "tf_publisher")
        two.wait_for(*STAGES, "pose_relay")
        show_until_fused(two, room_views[20], room_views[20].pose)
        for view in room_views[:4]:
            one.show(view.frame)
            one.wait(0.3)
        one.until(
            lambda: (
                one.board["mapper"].count("voxels") and not one.board["mapper"].count("unsettled")
            )
        )
        for name in ("mapper", "slam"):
            kill_node(launch, name)
        one.wait(2)
        one.wait_for("mapper", "slam")
        before = one.board["mapper"].count("voxels")
        for view in room_views[2:7]:
            one.show(view.frame)
            one.wait(0.3)
        one.until(lambda: one.board["mapper"].count("voxels") > before > 0)
    with StoredMap(tmp_path / "2024") as stored:
        assert not stored.info()["unjoined_pieces"]
        assert len(read_vertices(tmp_path / "2024/map.ply")) == stored.count() > before
    (folder,) = tmp_path.glob("pvmap_two_*")
    with StoredMap(folder) as stored:
        np.testing.assert_allclose(stored.camera_poses(), [room_views[20].pose], atol=1e-6)
    children = {
        each.child_frame_id for message in transforms["/one/tf"] for each in message.transforms
    }
    assert (children, transforms["/tf"]) == ({"odom", "base_link"}, [])


def test_replay_runs_in_simulated_time_and_the_example_finds_a_chair(
    workspace, room_folder, room_views, held, tmp_path
):
    robot = held.enter_context(closing(Robot("/elsewhere")))
    clocks, transforms = (
        robot.hear(topics.CLOCK),
        robot.hear(topics.Topic("/tf", TFMessage, 100, "")),
    )
    log, said = tmp_path / "log", tmp_path / "said"
    example = subprocess.Popen(
        [sys.executable, CHECKOUT / "examples/nearest_chair.py"],
        stderr=held.enter_context(said.open("w")),
    )
    held.callback(example.kill)
    with workspace.launched("replay", log, input=room_folder, rate=0.5, map="out/map.db"):
        robot.until(lambda: "The recording is over" in log.read_text())
        robot.until(lambda: "A chair at" in said.read_text())
        example.send_signal(signal.SIGINT)
    start_s = room_views[0].frame.stamp_ns // 10**9
    assert 0 <= clocks[0].clock.sec - start_s < 5
    assert 0 <= transforms[0].transforms[0].header.stamp.sec - start_s < 5
    assert (tmp_path / "out/map.ply").exists()
    assert "Traceback" not in log.read_text()


def test_a_best_effort_lidar_is_mapped_at_its_place_on_the_robot(workspace, held, tmp_path):
    robot, pose = held.enter_context(closing(Robot())), lidar_pose(1, left=30)
    lidar = robot.node.create_publisher(PointCloud2, "/os/points", topics.ANY_PUBLISHER)
    points = scan(room(), pose)[::7]

    def is_fused():
        header = messages.header(robot.move(pose), wire.OPTICAL)
        lidar.publish(messages.cloud(header, points, np.zeros(points.shape)))
        robot.wait(0.2)
        return robot.board["mapper"].count("keyframes") >= 4

    with workspace.launched("lidar", tmp_path / "log", cloud_topic="os/points", map="out"):
        robot.until(is_fused)
    with StoredMap(tmp_path / "out") as stored:
        assert stored.voxel_size_m == 0.1
        np.testing.assert_allclose(stored.info()["extent_m"], [[-2, -2, 0], [2, 2, 2.6]], atol=0.06)
        assert stored.at((-2, 0, 1.3)).name == "wall"


@pytest.mark.parametrize(
    ("file", "arguments", "cause"),
    [
        (
            "camera",
            {"camera": "realsens"},
            "one of azure_kinect, gazebo, kinect2_bridge, oak_d, orbbec, realsense, zed",
        ),
        ("camera", {"camera": "orbbec", "map": "."}, "resume:=true"),
        ("camera", {"camera": "orbbec", "params_file": "wrong.yaml"}, "voxel_size_m"),
        ("camera", {"camera": "orbbec", "params_file": "poses.yaml"}, "Give the argument poses:="),
        ("segmenter", {"device": "gpu"}, "device"),
    ],
)
def test_a_wrong_argument_or_parameter_ends_the_launch(workspace, tmp_path, file, arguments, cause):
    (tmp_path / "map.db").write_text("mine")
    (tmp_path / "poses.yaml").write_text("/**: {ros__parameters: {poses: tf}}")
    (tmp_path / "wrong.yaml").write_text("/**: {ros__parameters: {voxel_size_m: 0.0}}")
    with workspace.launched(file, tmp_path / "log", **arguments) as launch:
        launch.wait(timeout=120)
    assert cause in (tmp_path / "log").read_text()
    assert (tmp_path / "map.db").read_text() == "mine"


def test_the_kinects_launch_file_waits_for_the_camera(workspace, held, tmp_path):
    pytest.importorskip("freenect2", reason="needs libfreenect2 and its binding")
    robot, log = held.enter_context(closing(Robot())), tmp_path / "log"
    with workspace.launched(
        "kinect2", log, camera="000000000000", resolution="sd", segmenter=False
    ):
        robot.until(lambda: "No Kinect V2 with serial 000000000000" in log.read_text())
    assert "Traceback" not in log.read_text()
