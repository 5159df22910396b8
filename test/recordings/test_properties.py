"""Seeded random input: what was written is read back, and damage gives at worst a refusal.

PVMAP_FUZZ=100 makes a hundred times as many trials.
"""

import os
from collections import Counter
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pytest
import wire
from recordings.bag_writer import ROS2, built, camera_messages, write_bag
from rosbags.serde import SerdeError
from scenes import Sensor, camera_pose, room
from scipy.spatial.transform import Rotation

from pvmap.common.text_files import read_yaml
from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.geometry.cloud import point_colours
from pvmap.geometry.poses import make_pose
from pvmap.geometry.trajectory import Trajectory
from pvmap.io.calibration import read_camera, write_camera
from pvmap.io.stamped_lists import read_image_list, read_trajectory, write_trajectory
from pvmap.recordings.image_messages import decode_colour, decode_depth
from pvmap.recordings.messages import decode_camera, decode_points
from pvmap.recordings.opening import open_recording
from pvmap.recordings.pose_files import file_pose_log
from pvmap.recordings.recording import LazyFrame
from pvmap.recordings.rvl import decode_rvl
from pvmap.recordings.stamps import make_monotonic
from pvmap.semantics.classes import NYU40, read_class_table
from pvmap.sensors.cloud_lens import find_lens
from pvmap.sensors.pairing import Stamped, paired
from pvmap.settings import InputSettings, Settings, SlamSettings

TRIALS = 30 * int(os.environ.get("PVMAP_FUZZ", 1))
CAMERA = Camera(32, 24, 26, 26, 15.5, 11.5)
FRAMES = Sensor(CAMERA).film(room(), [camera_pose(left=3 * i, down=20) for i in range(3)])
WORDS = [
    b"nan",
    b"-1",
    b"1e999",
    b"9" * 30,
    b"\n",
    b",",
    b"#",
    b'"',
    b"[",
    b"*a",
    b"\xff" * 4,
    bytes(4),
]


def trials():
    return (np.random.default_rng(seed) for seed in range(TRIALS))


def damaged(data, random):
    data = bytearray(data)
    for _ in range(random.integers(1, 4)):
        at, word = random.integers(len(data) + 1), WORDS[random.integers(len(WORDS))]
        match random.integers(5):
            case 0:
                del data[at : at + random.integers(1, 40) ** 2]
            case 1:
                data[at:at] = word
            case 2:
                data[at : at + len(word)] = word
            case _:
                data[at : at + 1] = random.bytes(1)
    return bytes(data)


def test_rvl_returns_any_image():
    for random in trials():
        shape = random.integers(1, 40, 2)
        raw = random.integers(0, 1 << random.integers(1, 17), shape) * (
            random.random(shape) < random.random()
        )
        assert np.array_equal(decode_rvl(wire.rvl(raw)), raw)


def test_a_clouds_lens_is_recovered_whatever_it_saw():
    for random in trials():
        camera = Camera(40, 30, *random.uniform([20, 20, 15, 10], [90, 90, 25, 20]).round(3))
        depth = random.uniform(0.3, 9, (30, 40)) * (random.random((30, 40)) < 0.5)
        cloud = built(*wire.cloud(wire.header(0), camera.back_project(depth)))
        assert find_lens(decode_points(cloud)).camera == camera


def test_poses_are_read_back_however_the_file_is_saved(tmp_path):
    file = tmp_path / "poses.txt"
    for random in trials():
        stamps = sorted(random.integers(10**18, 2 * 10**18, 5).tolist())
        poses = [
            make_pose(random.normal(size=3), Rotation.from_quat(random.normal(size=4)))
            for _ in stamps
        ]
        write_trajectory(file, Trajectory(stamps, poses))
        lines = random.permutation(file.read_text().splitlines()).tolist()
        if random.random() < 0.5:
            lines = [
                line[:10] + line.split()[0][11:].ljust(9, "0") + line[line.index(" ") :]
                for line in lines
            ]
        lines.insert(random.integers(5), random.choice(["", "# a note", " "]))
        lines.insert(0, random.choice(["", "timestamp tx ty tz qx qy qz qw"]))
        text = (
            str(random.choice(["\n", "\r\n"]))
            .join(lines)
            .replace(" ", random.choice([" ", ", ", ";", "\t"]))
        )
        file.write_bytes(text.encode(random.choice(["utf-8", "utf-8-sig"])))
        found = read_trajectory(file)
        assert found.stamps_ns == stamps
        np.testing.assert_allclose(found.poses, poses, atol=1e-5)


def test_streams_pair_as_a_search_of_all_would():
    for random in trials():
        colours, depths = (np.cumsum(random.integers(1, 60, 30)) * 10**6 for _ in range(2))
        pictures = [
            Stamped(int(at), each is colours, at) for each in (colours, depths) for at in each
        ]
        lag_ns = random.integers(-300, 300) * 10**6
        pictures.sort(
            key=lambda picture, lag_ns=lag_ns: picture.stamp_ns + lag_ns * picture.is_colour
        )
        nearest = depths[np.abs(colours[:, None] - depths).argmin(axis=1)]
        expected = [(c, c, d) for c, d in zip(colours, nearest, strict=True) if abs(c - d) <= 2e7]
        assert list(paired(pictures, 0.02, Counter())) == expected


def test_stamps_rise_and_each_frame_is_given_or_counted():
    for random in trials():
        steps_ms = random.choice([33, 33, 33, 0, -20, -5000, 9000], 40)
        lazy_frames, dropped = (
            [LazyFrame(int(at) * 10**6, 0, None) for at in np.cumsum(steps_ms)],
            Counter(),
        )
        stamps = [stamp for stamp, _ in make_monotonic(lazy_frames, dropped)]
        assert all(earlier < later for earlier, later in pairwise(stamps))
        assert len(stamps) >= (steps_ms == 33).sum() // 2
        assert len(stamps) + dropped.total() == len(lazy_frames)


def _yaml_camera(file):
    write_camera(file, CAMERA)
    return file.read_text()


TEXTS = {
    "camera.yaml": (_yaml_camera, read_camera),
    "camera.json": (
        '{"width": 32, "height": 24, "intrinsic_matrix": [26,0,0,0,26,0,16,12,1]}',
        read_camera,
    ),
    "opencv.yaml": (
        "%YAML:1.0\n---\nimage_width: 32\nimage_height: 24\nK: !!opencv-matrix\n  rows: 3\n"
        "  cols: 3\n  dt: d\n  data: [26., 0., 16., 0., 26., 12., 0., 0., 1.]\n",
        read_camera,
    ),
    "opencv.xml": (
        '<?xml version="1.0"?>\n<opencv_storage>\n<K type_id="opencv-matrix">\n'
        "<data>26. 0. 16. 0. 26. 12. 0. 0. 1.</data></K>\n</opencv_storage>\n",
        lambda file: read_camera(file, (32, 24)),
    ),
    "kalibr.yaml": ("cam0:\n  intrinsics: [26, 26, 16, 12]\n  resolution: [32, 24]\n", read_camera),
    "camera.ini": (
        "[image]\nwidth\n32\nheight\n24\n[a]\ncamera matrix\n26 0 16\n0 26 12\n0 0 1\n"
        "distortion\n0.1 0 0 0 0\n",
        read_camera,
    ),
    "euroc.csv": ("#time [ns],x,y,z,q_w,q_x,q_y,q_z,v\n15,1,2,3,1,0,0,0,7\n", read_trajectory),
    "open3d.log": (
        2 * "0 0 1\n1.0 0 0 5\n0 1 0 6\n0 0 1 7\n0 0 0 1\n",
        lambda file: file_pose_log(file, [1, 2]),
    ),
    "K.txt": ("26 0 16\n0 26 12\n0 0 1\n", lambda file: read_camera(file, (32, 24))),
    "rgb.txt": ("# list\n1.5 rgb/a.png\n2.5 rgb/b.png\n", read_image_list),
    "poses.txt": ("1.5 1 2 3 0 0 0 1\n2.5 1 2 3 0 1 0 0\n", read_trajectory),
    "traj.txt": (
        2 * "1.0 0 0 5 0 1 0 6 0 0 1 7 0 0 0 1\n",
        lambda file: file_pose_log(file, [1, 2]),
    ),
    "classes.csv": (NYU40.read_text()[:300], read_class_table),
    "settings.yaml": (
        "map: &a {voxel_size_m: 0.1}\nslam:\n  mount: [0, 0, 1, 0, 0, 0]\n",
        lambda f: read_yaml(f, Settings),
    ),
}


@pytest.mark.parametrize("name", TEXTS)
def test_a_damaged_text_file_is_read_or_refused(tmp_path, name):
    (text, read), file, refusals = TEXTS[name], tmp_path / name, 0
    text = text(file) if callable(text) else text
    file.write_text(text)
    read(file)  # or a reader that refuses everything would pass
    for random in trials():
        file.write_bytes(damaged(text.encode(), random))
        try:
            read(file)
        except InputError as error:
            refusals += name in str(error)
    assert refusals


def _cloud(message):
    point_colours(records := decode_points(message))
    find_lens(records).depth_of(records, 0)


HEADER = wire.header(1)
MESSAGES = {
    **{
        f: (wire.colour(HEADER, FRAMES[0].rgb[:2, :4], f), decode_colour)
        for f in ("bgr8", "nv21", "yuv422", "bayer_rggb8", "jpeg", "png")
    },
    **{
        f"depth {f}": (wire.depth(HEADER, FRAMES[0].shrunk(12, 12), f), decode_depth)
        for f in ("16UC1", "rvl", "tiff", "32FC1 png")
    },
    "cloud": (wire.depth(HEADER, FRAMES[0].shrunk(200, 200), "cloud"), _cloud),
    "info": (wire.info(HEADER, CAMERA), lambda message: decode_camera(message, rectified=False)),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", MESSAGES)
def test_a_damaged_message_is_decoded_or_refused(name):
    ((kind, fields), decode), decoded = MESSAGES[name], 0
    data = bytes(ROS2.serialize_cdr(built(kind, fields), kind))
    for random in trials():
        changed = bytearray(data)
        changed[random.integers(min(len(data), 160))] = random.choice(
            [0, 1, 255, random.integers(256)]
        )
        try:
            message = ROS2.deserialize_cdr(changed, kind)
        except SerdeError:
            continue
        with suppress(InputError):
            decode(message)
            decoded += 1
    assert decoded


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "container", ["mcap", "mcap storage", "mcap message", "mcap file", "sqlite3", "bag", "bag lz4"]
)
def test_a_damaged_bag_is_read_or_refused(tmp_path, container):
    poses = [
        ("/tf", f.stamp_ns, wire.tf(f.stamp_ns, ("map", wire.OPTICAL, camera_pose(left=i))))
        for i, f in enumerate(FRAMES)
    ]
    messages = sorted([*camera_messages(FRAMES, "png", "rvl"), *poses], key=lambda each: each[1])
    path = write_bag(tmp_path / "a", messages, container)
    file = next(path.glob("a*")) if path.is_dir() else path
    data, frames = file.read_bytes(), 0
    settings = InputSettings(mend_registration=False), SlamSettings(poses="tf")
    assert len(list(open_recording(file, *settings))) == len(FRAMES)
    for random in trials():
        file.write_bytes(
            damaged(data, random) if random.random() < 0.8 else data[: random.integers(len(data))]
        )
        with suppress(InputError):
            frames += len(list(open_recording(file, *settings)))
    assert frames or container != "mcap"
