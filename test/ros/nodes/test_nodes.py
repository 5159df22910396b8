"""Single nodes on real DDS, with the test in the place of their neighbours."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from nav_msgs.msg import Odometry
from ros.bench import Bench
from scenes import camera_pose, film, room

from pvmap.io.images import write_image
from pvmap.recordings.messages import decode_stamp
from pvmap.ros import messages, topics
from pvmap.ros.base import inputs
from pvmap.ros.nodes.keyframe_selector import KeyframeSelectorNode
from pvmap.ros.nodes.slam import SlamNode


def send_pose(bench, view):
    odom = Odometry(header=messages.header(view.frame.stamp_ns, "odom"))
    odom.pose.pose = messages.pose(view.pose)
    bench.send(topics.ODOM, odom)


def test_a_slow_segmenter_gets_the_newest_keyframe_and_no_queue(room_views):
    with Bench(KeyframeSelectorNode, min_distance_m=0.001) as bench:
        keyframes, glances = map(bench.listen, (topics.KEYFRAME_POINTS, topics.SPARSE_POINTS))
        for count, view in enumerate(room_views[:6], start=1):
            bench.send_frame(view.frame)
            send_pose(bench, view)
            bench.until(lambda n=count: len(glances) == n)
        assert len(keyframes) == 1
        bench.send(topics.KEYFRAME_DONE, keyframes[0].header)
        bench.until(lambda: len(keyframes) == 2)
    stamps = [decode_stamp(keyframe.header) for keyframe in keyframes]
    assert stamps == [room_views[0].frame.stamp_ns, room_views[5].frame.stamp_ns]


def test_poses_that_lag_behind_the_images_still_give_keyframes(room_views):
    with Bench(KeyframeSelectorNode, min_distance_m=0.001) as bench:
        keyframes = bench.listen(topics.KEYFRAME_POINTS)
        for count, (posed, seen) in enumerate(zip(room_views, room_views[2:5], strict=False), 1):
            bench.send_frame(seen.frame)
            send_pose(bench, posed)
            bench.until(lambda n=count: all(each.received == n for each in bench.node.inputs[:4]))
        bench.until(lambda: keyframes)
    assert decode_stamp(keyframes[0].header) == room_views[2].frame.stamp_ns


def test_slam_catches_up_on_the_frames_that_came_while_it_was_busy(room_views):
    with Bench(SlamNode) as bench:
        for view in room_views[:3]:
            bench.send_frame(view.frame)
        bench.wait_for_count("tracked", 3)
        assert not any(each.missed for each in bench.node.inputs)


def test_odometry_has_the_cameras_velocity_and_outlives_a_bad_message(room_views):
    with Bench(SlamNode) as bench:
        odometry, (first, second) = bench.listen(topics.ODOM), room_views[:2]
        bench.send_frame(first.frame)
        bench.wait_for_count("tracked", 1)
        header = messages.header(first.frame.stamp_ns + 1, "optical")
        bench.send(topics.CAMERA_RGB, messages.image(header, first.frame.rgb))
        bench.send(topics.CAMERA_DEPTH, messages.image(header, first.frame.rgb))
        bench.send(topics.CAMERA_INFO, messages.camera_info(header, first.frame.camera))
        bench.until(lambda: bench.node.meter.dropped["bad message"])
        bench.send_frame(second.frame)
        bench.until(lambda: len(odometry) == 2)
    assert (odometry[1].header.frame_id, odometry[1].child_frame_id) == ("odom", "optical")
    velocity = odometry[1].twist.twist.linear
    step = second.pose[:3, :3] @ (velocity.x, velocity.y, velocity.z) * 0.2
    np.testing.assert_allclose(step, (second.pose - first.pose)[:3, 3], atol=5e-3)


def test_slam_is_lost_while_it_is_not_in_the_map_and_names_a_new_piece_in_the_path(monkeypatch):
    monkeypatch.setattr(inputs, "SILENCE_S", 600)
    path = [camera_pose(left=left, down=15) for left in (0, 10, 20, 30, *range(200, 214, 2))]
    with Bench(SlamNode) as bench:
        odometry, states, paths = map(
            bench.listen, (topics.ODOM, topics.TRACKING, topics.KEYFRAME_POSES)
        )
        for count, frame in enumerate(film(room(), path), start=1):
            bench.send_frame(frame)
            bench.wait_for_count("frames", count)
            assert ("lost" in bench.node.warning()) == (4 < count <= 9)
            assert ("piece apart" in bench.node.warning()) == (count > 9)
        bench.until(lambda: len(odometry) == 6 and len(states) == 2)
        bench.until(lambda: paths and paths[-1].poses[-1].header.frame_id != "map")
    assert [state.data for state in states] == ["tracking", "lost"]
    assert paths[-1].poses[-1].header.frame_id == "map_piece_1"
    assert odometry[0].pose.pose.position.z == pytest.approx(1.2, abs=0.02)
    assert np.linalg.eigvalsh(odometry[3].pose.covariance.reshape(6, 6)).min() > 0


def test_wheel_odometry_on_its_topic_carries_slam_along_a_bare_wall():
    path = [camera_pose(1, 0.05 * step, 0.3) for step in range(4)]
    with Bench(SlamNode, mount=[0.0, 0.0, 0.3, 0.0, 0.0, 0.0]) as bench:
        odometry = bench.listen(topics.ODOM)
        for frame, pose in zip(film(room(textured=False), path), path, strict=True):
            wheels = Odometry(header=messages.header(frame.stamp_ns, "odom"))
            wheels.pose.pose.position.y = pose[1, 3]
            bench.until(
                lambda w=wheels, f=frame: (  # sent again and again, since it is best effort
                    bench.send(topics.WHEEL_ODOM, w)
                    or f.stamp_ns in bench.node._poses.wheels._log.stamps_ns
                    or bench.node._early_wheels
                )
            )
            bench.send_frame(frame)
            bench.until(
                lambda f=frame: odometry and decode_stamp(odometry[-1].header) == f.stamp_ns
            )
    assert odometry[-1].pose.pose.position.y == pytest.approx(0.15, abs=0.005)


def test_slam_reads_all_waiting_wheel_odometry_before_a_frame():
    frames = film(room(textured=False), [camera_pose(1, y, 0.3) for y in (0, 0.1)])
    with Bench(SlamNode, mount=[0.0, 0.0, 0.3, 0.0, 0.0, 0.0]) as bench:
        odometry, wheels = bench.listen(topics.ODOM), bench.advertise(topics.WHEEL_ODOM)
        stamps_ns = np.linspace(frames[0].stamp_ns, frames[1].stamp_ns, 31).astype(int).tolist()
        readings = [Odometry(header=messages.header(stamp, "odom")) for stamp in stamps_ns]
        for index, message in enumerate(readings):
            message.pose.pose.position.y = 0.1 * (index / 30) ** 4  # not to be extrapolated
        bench.until(lambda: wheels.publish(readings[0]) or bench.node._early_wheels)
        bench.send_frame(frames[0])
        bench.until(lambda: odometry)
        for message in readings[1:]:  # while the node does not spin, as if it were busy
            wheels.publish(message)
        bench.send_frame(frames[1])
        bench.until(lambda: len(odometry) == 2)
    assert odometry[-1].pose.pose.position.y == pytest.approx(0.1, abs=0.005)


def test_a_node_that_hangs_while_leaving_dds_still_ends():
    program = """
import itertools, signal
from pvmap.ros.base import node
class Stuck(node.StageNode):
    def destroy_node(self):
        all(itertools.repeat(True))  # native, and deaf to Python's signal handlers
def make():
    stuck = Stuck("stuck")
    stuck.create_timer(0.1, lambda: signal.raise_signal(signal.SIGTERM))
    return stuck
node.LEAVING_TIMEOUT_S = 1
node.run(make)
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=60).returncode == -signal.SIGALRM


@pytest.mark.parametrize(
    ("node", "parameter", "cause"),
    [("mapper", "voxel_size_m:=-1.0", "voxel_size_m"), ("player", "input:=nowhere", "nowhere")],
)
def test_a_wrong_parameter_stops_the_executable_with_its_cause(node, parameter, cause):
    executable = shutil.which(
        f"pvmap_{node}", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    )
    result = subprocess.run(
        [executable, "--ros-args", "-p", parameter], capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 1
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


def test_a_frame_that_is_refused_after_waiting_does_not_stop_the_selector(room_views, tmp_path):
    write_image(mask := tmp_path / "square.png", np.full((50, 50), 255, np.uint8))
    with Bench(KeyframeSelectorNode, mask=mask) as bench:
        bench.send_frame(room_views[0].frame)
        send_pose(bench, room_views[0])
        bench.until_delivered()
        bench.listen(topics.KEYFRAME_POINTS)
        bench.until(lambda: bench.node.meter.dropped["bad message"])
        assert "another shape" in bench.node.warning()
