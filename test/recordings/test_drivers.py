"""Bags as particular drivers and recorders write them."""

from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
import wire
from recordings.bag_writer import COLOUR, DEPTH, INFO, ROS1, ROS2, camera_messages, write_bag
from rosbags.typesys import get_types_from_msg
from scenes import Sensor, camera_pose, room

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.recordings.bags.files import bag_files
from pvmap.recordings.opening import open_recording
from pvmap.recordings.topic_names import names_infrared, names_no_photo
from pvmap.sensors.pairing import UNSYNCHRONISED, Stamped, paired
from pvmap.settings import InputSettings

MS = 1_000_000
CAMERA = Camera(32, 24, 26, 26, 15.5, 11.5)
FRAMES = [
    replace(frame, depth=np.rint(frame.depth * 1000) / np.float32(1000), stamp_ns=(9 + i) * 67 * MS)
    for i, frame in enumerate(Sensor(CAMERA).film(room(), 3 * [camera_pose(down=20)]))
]
RGBD = """std_msgs/Header header
sensor_msgs/CameraInfo rgb_camera_info
sensor_msgs/CameraInfo depth_camera_info
sensor_msgs/Image rgb
sensor_msgs/Image depth
"""
PACKED = (
    "sensor_msgs/CompressedImage rgb_compressed\nsensor_msgs/CompressedImage depth_compressed\n"
)
REALSENSE = "realsense2_camera_msgs/msg/RGBD"
RTABMAP, OLD_RTABMAP = "rtabmap_msgs/msg/RGBDImage", "rtabmap_ros/msg/RGBDImage"
FFMPEG, FOXGLOVE = (
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket",
    "foxglove_msgs/msg/CompressedVideo",
)
for store in ROS1, ROS2:
    for kind, fields in {
        REALSENSE: RGBD,
        RTABMAP: f"{RGBD}{PACKED}uint8[] descriptors",
        OLD_RTABMAP: RGBD + PACKED,
        FFMPEG: "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\nuint64 pts",
        FOXGLOVE: "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format",
    }.items():
        store.register(get_types_from_msg(fields, kind))


def opened(tmp_path, messages, container="mcap", **settings):
    path = write_bag(tmp_path / "a", messages, container)
    return open_recording(path, InputSettings(mend_registration=False, **settings))


def assert_all_frames(recording):
    for ours, theirs in zip(recording, FRAMES, strict=True):
        assert (ours.stamp_ns, ours.camera) == (theirs.stamp_ns, theirs.camera)
        assert np.array_equal(ours.rgb, theirs.rgb)
        assert np.array_equal(ours.depth, theirs.depth)


def combined(kind, packing="", topic="/cam/rgbd"):
    """With depth labelled as RealSense's driver does, by the frame and lens before alignment."""
    blank = wire.header(0, "")
    empty = wire.image(blank, np.zeros((1, 0), "u1"), "")[1]
    for frame in FRAMES:
        header, other = wire.header(frame.stamp_ns), wire.header(frame.stamp_ns + 50 * MS, "depth")
        fields = {
            "header": wire.header(frame.stamp_ns, "camera_rgbd_optical_frame"),
            "rgb_camera_info": wire.info(header, CAMERA)[1],
            "depth_camera_info": wire.info(other, replace(CAMERA, fx=20))[1],
            "rgb": wire.colour(header, frame.rgb)[1],
            "depth": wire.depth(other, frame)[1],
            "rgb_compressed": wire.compressed(blank, "", b"")[1],
            "depth_compressed": wire.compressed(blank, "", b"")[1],
            "descriptors": np.ones(40, "u1"),
        }
        if packing:
            mm = np.rint(frame.depth * 1000).astype("u2")
            format, data = {
                "png": ("png", cv2.imencode(".png", mm)[1]),
                "floats": ("png", cv2.imencode(".png", frame.depth[..., None].view("u1"))[1]),
                "rvl": ("rvl", b"DEPTHRVL" + wire.rvl(mm)),
            }[packing]
            fields |= {"rgb": empty, "rgb_compressed": wire.colour(header, frame.rgb, "png")[1]}
            fields |= {"depth": empty, "depth_compressed": wire.compressed(blank, format, data)[1]}
        yield topic, frame.stamp_ns, (kind, fields)


@pytest.mark.parametrize(
    ("kind", "packing", "container"),
    [
        (REALSENSE, "", "mcap message"),
        (RTABMAP, "", "sqlite3"),
        (RTABMAP, "floats", "mcap"),
        (RTABMAP, "rvl", "bag"),
        (OLD_RTABMAP, "png", "bag"),
    ],
)
def test_an_rgbd_message_gives_its_frames(tmp_path, kind, packing, container):
    assert_all_frames(opened(tmp_path, combined(kind, packing), container))


@pytest.mark.parametrize("named", ["", "/rgbd_image"])
def test_an_rgbd_topic_beside_the_cameras_own_is_no_second_camera(tmp_path, named):
    messages = [*camera_messages(FRAMES), *combined(RTABMAP, topic="/rgbd_image")]
    assert_all_frames(recording := opened(tmp_path, messages, depth_topic=named))
    assert recording.source.describe()["colour"].startswith(named or COLOUR)


def test_two_rgbd_topics_are_two_cameras(tmp_path):
    messages = [*combined(REALSENSE, topic="/a/rgbd"), *combined(REALSENSE, topic="/b/rgbd")]
    with pytest.raises(InputError, match="2 cameras"):
        opened(tmp_path, messages)


PACKET = np.frombuffer(b"\0\0\0\1\x67 and so on", "u1")
STAMP = wire.header(1)


@pytest.mark.parametrize(
    ("message", "name"),
    [
        (wire.compressed(STAMP, "h264", PACKET), "H.264 video"),
        (wire.compressed(STAMP, "", PACKET), "H.264 or H.265 video"),
        (wire.compressed(STAMP, "zstd", b"packed"), "format 'zstd'"),
        ((FFMPEG, {"header": STAMP, "encoding": "hevc_nvenc"}), "H.265 video"),
        (
            (
                FOXGLOVE,
                {"timestamp": STAMP["stamp"], "frame_id": "", "data": PACKET, "format": "av1"},
            ),
            "AV1",
        ),
    ],
)
def test_video_is_refused_by_its_codec(tmp_path, message, name):
    rest = [each for each in camera_messages(FRAMES) if each[0] != COLOUR]
    with pytest.raises(InputError, match=name) as refusal:
        opened(tmp_path, [(f"{COLOUR}/video", 1, message), *rest])
    assert "damaged" not in str(refusal.value)


@pytest.mark.parametrize(("form", "encoding"), [("bgr8", "8UC3"), ("bgra8", "8UC4")])
def test_colour_of_no_stated_order_is_taken_as_opencvs_with_a_note(tmp_path, form, encoding):
    messages = list(camera_messages(FRAMES, form))
    for _, _, (_, fields) in messages[::3]:
        fields["encoding"] = encoding
    assert_all_frames(recording := opened(tmp_path, messages))
    assert encoding in recording.notes[0]


def test_plumb_bob_may_have_eight_coefficients(tmp_path):
    lens = replace(CAMERA, distortion=(0.1, -0.01, 0, 0, 0.001, 0.08, -0.01, 0.001))
    recording = opened(tmp_path, camera_messages([bent := replace(FRAMES[0], camera=lens)]))
    assert np.array_equal(next(iter(recording)).rgb, bent.rectified().rgb)


def test_a_sensor_may_have_depth_in_its_name(tmp_path):
    names = {COLOUR: "image_raw", DEPTH: "depth/image_raw", INFO: "camera_info"}
    messages = [(f"/r200_depth/{names[t]}", at, m) for t, at, m in camera_messages(FRAMES)]
    assert_all_frames(opened(tmp_path, messages))


@pytest.mark.parametrize(
    ("topic", "depth", "is_photo"),
    [
        ("/depth_front/color/image", "/depth_front/aligned/image", True),
        ("/semantic_bot/cam/image", "/semantic_bot/cam/depth_image", True),
        ("/r200_depth/image_raw", "/r200_depth/points", True),
        ("/r200_depth/depth/coloured", "/r200_depth/depth/image_raw", False),
        ("/r200_depth/labels", "/r200_depth/depth/image_raw", False),
        ("/cam/depth/image_color", "/cam/depth/image_raw/compressedDepth", False),
        ("/cam/depth/preview", "/cam/depth/points", False),
    ],
)
def test_only_what_follows_the_sensors_name_tells_a_photo(topic, depth, is_photo):
    assert names_no_photo(topic, [depth]) != is_photo


def test_only_what_follows_the_sensors_name_tells_infrared():
    assert not names_infrared("/thermal_rig/depth/image_raw")
    assert names_infrared("/cam/depth/confidence")


@pytest.mark.parametrize(
    ("period_ms", "lag_ms", "max_gap_s", "pairs"),
    [(67, 30, 0, 9), (67, -33, 0, 9), (167, 80, 0, 9), (67, 30, 0.02, 0), (1000, 400, 0, 0)],
)
def test_unsynchronised_streams_pair_by_their_rate(period_ms, lag_ms, max_gap_s, pairs):
    times_ms = range(100, 100 + 9 * period_ms, period_ms)
    pictures = [Stamped(ms * MS, True, ms) for ms in times_ms]
    pictures += [Stamped((ms + lag_ms) * MS, False, ms) for ms in times_ms]
    notes = []
    found = [pair for _, *pair in paired(sorted(pictures), max_gap_s, Counter(), notes=notes)]
    assert found == [[ms, ms] for ms in times_ms[:pairs]]
    assert notes == [UNSYNCHRONISED] * bool(pairs)


def test_colour_whose_own_depth_was_lost_takes_no_other():
    pictures = [Stamped(i * 33 * MS, True, i) for i in range(9)]
    pictures += [Stamped(i * 33 * MS, False, i) for i in (0, 3, 4, 8)]
    found = [pair for _, *pair in paired(sorted(pictures), 0, Counter())]
    assert found == [[i, i] for i in (0, 3, 4, 8)]


def test_split_files_may_start_with_their_counter(tmp_path):
    names = [f"{count}_run_2_2026_09_01-10_00_{count:02}.mcap" for count in (9, 10, 11)]
    for name in names:
        (tmp_path / name).touch()
    assert [file.name for file in bag_files(tmp_path)] == names
    (tmp_path / "9_run_2_2026_09_02-08_00_00.mcap").touch()
    with pytest.raises(InputError, match="several bags"):
        bag_files(tmp_path)
