from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import wire
from ros.bench import Bench
from ros.edge import needs
from scenes import CAMERA, CHAIR, Sensor, box, camera_pose, room

from pvmap.geometry.camera import Camera
from pvmap.geometry.poses import T_BODY_OPTICAL
from pvmap.recordings.image_messages import decode_colour, decode_depth
from pvmap.recordings.messages import decode_camera, decode_pose, decode_stamp
from pvmap.ros import topics

needs("cv_bridge", "message_filters", "sensor_msgs_py", "tf2_ros")
from tf2_msgs.msg import TFMessage  # noqa: E402

from pvmap.ros.nodes.adapter import AdapterNode  # noqa: E402

COLOUR, DEPTH, INFO = "/cam/color/image_raw", "/cam/depth/image_raw", "/cam/color/camera_info"
SCENE = [*room(), box((1.0, 1.3), (-0.2, 0.2), (0, 1.4), CHAIR)]


class AdapterBench(Bench):
    def __init__(self, **parameters):
        super().__init__(AdapterNode, colour_topic=COLOUR[1:], depth_topic=DEPTH, **parameters)
        self.colours, self.depths = self.listen(topics.CAMERA_RGB), self.listen(topics.CAMERA_DEPTH)

    def calibrate(self, camera, topic=INFO):
        known = len(self.node._rig.calibrations)
        self.send_wire(topic, wire.info(wire.header(0), camera), topics.LATCHED)
        self.until(lambda: len(self.node._rig.calibrations) > known)

    def send_pair(self, frame, stamp_ns, lag_ns=0, frame_id=wire.OPTICAL):
        before = sum(each.received for each in self.node.inputs)
        self.send_wire(COLOUR, wire.colour(wire.header(stamp_ns + lag_ns, frame_id), frame.rgb))
        self.send_wire(DEPTH, wire.depth(wire.header(stamp_ns, frame_id), frame))
        self.until(lambda: sum(each.received for each in self.node.inputs) == before + 2)


@pytest.mark.parametrize(
    ("colour", "depth", "qos"),
    [
        (("", "bgr8"), ("", "16UC1"), topics.RELIABLE),
        (("", "bgra8"), ("", "32FC1"), topics.ANY_PUBLISHER),
        (("", "rgb8"), ("", "cloud"), topics.RELIABLE),
        (("/compressed", "png"), ("/compressedDepth", "rvl"), topics.ANY_PUBLISHER),
        (("/compressed", "png"), ("/compressed", "tiff"), topics.RELIABLE),
    ],
    ids=lambda value: value[1] if isinstance(value, tuple) else value.reliability.name,
)
def test_each_kind_of_driver_gives_the_same_frame(room_views, colour, depth, qos):
    frame = room_views[0].frame.shrunk(80 * 60, 80 * 60)  # best effort loses none as small
    with AdapterBench() as bench:
        infos = bench.listen(topics.CAMERA_INFO)
        bench.calibrate(frame.camera)
        bench.send_wire(
            COLOUR + colour[0], wire.colour(wire.header(10**9), frame.rgb, colour[1]), qos
        )
        bench.send_wire(
            DEPTH + depth[0], wire.depth(wire.header(10**9 + 10**7), frame, depth[1]), qos
        )
        bench.until(lambda: bench.colours and bench.depths and infos)
    assert {decode_stamp(m.header) for m in (*bench.colours, *bench.depths, *infos)} == {10**9}
    assert np.array_equal(decode_colour(bench.colours[0]), frame.rgb)
    np.testing.assert_allclose(decode_depth(bench.depths[0]), frame.depth, atol=6e-4)
    assert decode_camera(infos[0]) == frame.camera


def test_distorted_depth_from_another_lens_waits_for_tf_and_is_then_registered():
    lens, T_colour_depth = Camera(256, 212, 180, 180, 130, 104, 0, (0.1, 0, 0, 0, 0)), np.eye(4)
    T_colour_depth[0, 3] = 0.06
    (truth,) = Sensor(noise=0).film(SCENE, [camera_pose()])
    (beside,) = Sensor(lens, noise=0).film(SCENE, [camera_pose() @ T_colour_depth])

    def send(stamp_ns):
        bench.send_wire(COLOUR, wire.colour(wire.header(stamp_ns), truth.rgb))
        bench.send_wire(DEPTH, wire.depth(wire.header(stamp_ns, "infrared"), beside))

    with AdapterBench() as bench:
        bench.calibrate(CAMERA)
        bench.calibrate(lens, "/cam/depth/camera_info")
        send(1)
        bench.wait_for_status("not registered", "the parameter extrinsic")
        assert not bench.depths
        bench.send_wire("/tf_static", wire.tf(0, (wire.OPTICAL, "infrared", T_colour_depth)))
        bench.until(lambda: bench.node._tree.parents)
        send(2)
        bench.until(lambda: bench.depths)
        assert not bench.node._tree.where_else()  # although it no longer listens
    assert np.mean(np.abs(decode_depth(bench.depths[0]) - truth.depth) < 0.02) > 0.97


def test_pairs_far_apart_are_dropped_and_a_looping_bag_goes_on(room_views):
    frame = room_views[0].frame.shrunk(80 * 60, 80 * 60)
    with AdapterBench(max_pair_gap_s=0.02) as bench:
        bench.calibrate(frame.camera)
        for index in range(12):
            bench.send_pair(frame, (100 + index) * 10**9, lag_ns=154_000_000)
        status = bench.wait_for_status("No depth comes within 0.02 s")
        assert ("dropped/no depth image close in time", "2") in [
            (v.key, v.value) for v in status.values
        ]
        assert not bench.colours
        bench.send_pair(frame, 5 * 10**9)
        bench.until(lambda: bench.colours)


def test_a_missing_topic_calibration_or_depth_scale_is_named_with_the_remedy(room_views):
    frame = room_views[0].frame
    with AdapterBench() as bench:
        bench.peer.create_publisher(topics.CAMERA_RGB.type, "/other/image", 1)
        bench.wait_for_status(COLOUR, "parameter colour_topic", "/other/image")
        bench.send_pair(frame, 1)
        bench.wait_for_status("no valid CameraInfo", "the parameter camera")
        bench.calibrate(frame.camera)
        bench.send_pair(replace(frame, depth=frame.depth / 200), 2)
        bench.wait_for_status("the parameter depth_scale")
        bench.wait_for_status(COLOUR, "is silent")


@pytest.mark.parametrize("is_body", [True, False], ids=["x forward", "z forward"])
def test_a_parked_simulators_frame_is_given_an_optical_one(is_body):
    pose = camera_pose(down=15)
    (frame,) = Sensor().film(SCENE, [pose])
    mount = pose @ np.linalg.inv(T_BODY_OPTICAL) if is_body else pose
    with AdapterBench() as bench:
        static = []
        bench.peer.create_subscription(TFMessage, "/tf_static", static.append, topics.HISTORY)
        bench.calibrate(frame.camera)
        bench.send_wire("/tf_static", wire.tf(0, ("base_link", "eye", mount)))
        bench.until(lambda: "eye" in bench.node._tree)
        stamps = count(10**9, 10**8)
        while not bench.colours:
            bench.send_pair(frame, next(stamps), frame_id="eye")
        name = bench.colours[0].header.frame_id
        assert name == "eye" + "_pvmap_optical" * is_body
        bench.until(lambda: len(static) == 1 + is_body)
    links = {each.child_frame_id: each for message in static for each in message.transforms}
    turn = decode_pose(links[name].transform) if is_body else np.eye(4)
    np.testing.assert_allclose(mount @ turn, pose, atol=1e-6)


def test_a_matrix_of_another_size_is_named_and_unsynchronised_streams_are_paired(room_views):
    frame = room_views[0].frame
    with AdapterBench() as bench:
        wrong = replace(frame.camera.resized(160, 120), width=320, height=240)
        bench.send_wire(INFO, wire.info(wire.header(0), wrong), topics.LATCHED)
        bench.until(lambda: "another image size" in bench.node._info_problem)
        bench.calibrate(frame.camera)
        for index in range(6):
            bench.send_pair(frame, 10**9 + index * 66_000_000, lag_ns=30_000_000)
        assert bench.node.meter.counts["frames"] >= 4 and not bench.node.problem()
