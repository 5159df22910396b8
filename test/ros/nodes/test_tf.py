"""TF in and out, heard by tf2's own listener."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
import wire
from geometry_msgs.msg import PoseStamped
from rclpy.time import Time
from ros.bench import Bench
from ros.edge import needs
from scenes import CAMERA, camera_pose, covered, film, room

from pvmap.geometry.corrections import Corrections
from pvmap.geometry.poses import interpolate, mounted
from pvmap.recordings.messages import decode_pose, decode_stamp
from pvmap.ros import corrections, messages, topics
from pvmap.ros.map_state import MapState
from pvmap.ros.nodes.slam import SlamNode

needs("tf2_ros")
from tf2_msgs.msg import TFMessage  # noqa: E402
from tf2_ros import Buffer, TransformListener  # noqa: E402

from pvmap.ros.nodes import pose_relay, tf_publisher  # noqa: E402

T_BASE_CAMERA = mounted([0.1, 0, 1.2, 0, 0.25, 0])
CAMERA_ON_BASE = ("base_link", "link", T_BASE_CAMERA @ np.linalg.inv(mounted(6 * [0])))
OPTICAL_ON_CAMERA = ("link", "optical", mounted(6 * [0]))
BASE_PATH = [
    camera_pose(0.03 * i, 0.2, 0, left=2 * i) @ np.linalg.inv(mounted(6 * [0])) for i in range(6)
]
FRAMES = film(room(), [base @ T_BASE_CAMERA for base in BASE_PATH])
MS = 1_000_000


class TfBench(Bench):
    """In simulated time, which the test sets."""

    def __init__(self, *nodes, **parameters):
        super().__init__(*nodes, use_sim_time=True, **parameters)
        self.buffer, self.heard = Buffer(), defaultdict(list)
        self._listener = TransformListener(self.buffer, self.peer)
        self.peer.create_subscription(TFMessage, "/tf", self._hear, 100)

    def _hear(self, message):
        for each in message.transforms:
            self.heard[each.header.frame_id, each.child_frame_id].append(each)

    def attach(self, *links):
        self.send_wire("/tf_static", wire.tf(0, *links))
        self.until(lambda: links[0][1] in self.node._tree.parents)

    def set_time(self, stamp_ns):
        self.send(topics.CLOCK, topics.CLOCK.type(clock=messages.time(stamp_ns)))
        self.until(lambda: self.node.get_clock().now().nanoseconds == stamp_ns)

    def track(self, frame):
        (slam,), before = self.others, self.others[0].meter.counts["frames"]
        self.set_time(frame.stamp_ns)
        self.until(lambda: self.node.problem() == "" or self.node._conflict)
        self.until(lambda: slam._pose.get_subscription_count())
        self.send_frame(frame)
        self.until(lambda: slam.meter.counts["frames"] > before)

    def pose(self, target, source, stamp_ns=0):
        at = Time(nanoseconds=stamp_ns)
        self.until(lambda: self.buffer.can_transform(target, source, at))
        return decode_pose(self.buffer.lookup_transform(target, source, at).transform)


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(tf_publisher, "LISTENING_S", 0)


@pytest.mark.parametrize(
    ("links", "added"),
    [
        ([], {("odom", "base_link"), ("base_link", "optical")}),
        ([OPTICAL_ON_CAMERA], {("odom", "base_link"), ("base_link", "link")}),
        ([OPTICAL_ON_CAMERA, CAMERA_ON_BASE, ("foot", "base_link", np.eye(4))], {("odom", "foot")}),
    ],
    ids=["no tree", "a driver's", "a URDF"],
)
def test_alone_slam_publishes_map_odom_and_base(links, added):
    with TfBench(tf_publisher.TfPublisherNode, SlamNode) as bench:
        if links:
            bench.attach(*links)
        poses = bench.listen(topics.POSE)
        for frame in FRAMES:
            bench.track(frame)
            bench.until(lambda: ("map", "odom") in bench.heard)
        found = bench.pose("map", "optical", FRAMES[-1].stamp_ns)
        bench.until(lambda: len(poses) == len(FRAMES))
    np.testing.assert_allclose(found, decode_pose(poses[-1].pose), atol=0.01)
    assert set(bench.heard) == {("map", "odom"), *added}


def test_on_a_robot_only_map_to_odom_is_published_ahead_of_time_and_held_while_lost():
    slipping = [interpolate(BASE_PATH[0], pose, 1.3) for pose in BASE_PATH]
    with TfBench(tf_publisher.TfPublisherNode, SlamNode, transform_tolerance_s=0.3) as bench:
        bench.attach(OPTICAL_ON_CAMERA, CAMERA_ON_BASE)
        bench.send(topics.CAMERA_INFO, messages.camera_info(messages.header(1, "optical"), CAMERA))
        odometry = bench.listen(topics.ODOM)
        for frame, by_wheels in zip(FRAMES, slipping, strict=True):
            bench.until(
                lambda f=frame, w=by_wheels: (
                    bench.send_wire("/tf", wire.tf(f.stamp_ns, ("odom", "base_link", w)))
                    or bench.others[0]._poses.wheels.camera_at(f.stamp_ns) is not None
                    or bench.others[0]._early_wheels
                )
            )
            bench.track(frame)
            bench.until(
                lambda f=frame: odometry and decode_stamp(odometry[-1].header) == f.stamp_ns
            )
        sent = bench.heard["map", "odom"]
        bench.until(lambda: sent and not bench.node._sightings)
        for second in (3, 4):
            bench.track(replace(covered(FRAMES[0]), stamp_ns=second * 10**9))
            bench.until(lambda s=second: decode_stamp(sent[-1].header) == s * 10**9 + 300 * MS)
    held = decode_pose(sent[-1].transform)
    np.testing.assert_allclose(held, decode_pose(sent[-2].transform))
    np.testing.assert_allclose(held @ slipping[-1], BASE_PATH[-1], atol=0.01)
    assert set(bench.heard) == {("map", "odom"), ("odom", "base_link")}
    assert all(each.header.frame_id == "odom_visual" for each in odometry)
    ours = [decode_pose(each.transform) for each in bench.heard["odom", "base_link"]]
    assert all(any(np.allclose(pose, wheels) for wheels in slipping) for pose in ours)


def test_after_a_map_is_loaded_no_pose_of_the_last_one_reaches_tf():
    def send_pose(second, x):
        stamp_ns, before = second * 10**9, len(bench.heard["odom", "base_link"])
        bench.send(
            topics.ODOM, messages.odometry(messages.header(stamp_ns, "odom"), "optical", one)
        )
        in_map = messages.pose(one + x * np.eye(4, k=3))
        bench.send(topics.POSE, PoseStamped(header=messages.header(stamp_ns, "map"), pose=in_map))
        bench.until(lambda: len(bench.heard["odom", "base_link"]) > before)
        bench.set_time(stamp_ns)

    one = np.eye(4)
    with TfBench(tf_publisher.TfPublisherNode) as bench:
        send_pose(1, x=1)
        assert bench.pose("map", "odom")[0, 3] == 1
        bench.send(topics.MAP_STATE, MapState(load_id=7).message())
        bench.until(lambda: "not found the camera" in bench.node.warning())
        send_pose(2, x=1)  # which SLAM sent before it heard of the load
        assert "not found the camera" in bench.node.warning()
        first = Corrections(np.array([3 * 10**9]), one[None], one[None], np.zeros(1, int), 5)
        bench.send(topics.CORRECTIONS, corrections.encode(messages.header(0, "map"), first, 7))
        bench.until(lambda: bench.node._slams_load_id)
        send_pose(3, x=9)
        bench.until(lambda: bench.heard["map", "odom"][-1].transform.translation.x == 9)


def test_odometry_that_starts_late_takes_over_and_another_localiser_is_left_alone():
    with TfBench(tf_publisher.TfPublisherNode, SlamNode) as bench:
        bench.attach(OPTICAL_ON_CAMERA, CAMERA_ON_BASE)
        bench.track(FRAMES[0])
        bench.until(lambda: bench.heard["odom", "base_link"])
        for link, role in (("odom", "base_link"), "ON_ODOMETRY"), (("map", "odom"), "NONE"):
            bench.send_wire("/tf", wire.tf(FRAMES[1].stamp_ns, (*link, np.eye(4))))
            bench.until(lambda r=role: bench.node._role.name == r)
        before = bench.node.meter.counts["transforms"]
        bench.track(FRAMES[2])
        bench.wait_for_status("Another node localises", "poses:=tf")
        assert bench.node.meter.counts["transforms"] == before


def test_a_camera_that_is_not_attached_to_the_robot_is_named():
    with TfBench(tf_publisher.TfPublisherNode, SlamNode) as bench:
        bench.attach(OPTICAL_ON_CAMERA, ("base_link", "laser", np.eye(4)))
        bench.track(FRAMES[0])
        bench.wait_for_status("No transform from 'optical' to 'base_link'", "Attach 'link'")
        assert not bench.heard


def test_a_late_urdf_stays_whole_in_a_listener_that_heard_us_after_it():
    with TfBench(tf_publisher.TfPublisherNode, SlamNode) as bench:
        bench.attach(OPTICAL_ON_CAMERA)
        bench.track(FRAMES[0])
        bench.until(lambda: bench.heard["base_link", "link"])
        bench.attach(CAMERA_ON_BASE)
        bench.until(lambda: bench.pose("base_link", "link")[2, 3] > 1)
        bench.buffer.set_transform(bench.heard["base_link", "link"][0], "late")
        np.testing.assert_allclose(
            bench.pose("base_link", "optical", 99 * 10**9), T_BASE_CAMERA, atol=1e-9
        )


def test_a_slam_that_restarts_outside_the_map_does_not_move_the_robot():
    with TfBench(tf_publisher.TfPublisherNode) as bench:
        for second, x, frame in (1, 5, "map"), (9, 0, "map_piece_1"):
            pose, stamp_ns = camera_pose(x), second * 10**9
            bench.send(
                topics.ODOM, messages.odometry(messages.header(stamp_ns, "odom"), "optical", pose)
            )
            bench.send(
                topics.POSE,
                PoseStamped(header=messages.header(stamp_ns, frame), pose=messages.pose(pose)),
            )
            bench.until(lambda at=stamp_ns: bench.node._last and bench.node._last.stamp_ns == at)
        bench.set_time(stamp_ns - 200 * MS)
        np.testing.assert_allclose(
            bench.pose("map", "optical", stamp_ns), camera_pose(5), atol=1e-6
        )


class RelayBench(TfBench):
    def __init__(self, **parameters):
        super().__init__(pose_relay.PoseRelayNode, **parameters)
        self.odometry = self.listen(topics.ODOM)

    def ask(self, stamp_ms):
        (ours,) = (each for each in self.node.inputs if each.topic.name == topics.CAMERA_INFO.name)
        before, header = ours.received, messages.header(stamp_ms * MS, "optical")
        self.send(topics.CAMERA_INFO, messages.camera_info(header, CAMERA))
        self.until(lambda: ours.received > before)

    def assert_halfway(self, message, stamp_ms, first, second):
        assert (decode_stamp(message.header), message.child_frame_id) == (stamp_ms * MS, "optical")
        expected = interpolate(first, second, 0.5) @ T_BASE_CAMERA
        np.testing.assert_allclose(decode_pose(message.pose.pose), expected, atol=1e-6)


def test_poses_from_late_tf_are_interpolated_through_a_loop_and_none_are_published(monkeypatch):
    with RelayBench() as bench:
        bench.ask(1)
        bench.wait_for_status("No transform from 'optical' to 'map'", "URDF")
        monkeypatch.setattr(pose_relay, "PATIENCE_S", 60)
        bench.attach(OPTICAL_ON_CAMERA, CAMERA_ON_BASE)
        for count, start_ms in enumerate((100_000, 103_000, 5000), start=1):
            bench.ask(start_ms - 100)  # in the gap since the round before
            bench.ask(start_ms + 50)
            for at_ms, pose in (start_ms, BASE_PATH[0]), (start_ms + 100, BASE_PATH[1]):
                bench.send_wire("/tf", wire.tf(at_ms * MS, ("map", "base_link", pose)))
            bench.until(lambda n=count: len(bench.odometry) >= n)
            bench.assert_halfway(bench.odometry[-1], start_ms + 50, *BASE_PATH[:2])
        assert len(bench.odometry) == 3
        assert "/tf" not in [publisher.topic_name for publisher in bench.node.publishers]


def test_another_slams_odometry_is_used_but_not_across_its_lost_marker(monkeypatch):
    monkeypatch.setattr(pose_relay, "PATIENCE_S", 60)
    with RelayBench(poses="/rtabmap/odom", map_frame="odom") as bench:
        bench.attach(OPTICAL_ON_CAMERA, CAMERA_ON_BASE)
        for stamp_ms in (1050, 1150, 1250, 1350):
            bench.ask(stamp_ms)
        for index, pose in enumerate([*BASE_PATH[:2], None, *BASE_PATH[3:5]]):
            header = wire.header((1000 + 100 * index) * MS, "odom")
            bench.send_wire("/rtabmap/odom", wire.odometry(header, "base_link", pose))
        bench.until(lambda: len(bench.odometry) == 2)
    bench.assert_halfway(bench.odometry[0], 1050, *BASE_PATH[:2])
    bench.assert_halfway(bench.odometry[1], 1350, *BASE_PATH[3:5])
    assert bench.node.meter.dropped == {"no pose": 2}


@pytest.mark.parametrize("is_optical", [True, False])
def test_the_relay_holds_back_poses_that_the_depth_contradicts(is_optical):
    path = [camera_pose(left=14 * step, down=15) for step in range(5)]
    axes = np.eye(4) if is_optical else np.linalg.inv(mounted(6 * [0]))
    with TfBench(pose_relay.PoseRelayNode) as bench:
        odometry, guard = bench.listen(topics.ODOM), bench.node._guard
        for count, (frame, pose) in enumerate(zip(film(room(), path), path, strict=True), 1):
            bench.send_wire("/tf", wire.tf(frame.stamp_ns, ("map", "optical", pose @ axes)))
            header = messages.header(frame.stamp_ns, "optical")
            bench.send(topics.CAMERA_DEPTH, messages.depth_image(header, frame.depth))
            bench.send(topics.CAMERA_INFO, messages.camera_info(header, frame.camera))
            bench.until(lambda count=count: len(guard._check.moving) == count - 1 and guard.info)
        bench.until(lambda: len(odometry) + bench.node.meter.dropped.total() == len(path))
        assert (len(odometry) == len(path)) == is_optical
        assert ("fit as those of a body" in bench.node.problem()) != is_optical


@pytest.mark.parametrize("imu_topic", ["imu", "''"])
def test_slam_is_told_its_up_by_an_imu_or_the_base(imu_topic):
    pose = camera_pose(down=10, roll=160)
    with TfBench(tf_publisher.TfPublisherNode, imu_topic=imu_topic) as bench:
        ups, stamps = bench.listen(topics.CAMERA_UP), iter(range(10**9, 10**12, 10**9))
        bench.attach(("imu" if imu_topic == "imu" else "base_link", "optical", pose))
        while not ups:
            if imu_topic == "imu":
                bench.send_wire("/imu", wire.imu(wire.header(0, "imu"), (0, 0, 9.81)))
            header = messages.header(next(stamps), "optical")
            bench.send(topics.CAMERA_INFO, messages.camera_info(header, CAMERA))
            bench.until(lambda header=header: bench.node._age_ns == -decode_stamp(header))
    np.testing.assert_allclose(messages.decode_up(ups[0]).direction, pose[2, :3], atol=1e-6)
