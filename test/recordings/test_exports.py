"""Folders and poses, as other tools export them."""

import struct
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scenes import Sensor, camera_pose, room
from scipy.spatial.transform import Rotation

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.io.calibration import write_camera
from pvmap.io.images import write_image
from pvmap.recordings.opening import open_recording
from pvmap.settings import InputSettings, SlamSettings

CAMERA = Camera(32, 24, 26, 26, 15.5, 11.5)
POSES = [camera_pose(left=2 * i, down=20) for i in range(4)]
FRAMES = Sensor(CAMERA).film(room(), POSES)
START_S = 1_700_000_000


def opened(folder, poses="slam", **settings):
    input = InputSettings(mend_registration=False, **settings)
    return open_recording(folder, input, SlamSettings(poses=poses))


def write_folder(folder, suffix=".npy", convert=lambda depth: depth):
    for kind in "rgb", "depth":
        (folder / kind).mkdir()
    for i, frame in enumerate(FRAMES):
        write_image(folder / f"rgb/{START_S}.{i}.png", frame.rgb)
        save = np.save if suffix == ".npy" else cv2.imwrite
        save(str(folder / f"depth/{START_S}.{i}{suffix}"), convert(frame.depth))
    write_camera(folder / "camera.yaml", CAMERA)
    return folder


def assert_depths(recording):
    found = [frame.depth for frame in recording]
    np.testing.assert_allclose(found, [frame.depth for frame in FRAMES], atol=0.003)


@pytest.mark.parametrize(
    ("suffix", "convert"),
    [
        (".npy", lambda depth: np.where(depth > 0, depth, np.nan).astype("f8")[..., None]),
        (".npy", lambda depth: np.asfortranarray(depth, "f2")),
        (".npy", lambda depth: np.where(depth > 0, depth * 1000, -1).astype("i4")),
        (".tiff", lambda depth: depth),
        (".pfm", lambda depth: depth),
    ],
)
def test_float_files_are_in_metres_and_integers_in_millimetres(tmp_path, suffix, convert):
    assert_depths(opened(write_folder(tmp_path, suffix, convert)))


def test_floats_in_millimetres_need_their_scale(tmp_path):
    with pytest.raises(InputError, match="--depth-scale"):
        opened(write_folder(tmp_path, convert=lambda depth: depth * 1000))
    assert_depths(opened(tmp_path, depth_scale=1000))


def test_previews_beside_the_arrays_are_passed_over(tmp_path):
    for file in list(write_folder(tmp_path).glob("depth/*")):
        write_image(file.with_suffix(".png"), FRAMES[0].rgb)
    assert_depths(opened(tmp_path))


@pytest.mark.parametrize(("suffix", "cause"), [(".npy", "damaged"), (".exr", "OpenEXR")])
def test_depth_that_cannot_be_read_is_named(tmp_path, suffix, cause):
    for file in list(write_folder(tmp_path).glob("depth/*")):
        file.rename(file.with_suffix(suffix)).write_bytes(b"\x93NUMPY\1\0")
    with pytest.raises(InputError, match=cause):
        opened(tmp_path)


def pose_table(header, row):
    lines = [header]
    for i, pose in enumerate(POSES):
        numbers = [*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()]
        values = dict(zip(("x", "y", "z", "qx", "qy", "qz", "qw"), numbers, strict=True))
        lines.append(row.format(i=i, s=f"{START_S}.{i}", ms=f"{START_S}{i}00", **values))
    return "\n".join(lines)


RTABMAP = "{s} {x} {y} {z} {qx} {qy} {qz} {qw} {i}"
EUROC = "{ms}000000,{x},{y},{z},{qw},{qx},{qy},{qz}" + 9 * ",0.5"
EUROC_HEADER = "#timestamp, " + ", ".join(
    f"{name}_{axis} [m s^-1]"
    for name in ("p_RS_R", "q_RS", "v_RS_R", "b_w_RS_S", "b_a_RS_S")
    for axis in ("wxyz" if name == "q_RS" else "xyz")
)
OPEN3D = "".join(
    f"{i} {i} {i + 1}\n" + "".join(" ".join(map(str, row)) + "\n" for row in pose)
    for i, pose in enumerate(POSES)
)
POSE_FILES = {
    "RTAB-Map": pose_table("#timestamp x y z qx qy qz qw id", RTABMAP),
    "RTAB-Map, with no header": pose_table("", RTABMAP),
    "EuRoC": pose_table(EUROC_HEADER, EUROC),
    "quaternion first, and as wide as a matrix": pose_table(
        "time (ms);qx;qy;qz;qw;x;y;z;vx;vy;vz;id", "{ms};{qx};{qy};{qz};{qw};{x};{y};{z};1;1;1;1"
    ),
    "quoted": pose_table(
        '"#time"," x"," y"," z"," qw"," qx"," qy"," qz"',
        '"{s}"," {x}"," {y}"," {z}"," {qw}"," {qx}"," {qy}"," {qz}"',
    ),
    "Open3D": OPEN3D,
}


@pytest.mark.parametrize("name", POSE_FILES)
def test_other_tools_poses_are_read(tmp_path, name):
    (write_folder(tmp_path) / "poses.txt").write_text(POSE_FILES[name])
    found = [frame.given_pose for frame in opened(tmp_path, "poses.txt")]
    np.testing.assert_allclose(found, POSES, atol=1e-9)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (pose_table("", EUROC), "header that names"),
        (POSE_FILES["RTAB-Map"].replace(".", ","), "decimal points"),
        (OPEN3D.rsplit("\n", 2)[0], "Open3D"),
    ],
    ids=["no header", "decimal commas", "cut short"],
)
def test_poses_in_unknown_columns_are_refused(tmp_path, text, cause):
    (write_folder(tmp_path) / "poses.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        opened(tmp_path, "poses.txt")


@pytest.fixture
def phone(tmp_path):
    """Stray Scanner's export, in which each picture's grey level tells its number."""
    camera = CAMERA.subsampled(240, 180)
    video = cv2.VideoWriter(
        str(tmp_path / "rgb.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 60, (240, 180)
    )
    for kind in "depth", "confidence":
        (tmp_path / kind).mkdir()
    for i, frame in enumerate(FRAMES):
        video.write(np.full((180, 240, 3), 50 * (i + 1), "u1"))
        confidence = np.resize(np.arange(3, dtype="u1").repeat(32), (24, 32))
        write_image(tmp_path / f"confidence/{i:06}.png", confidence)
        write_image(tmp_path / f"depth/{i:06}.png", np.rint(frame.depth * 1000).astype("u2"))
    video.release()
    # As in the app's files, the edit list starts after the first picture.
    data = bytearray((tmp_path / "rgb.mp4").read_bytes())
    at = data.index(b"stts") + 16
    struct.pack_into("4s", data, data.index(b"elst") + 16, data[at : at + 4])
    (tmp_path / "rgb.mp4").write_bytes(data)
    np.savetxt(tmp_path / "camera_matrix.csv", camera.matrix, delimiter=", ")
    header = "timestamp, frame, x, y, z, qx, qy, qz, qw, fx, fy, cx, cy"
    row = "5000.{i}, {i:06}, {x}, {y}, {z}, {qx}, {qy}, {qz}, {qw}, 195.0, 195.0, 116.2, 86.2, , "
    table = pose_table(f"{header}, distortion_center_x, distortion_center_y", row)
    (tmp_path / "odometry.csv").write_text(table)
    return tmp_path


def test_a_phones_export_gives_each_picture_with_its_depth_and_pose(phone):
    frames = list(opened(phone, "odometry.csv"))
    assert [round(frame.rgb.mean() / 50) for frame in frames] == [1, 2, 3, 4]
    assert [frame.stamp_ns for frame in frames] == [(50_000 + i) * 10**8 for i in range(4)]
    np.testing.assert_allclose([frame.given_pose for frame in frames], POSES, atol=1e-9)
    assert replace(frames[3].depth_camera, cx=15.5, cy=11.5) == CAMERA
    assert not frames[3].depth[::3].any()
    np.testing.assert_allclose(frames[3].depth[1::3], FRAMES[3].depth[1::3], atol=0.001)


def test_a_phones_video_stays_in_step_over_skipped_and_missing_frames(phone):
    (phone / "depth/000001.png").unlink()
    assert [round(frame.rgb.mean() / 50) for frame in opened(phone, stride=2)] == [1, 4]


def test_a_video_that_was_cut_short_is_named(phone):
    (phone / "rgb.mp4").write_bytes((phone / "rgb.mp4").read_bytes()[:200])
    with pytest.raises(InputError, match=r"rgb\.mp4.*cut short"):
        opened(phone)
