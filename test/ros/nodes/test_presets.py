"""The adapter with each preset, and messages laid out as that driver's source has them."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import wire
import yaml
from ros.bench import Bench
from ros.edge import needs
from ros.workspace import CHECKOUT
from scenes import CAMERA, CHAIR, Sensor, box, camera_pose, room
from sensor_msgs.msg import CameraInfo

from pvmap.geometry.poses import T_BODY_OPTICAL
from pvmap.recordings.image_messages import decode_colour, decode_depth
from pvmap.recordings.messages import decode_camera
from pvmap.ros import topics

needs("cv_bridge", "message_filters", "sensor_msgs_py", "tf2_ros")
from pvmap.ros.nodes.adapter import AdapterNode  # noqa: E402

SCENE, POSE = [*room(), box((1.0, 1.3), (-0.2, 0.2), (0, 1.4), CHAIR)], camera_pose(down=15)
RECTIFIED = replace(CAMERA, distortion=8 * (0.0,))
WIDE = replace(CAMERA, distortion=(0.3, -0.05, 0.001, 0.0, 0.0, 0.1, 0.0, 0.0))


@pytest.fixture(scope="module")
def truth():
    """A frame whose first three rows have no reading."""
    (frame,) = Sensor(noise=0).film(SCENE, [POSE])
    frame.depth[:3] = 0
    return frame


def floats(header, frame):
    """Returns depth that is unknown, too near and too far in its first rows (REP 117)."""
    metres = frame.depth.copy()
    metres[:3] = [[np.nan], [-np.inf], [np.inf]]
    return wire.image(header, metres, "32FC1")


def rational(header, camera):
    kind, fields = wire.info(header, camera)
    return kind, fields | {"distortion_model": "rational_polynomial"}


def adapted(preset, messages_at, *advertised, **arguments):
    """Sends the driver's messages until the adapter publishes, and returns its three."""
    file = yaml.safe_load((CHECKOUT / f"config/cameras/{preset}.yaml").read_text())
    with Bench(AdapterNode, **file["/**"]["ros__parameters"] | arguments) as bench:
        ours = topics.CAMERA_RGB, topics.CAMERA_DEPTH, topics.CAMERA_INFO
        heard, stamps_ns = [bench.listen(topic) for topic in ours], count(0, 33_000_000)
        for topic in advertised:
            bench.advertise(topic)

        def is_adapted():
            for topic, message in messages_at(next(stamps_ns)).items():
                bench.send_wire(topic, message)
            bench.until_delivered()
            return all(heard)

        bench.until(is_adapted)
    return [messages[0] for messages in heard]


@pytest.mark.parametrize("is_before_5_1", [False, True])
def test_a_zed_sends_four_channels_and_floats(truth, is_before_5_1):
    node = "/zed/zed_node"
    beside, name = ("rgb", "image_rect_color") if is_before_5_1 else ("rgb/color/rect", "image")

    def messages_at(stamp_ns):
        header = wire.header(stamp_ns, "zed_left_camera_frame_optical")
        return {
            f"{node}/{beside}/camera_info": rational(header, RECTIFIED),
            f"{node}/depth/camera_info": rational(header, RECTIFIED),
            f"{node}/{beside}/{name}": wire.colour(header, truth.rgb, "bgra8"),
            f"{node}/depth/depth_registered": floats(header, truth),
        }

    arguments = {"colour_topic": f"{node}/{beside}/{name}"} if is_before_5_1 else {}
    colour, depth, info = adapted("zed", messages_at, **arguments)
    assert np.array_equal(decode_colour(colour), truth.rgb)
    np.testing.assert_allclose(decode_depth(depth), truth.depth)
    assert decode_camera(info) == CAMERA


@pytest.mark.parametrize("lens", [WIDE, RECTIFIED], ids=["driver 2", "driver 3"])
def test_an_oak_d_sends_rectified_depth_whether_or_not_its_colour_is(truth, lens):
    """The calibration of depth comes after the first images, which must wait for it."""
    (photo,) = Sensor(lens, noise=0).film(SCENE, [POSE])

    depth_info = topics.Topic("/oak/stereo/camera_info", CameraInfo, topics.RELIABLE, "")

    def messages_at(stamp_ns):
        header, later = (
            wire.header(stamp_ns + ns, "oak_rgb_camera_optical_frame") for ns in (0, 5_000_000)
        )
        return {
            "/oak/rgb/image_raw": wire.colour(header, photo.rgb, "bgr8"),
            "/oak/rgb/camera_info": rational(header, lens),
            "/oak/stereo/image_raw": wire.depth(later, truth, "16UC1"),
        } | ({depth_info.name: rational(later, RECTIFIED)} if stamp_ns > 10**8 else {})

    colour, depth, info = adapted("oak_d", messages_at, depth_info)
    middle = np.s_[30:-30, 40:-40]  # the lens sees less than the pinhole
    assert np.abs(decode_colour(colour) - truth.rgb.astype(int))[middle].mean() < 5
    assert np.mean(np.abs(decode_depth(depth) - truth.depth) < 0.005) > 0.98
    assert decode_camera(info) == CAMERA


def test_gazebo_sends_one_calibration_and_a_frame_with_x_forward_from_time_zero(truth):
    sensor, mount = "robot/base_link/rgbd_camera", POSE @ np.linalg.inv(T_BODY_OPTICAL)

    def messages_at(stamp_ns):
        header = wire.header(stamp_ns, sensor)
        return {
            "/tf_static": wire.tf(0, ("base_link", sensor, mount)),
            "/rgbd_camera/camera_info": wire.info(header, CAMERA),
            "/rgbd_camera/depth_image": floats(header, truth),
            "/rgbd_camera/image": wire.colour(header, truth.rgb),
        }

    colour, depth, info = adapted("gazebo", messages_at, use_sim_time=True)
    assert colour.header.frame_id == f"{sensor}_pvmap_optical"
    assert np.array_equal(decode_colour(colour), truth.rgb)
    np.testing.assert_allclose(decode_depth(depth), truth.depth)
    assert decode_camera(info) == CAMERA
