"""A bag from ROS's own recorder, mapped by our player and from ROS's."""

import signal
import subprocess
from contextlib import closing, contextmanager

import numpy as np
import pytest
import rclpy
from ros.driver import Robot
from ros.edge import needs

from pvmap.geometry.trajectory import Trajectory
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.stored_map import StoredMap

needs("cv_bridge", "launch_ros", "message_filters", "ros2bag", "ros2launch", "tf2_ros")


@contextmanager
def running_robot():
    rclpy.init()
    try:
        with closing(Robot()) as robot:
            yield robot
    finally:
        rclpy.shutdown()


@contextmanager
def watching():
    """Yields a robot that only listens, so that all topics come from the bag."""
    with running_robot() as robot:
        for publisher in list(robot.node.publishers):
            robot.node.destroy_publisher(publisher)
        yield robot


def record(bag, frames, period_s):
    """Records a driver that publishes the frames, and returns their stamps."""
    with running_robot() as robot:
        ours = [each for each in robot.node.publishers if "/camera" in each.topic_name]
        names, stamps_ns = ["/tf_static", *(each.topic_name for each in ours)], []
        command = ["ros2", "bag", "record", "--output", bag, "--topics", *names]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as recorder:
            try:
                robot.until(lambda: all(each.get_subscription_count() for each in ours))
                robot.wait(1)
                for frame in frames:
                    stamps_ns.append(robot.show(frame))
                    robot.wait(period_s)
            finally:
                recorder.send_signal(signal.SIGINT)
    return stamps_ns


@pytest.fixture(scope="module")
def recorded(room_views, tmp_path_factory):
    bag, views = tmp_path_factory.mktemp("recorded") / "bag", room_views[:12]
    stamps_ns = record(bag, [view.frame for view in views], 0.3)
    return bag, Trajectory(stamps_ns, [view.pose for view in views])


def assert_is_mapped(folder, truth):
    with closing(MapFile(folder / "out/map.db")) as file:
        first, *_, last = file.keyframes()
    moved = np.linalg.inv(first.T_map_camera) @ last.T_map_camera
    truly = np.linalg.inv(truth.at(first.stamp_ns)) @ truth.at(last.stamp_ns)
    np.testing.assert_allclose(moved, truly, atol=0.03)
    with StoredMap(folder / "out") as stored:
        assert {"wall", "floor"} <= set(stored.info()["classes"])
    assert "Traceback" not in (folder / "log").read_text()


def test_our_player_maps_it(workspace, recorded, tmp_path):
    (bag, truth), log = recorded, tmp_path / "log"
    launched = workspace.launched("replay", log, input=bag, map="out", model="fast")
    with watching() as robot, launched:
        robot.until(lambda: "The recording is over" in log.read_text())
        robot.until(lambda: robot.board["mapper"].count("keyframes") >= 2)
    assert_is_mapped(tmp_path, truth)


def test_it_is_mapped_from_ros2_bag_play_in_its_own_time(workspace, recorded, tmp_path):
    bag, truth = recorded
    arguments = {"camera": "realsense", "use_sim_time": True, "map": "out", "model": "fast"}
    with watching() as robot, workspace.launched("camera", tmp_path / "log", **arguments):
        robot.wait_for("slam", "keyframe_selector", "segmenter", "mapper")
        command = ["ros2", "bag", "play", bag, "--clock", "--delay", "2"]
        subprocess.run(command, stdin=subprocess.DEVNULL, check=True, timeout=120)
        robot.until(lambda: robot.board["mapper"].count("keyframes") >= 2)
    assert_is_mapped(tmp_path, truth)
