import numpy as np
import pytest
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Image

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame
from pvmap.keyframes.selector import MAX_POINTS, KeyframeSelector
from pvmap.recordings.image_messages import decode_colour, decode_depth, decode_frame
from pvmap.recordings.messages import decode_points, decode_pose
from pvmap.ros import keyframe_extras, labelled_points, messages
from pvmap.ros.base.join import MAX_WAITING, StampJoin
from pvmap.semantics.classes import ClassTable
from pvmap.semantics.labelled_frame import LabelledFrame

HEADER = messages.header(1305031229_528748123, "optical")


def sent(message):
    return deserialize_message(serialize_message(message), type(message))


def test_a_frame_and_its_pose_arrive_unchanged(room_views):
    frame, pose = room_views[0].frame, room_views[0].pose
    rgb, info = messages.image(HEADER, frame.rgb), messages.camera_info(HEADER, frame.camera)
    info.d, info.k[0] = [0.2, 0.0, 0.0, 0.0, 0.0], 999  # a driver's, for its raw image
    depth = decode_depth(sent(messages.depth_image(HEADER, frame.depth)))
    received = decode_frame(sent(rgb), depth, sent(info))
    assert (received.stamp_ns, received.camera) == (1305031229_528748123, frame.camera)
    assert np.array_equal(received.rgb, frame.rgb)
    assert np.array_equal(received.depth, frame.depth)
    np.testing.assert_allclose(decode_pose(sent(messages.pose(pose))), pose, atol=1e-12)


def test_padded_big_endian_millimetres_and_bgr_are_understood():
    size = {"height": 2, "width": 1}
    depth = Image(**size, encoding="16UC1", is_bigendian=1, step=3, data=[3, 232, 9, 7, 208, 9])
    assert decode_depth(depth).tolist() == [[1], [2]]
    bgr = Image(**size, encoding="bgr8", step=4, data=[1, 2, 3, 9, 4, 5, 6, 9])
    assert decode_colour(bgr).tolist() == [[[3, 2, 1]], [[6, 5, 4]]]
    with pytest.raises(InputError, match="less data"):
        decode_colour(Image(**size, encoding="rgb8", step=3, data=[1, 2, 3]))


@pytest.mark.parametrize("count", [0, 5])
def test_clouds_are_laid_out_as_rviz_needs(count):
    colours = np.tile(np.array([0x11, 0x22, 0x33], np.uint8), (count, 1))
    cloud = sent(messages.cloud(HEADER, np.ones((count, 3)), colours))
    assert [(f.name, f.offset, f.datatype) for f in cloud.fields] == [
        (name, 4 * index, 7) for index, name in enumerate(["x", "y", "z", "rgb"])
    ]
    assert (cloud.point_step, len(cloud.data)) == (16, 16 * cloud.width * cloud.height)
    assert decode_points(cloud)["rgb"].view("u4").ravel().tolist() == [0x112233] * count


@pytest.mark.parametrize("size", [(640, 480), (960, 540), (1280, 720), (1920, 1080)])
def test_keyframe_messages_stay_under_2_mb(size):
    noise = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
    depth = np.ones(size[::-1], np.float32)
    keyframe = KeyframeSelector().select(
        Frame(0, noise, depth, Camera(*size, 500, 500, 9, 9)), np.eye(4)
    )
    for message in (
        messages.image(HEADER, keyframe.rgb),
        messages.organised_cloud(HEADER, keyframe),
        keyframe_extras.encode_rgb(HEADER, keyframe.rgb),
    ):
        assert len(serialize_message(message)) < 2e6


@pytest.mark.parametrize("count", [2, 40, 150])
def test_labelled_points_stay_under_2_mb_and_keep_their_likely_classes(count):
    rng = np.random.default_rng(0)
    entries = [{"id": 2 + i, "name": str(i), "colour": "#000000"} for i in range(count)]
    classes = ClassTable(classes=entries)
    probabilities = rng.dirichlet([1 / count] * count, (128, 128)).astype("f4")
    depth, colours = (
        rng.random((240, 320), "f4").round(1),
        rng.integers(0, 255, (240, 320, 3), "u1"),
    )
    frame = Frame(0, colours, depth, Camera(320, 240, 260, 260, 160, 120))
    assert depth.size == MAX_POINTS
    message = labelled_points.encode(HEADER, LabelledFrame(frame, probabilities), classes)
    assert len(serialize_message(message)) < 2e6
    received = labelled_points.decode(sent(message), frame.camera, classes)
    assert np.array_equal(received.frame.points, frame.points)
    assert np.array_equal(received.frame.rgb, colours)
    likely = probabilities > 0.2
    np.testing.assert_allclose(received.probabilities[likely], probabilities[likely], atol=0.002)
    np.testing.assert_allclose(received.probabilities.sum(axis=-1), 1, atol=0.01)


def test_only_messages_with_one_stamp_are_joined_even_when_time_steps_back():
    join = StampJoin(2)
    arrivals = [(0, 5, "a"), (0, 6, "b"), (1, 6, "B"), (1, 5, "late"), (1, 1, "C"), (0, 1, "c")]
    assert [joined for arrival in arrivals if (joined := join.add(*arrival))] == [
        ["b", "B"],
        ["c", "C"],
    ]


def test_a_silent_topic_does_not_make_the_others_pile_up():
    join = StampJoin(2)
    for stamp in range(MAX_WAITING + 1):
        join.add(0, stamp, "image")
    assert join.add(1, 0, "pose") is None
    assert join.add(1, 1, "pose") == ["image", "pose"]


def test_late_poses_of_frames_that_were_never_read_do_not_crowd_out_newer_frames():
    join, late = StampJoin(2), MAX_WAITING - 5
    for stamp in range(100, 100 + late + 1):
        join.add(0, stamp, "image")
        joined = join.add(1, stamp - late, "pose")
    assert joined == ["image", "pose"]
