"""SLAM's corrections reach the mapper, and each keyframe is fused under its own session's."""

from dataclasses import replace

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from mapping.maps import CLASSES, labelled
from nav_msgs.msg import Odometry
from ros.bench import Bench
from scenes import camera_pose, film, room
from std_msgs.msg import String, UInt8MultiArray

from pvmap.errors import InputError
from pvmap.geometry.corrections import Corrections
from pvmap.geometry.pose_graph import PoseGraph
from pvmap.recordings.messages import decode_pose, decode_stamp
from pvmap.ros import corrections, labelled_points, messages, topics
from pvmap.ros.mapper.placer import MAX_WAITING, UNCONFIRMED
from pvmap.ros.nodes.mapper import MapperNode
from pvmap.ros.nodes.slam import SlamNode

SECOND = 10**9
POSE = camera_pose(down=25)
VIEW = labelled(room(), POSE)
KEYFRAME_TOPICS = topics.LABELLED_POINTS, topics.KEYFRAME_INFO, topics.KEYFRAME_POSE


def shifted(metres_by_second):
    """Returns corrections that move the camera along x, each from its second onwards."""
    in_map = np.array([np.eye(4) + x * np.eye(4, k=3) for x in metres_by_second.values()])
    in_odom, pieces = np.array([np.eye(4)] * len(in_map)), np.zeros(len(in_map), int)
    return Corrections(np.array([*metres_by_second]) * SECOND, in_odom, in_map, pieces)


class SessionBench(Bench):
    """A mapper, with a real SLAM or with the test in its place."""

    def __init__(self, out, *others):
        super().__init__(MapperNode, *others, out=out, resume=True, voxel_size_m=0.1)
        self.send(topics.CLASSES, String(data=CLASSES.model_dump_json()))
        self.until(lambda: self.node._keeper.mapper)

    def restart(self, node):
        self.renew(node)
        self.until(lambda: self.node._intake.classes and self.node._intake.placer.slam.session)

    def deliver(self, topic, message):
        """Sends a message, and waits until the mapper has handled it."""
        (ours,) = (each for each in self.node.inputs if each.topic.name == topic.name)
        publisher, before = self.advertise(topic), ours.received
        readers = 1 + len(self.others) * (topic is topics.KEYFRAME_POSE)
        self.until(lambda: publisher.get_subscription_count() >= readers)
        publisher.publish(message)
        self.until(lambda: ours.received > before)

    def send_corrections(self, session, confirmed_s, metres_by_second):
        header = messages.header(confirmed_s * SECOND, "map")
        message = corrections.encode(header, replace(shifted(metres_by_second), session=session))
        self.deliver(topics.CORRECTIONS, message)

    def send_keyframe(self, second, pose=POSE):
        header = messages.header(round(second * SECOND), "odom")
        parts = (
            labelled_points.encode(header, VIEW, CLASSES),
            messages.camera_info(header, VIEW.frame.camera),
            PoseStamped(header=header, pose=messages.pose(pose)),
        )
        for topic, message in zip(KEYFRAME_TOPICS, parts, strict=True):
            self.deliver(topic, message)

    @property
    def log(self):
        return self.node._keeper.map.log

    def places(self):
        """Returns each keyframe's x in the map, under the latest correction."""
        self.node._tick()
        return [round(each.T_map_camera[0, 3], 6) for each in self.log.keyframes.values()]


def test_corrections_survive_their_message_exactly():
    poses = np.array([camera_pose(x, left=10 * x) for x in range(4)])
    stamps_ns = np.array([1_700_000_000_123_456_789, 1_700_000_001_000_000_001])
    sent = Corrections(stamps_ns, poses[:2], poses[2:], np.array([0, 3]), 2**32 - 1)
    heard = corrections.decode(corrections.encode(messages.header(0, ""), sent))
    for name in ("stamps_ns", "T_odom_camera", "T_map_camera", "pieces", "session"):
        np.testing.assert_array_equal(getattr(heard, name), getattr(sent, name))


@pytest.mark.parametrize("fault", ["empty", "short", "singular", "nan", "unsorted", "no session"])
def test_a_malformed_correction_is_refused(fault):
    sent = shifted({2: 0, 1: 0} if fault == "unsorted" else {1: 0, 2: 0})
    sent.T_odom_camera[1, 0, 0] = {"singular": 0, "nan": np.nan}.get(fault, 1)
    sent = replace(sent, session=int(fault != "no session"))
    message = corrections.encode(messages.header(0, "map"), sent)
    message.width *= fault != "empty"
    message.fields[-2].count -= fault == "short"
    with pytest.raises(InputError, match="A correction needs"):
        corrections.decode(message)


def test_a_keyframe_after_a_jump_waits_for_its_correction(tmp_path):
    with SessionBench(tmp_path) as bench:
        bench.advertise(topics.CORRECTIONS)
        bench.send_keyframe(1)
        assert bench.places() == []
        bench.send_corrections(7, 1, {1: 1})
        bench.send_keyframe(2)
        assert bench.places() == [1]
        bench.send_corrections(7, 2, {1: 1, 2: 5})
        assert bench.places() == [1, 5]


@pytest.mark.parametrize("start_s", [20, 10, 1], ids=["restart", "short reset", "long reset"])
@pytest.mark.parametrize("first", ["new keyframe", "new session"])
def test_no_keyframe_is_fused_under_another_sessions_correction(tmp_path, start_s, first):
    with SessionBench(tmp_path) as bench:
        for second in 10, 11:
            bench.send_corrections(7, second, {10: 1})
            bench.send_keyframe(second)
        bench.send_corrections(7, 12, {10: 1})
        if first == "new keyframe":
            bench.send_keyframe(start_s)
            assert bench.places() == [1, 1]
            bench.send_corrections(8, start_s, {start_s: 5})
        else:
            bench.send_corrections(8, start_s, {start_s: 5})
            bench.send_keyframe(12)  # the old session's, from a slow segmenter
            assert bench.places() == [1, 1] and bench.node._intake.request.text
            bench.send_keyframe(start_s)
        assert bench.places() == [1, 1, 5]
        assert bench.node.meter.dropped[UNCONFIRMED] == (first == "new session")
        bench.send_corrections(8, start_s, {start_s: 6})
        assert bench.places() == [1, 1, 6]


@pytest.mark.parametrize(("session", "places"), [(7, [2]), (8, [1])])
def test_a_restarted_mapper_rejoins_only_the_same_session(tmp_path, session, places):
    with SessionBench(tmp_path) as bench:
        bench.send_corrections(7, 1, {1: 1})
        bench.send_keyframe(1)
    with SessionBench(tmp_path) as bench:
        bench.send_corrections(session, 2, {1: 2})  # a bag that loops repeats the first stamp
        assert bench.places() == places


@pytest.mark.parametrize(("start_s", "places"), [(1, [3]), (2, [0])])
def test_a_keyframe_from_before_slam_was_heard_follows_only_if_it_ran_by_then(
    tmp_path, start_s, places
):
    with SessionBench(tmp_path) as bench:
        bench.send_keyframe(1)
        bench.send_corrections(7, 2, {start_s: 3})
        assert bench.places() == places


def test_with_corrections_the_path_is_ignored_and_nothing_accumulates(tmp_path):
    def send_odometry(second):
        bench.deliver(topics.ODOM, Odometry(header=messages.header(second * SECOND, "odom")))

    with SessionBench(tmp_path) as bench:
        send_odometry(0)
        assert len(bench.node._intake.placer.poses.odometry) == 1
        bench.send_corrections(7, 1, {1: 1})
        bench.send_keyframe(1)
        for second in range(1, 50):
            send_odometry(second)
        path = corrections.encode_path(shifted({1: 9}), 50 * SECOND, "map")
        bench.deliver(topics.KEYFRAME_POSES, path)
        for second in range(2, 3 + MAX_WAITING):  # which SLAM never confirms
            bench.send_keyframe(second)
        assert bench.places() == [1]
        assert (
            len(bench.node._intake.placer.waiting) == MAX_WAITING
            and "dropped" in bench.node.warning()
        )
        assert not (
            bench.node._intake.placer.poses.odometry or bench.node._intake.placer.poses._entries
        )


def test_real_slam_and_mapper_share_sessions_through_restarts_and_a_clock_reset(tmp_path):
    (frame,) = film(room(), [POSE])

    def map_frame(second):
        """Tracks and fuses a frame, and returns the ids of the map's present session."""
        stamp_ns, before = round(second * SECOND), bench.node.meter.counts["keyframes"]
        bench.send_frame(replace(frame, stamp_ns=stamp_ns))
        bench.until(lambda: odometry and decode_stamp(odometry[-1].header) == stamp_ns)
        bench.send_keyframe(second, decode_pose(odometry[-1].pose.pose))
        bench.wait_for_count("keyframes", before + 1)
        assert bench.node._intake.placer.session == bench.others[0]._session
        return [
            id for id, k in bench.log.keyframes.items() if k.session == bench.log.session.number
        ]

    with SessionBench(tmp_path, SlamNode) as bench:
        odometry = bench.listen(topics.ODOM._replace(qos=topics.HISTORY))
        paths = bench.listen(topics.KEYFRAME_POSES)
        assert map_frame(10) == [0]
        assert map_frame(10.1) == [0, 1]
        bench.restart(bench.node)
        assert map_frame(10.2) == [0, 1, 2]
        assert map_frame(5) == [3]
        bench.restart(bench.others[0])
        bench.send_frame(replace(frame, stamp_ns=6 * SECOND))  # it first looks for it in the map
        bench.until(lambda: bench.others[0].meter.counts["frames"])
        assert map_frame(7) == [4]
        bench.until(lambda: paths and decode_stamp(paths[-1].header) // SECOND in (6, 7))
        assert not bench.node._intake.placer.poses.odometry and not bench.node.meter.dropped


def graph_at(x, keyframes=()):
    """Returns a graph of one node, with stored keyframes (id, second) hanging on it."""
    rows = np.array([(id, second * SECOND, 0) for id, second in keyframes], int).reshape(-1, 3)
    poses, offsets = shifted({0: x}).T_map_camera, np.tile(POSE, (len(rows), 1, 1))
    one = replace(PoseGraph.empty(), poses=poses, pieces=np.zeros(1, int))
    return replace(one, keyframes=rows, T_node_keyframe=offsets)


def test_the_keyframes_of_all_sessions_follow_the_pose_graph_of_the_present_one(tmp_path):
    def send(session, second, x, graph):
        on_node = {"nodes": np.zeros(1, int), "T_node_camera": np.eye(4)[None]}
        sent = replace(shifted({second: x}), session=session, **on_node)
        bench.deliver(
            topics.CORRECTIONS, corrections.encode(messages.header(second * SECOND, ""), sent)
        )
        bench.deliver(topics.POSE_GRAPH, corrections.encode_graph(graph, session))

    with SessionBench(tmp_path) as bench:
        send(7, 1, 1, graph_at(1))
        bench.send_keyframe(1)
        bench.deliver(topics.POSE_GRAPH, corrections.encode_graph(graph_at(2), 7))
        assert bench.places() == [2]
        send(8, 5, 2, graph_at(2, [(0, 1)]))
        bench.send_keyframe(5)
        bench.deliver(topics.POSE_GRAPH, corrections.encode_graph(graph_at(9), 7))
        assert bench.places() == [2, 2]
        bench.deliver(topics.POSE_GRAPH, corrections.encode_graph(graph_at(3, [(0, 1)]), 8))
        assert bench.places() == [3, 3]
    with pytest.raises(InputError, match="pose graph"):
        corrections.decode_graph(UInt8MultiArray(data=[1, 2, 3]))


def test_an_initial_pose_far_from_the_tracked_one_starts_a_piece_apart(tmp_path):
    (frame,) = film(room(), [POSE])

    def state_after(second):
        count = bench.node.meter.counts["frames"]
        bench.send_frame(replace(frame, stamp_ns=round(second * SECOND)))
        bench.wait_for_count("frames", count + 1)
        return bench.node._state

    def say(x, frame_id="map"):
        initial = PoseWithCovarianceStamped(header=messages.header(0, frame_id))
        initial.pose.pose = messages.pose(shifted({0: x}).T_map_camera[0])
        (heard,) = (each for each in bench.node.inputs if each.topic.name == "/initialpose")
        before = heard.received
        bench.send(heard.topic, initial)
        bench.until(lambda: heard.received > before)

    with Bench(SlamNode) as bench:
        assert state_after(1) == "tracking"
        say(0.5)
        assert state_after(1.1) == "tracking"
        say(9, "odom")
        assert state_after(1.2) == "tracking" and bench.node.meter.dropped
        say(9)
        assert state_after(1.3) == "lost"
