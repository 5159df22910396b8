import json
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest
from support import in_process, write_recording

from pvmap.errors import InputError
from pvmap.io.calibration import read_camera, write_camera
from pvmap.io.images import write_image
from pvmap.recordings.folders.layouts import stamped_by_name
from pvmap.recordings.opening import open_recording
from pvmap.sensors.pairing import Stamped, paired
from pvmap.settings import InputSettings, SlamSettings
from pvmap.training.datasets import open_dataset

MS = 1_000_000


@pytest.fixture
def folder(room_views, tmp_path):
    return write_recording(tmp_path, room_views[:4])


def images(folder, kind):
    return sorted((folder / kind).iterdir())


def test_frames_come_back_as_they_were_written(folder, room_views):
    for frame, view in zip(open_recording(folder), room_views[:4], strict=True):
        assert (frame.stamp_ns, frame.camera) == (view.frame.stamp_ns, view.frame.camera)
        assert np.array_equal(frame.rgb, view.frame.rgb)
        np.testing.assert_allclose(frame.depth, view.frame.depth, atol=2e-4)


@pytest.mark.parametrize("lag_ms", [0, 200, -200])
def test_colour_takes_the_nearest_depth_unless_that_is_far_off(lag_ms):
    pictures = [Stamped(ms * MS, True, ms) for ms in (0, 33, 300)]
    pictures += [Stamped(ms * MS, False, ms) for ms in (-20, 12, 45, 454)]
    arrivals, dropped = sorted(pictures, key=lambda p: p.content + lag_ms * p.is_colour), Counter()
    assert [pair for _, *pair in paired(arrivals, 0.02, dropped)] == [[0, 12], [33, 45]]
    assert dropped.total() == 1


def test_bad_frames_are_skipped_and_counted(folder):
    cut = images(folder, "rgb")[0]
    cut.write_bytes(cut.read_bytes()[:3000])
    write_image(images(folder, "depth")[1], np.zeros((240, 320), np.uint16))
    lines = (folder / "rgb.txt").read_text().splitlines()
    (folder / "rgb.txt").write_text("\n".join([*lines, lines[3], "99 rgb/late.png"]))
    recording = open_recording(folder)
    assert len(list(recording)) == 2
    assert recording.dropped == {
        "missing, damaged or odd-sized image": 1,
        "no valid depth": 1,
        "repeated stamp": 1,
        "no depth image close in time": 1,
    }


def test_millimetres_are_not_taken_for_tum_units(room_views, tmp_path):
    folder = write_recording(tmp_path, room_views[:2], units_per_metre=1000)
    with pytest.raises(InputError, match="--depth-scale"):
        open_recording(folder)
    frame = next(iter(open_recording(folder, InputSettings(depth_scale=1000))))
    np.testing.assert_allclose(frame.depth, room_views[0].frame.depth, atol=1e-3)


def test_calibration_for_another_size_is_named(folder, room):
    write_camera(folder / "camera.yaml", room.camera.resized(640, 480))
    with pytest.raises(InputError, match="320x240, but the calibration is for 640x480"):
        open_recording(folder)


@pytest.mark.parametrize(
    ("depth", "cause"),
    [(np.ones((212, 256), np.uint16), "registered"), (np.ones((240, 320), np.uint8), "16-bit")],
)
def test_unusable_depth_is_named(folder, depth, cause):
    for path in images(folder, "depth"):
        write_image(path, depth)
    with pytest.raises(InputError, match=cause):
        open_recording(folder)


@pytest.mark.parametrize("name", ["camera.yaml", "rgb.txt", "depth.txt"])
def test_a_missing_file_is_named(folder, name):
    (folder / name).unlink()
    with pytest.raises(InputError, match=name):
        open_recording(folder)


def test_tums_own_folders_need_no_calibration_file(room_views, tmp_path):
    view = room_views[0]
    folder = write_recording(tmp_path / "rgbd_dataset_freiburg3_long_office", [view])
    (folder / "camera.yaml").unlink()
    write_image(*images(folder, "rgb"), cv2.resize(view.frame.rgb, (640, 480)))
    assert next(iter(open_recording(folder))).camera.fx == 535.4


LAYOUTS = {
    "7-Scenes": ("frame-{:06}.color.png", "frame-{:06}.depth.png", "camera-intrinsics.txt",
                 "frame-{:06}.pose.txt"),
    "ScanNet": ("color/{}.png", "depth/{}.png", "intrinsic/intrinsic_color.txt", "pose/{}.txt"),
    "Replica": ("results/frame{:06}.png", "results/depth{:06}.png", "../cam_params.json",
                "traj.txt"),
    "plain": ("rgb/v2 ({}).PNG", "depth/depth_{}.png", "intrinsic.json", "poses/{}.txt"),
}  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
def test_other_layouts_give_their_frames_and_poses_in_counting_order(room_views, tmp_path, layout):
    *names, camera_file, pose_file = LAYOUTS[layout]
    folder, views, camera = tmp_path / "scene", room_views[:3], room_views[0].frame.camera
    (folder / pose_file).parent.mkdir(parents=True)
    for number, view in zip((8, 9, 10), views, strict=True):
        raw = np.rint(view.frame.depth * (6553.5 if layout == "Replica" else 1000)).astype("u2")
        raw[0, 0] = 65535
        for name, pixels in zip(names, (view.frame.rgb, raw), strict=True):
            write_image(folder / name.format(number), pixels)
        with (folder / pose_file.format(number)).open("a") as file:
            np.savetxt(file, view.pose.reshape(-1, 16 if layout == "Replica" else 4))
    (folder / camera_file).parent.mkdir(exist_ok=True)
    (folder / camera_file).write_text(calibration_text(camera_file, camera))
    poses = folder / (pose_file if layout == "Replica" else (folder / pose_file).parent)
    frames = list(open_recording(folder, slam=SlamSettings(poses=str(poses))))
    assert [frame.stamp_ns // MS for frame in frames] == [266, 300, 333]
    for frame, view in zip(frames, views, strict=True):
        assert (frame.camera, frame.depth[0, 0]) == (camera, 0)
        assert np.array_equal(frame.rgb, view.frame.rgb)
        np.testing.assert_allclose(frame.depth[1:], view.frame.depth[1:], atol=6e-4)
        np.testing.assert_allclose(frame.given_pose, view.pose, atol=1e-9)


def calibration_text(name, camera):
    if name.endswith("cam_params.json"):
        lens = dict(zip(("fx", "fy", "cx", "cy"), camera.pinhole, strict=True))
        return json.dumps({"camera": {"w": camera.width, "h": camera.height, **lens}})
    if name.endswith(".json"):
        size = {"width": camera.width, "height": camera.height}
        return json.dumps(size | {"intrinsic_matrix": camera.matrix.T.ravel().tolist()})
    return "\n".join(" ".join(map(str, row)) for row in camera.matrix)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff# K\r\n260,0,159.5\r\n\r\n0,261,119.5\r\n0,0,1\r\n",
        "Camera matrix\n[[260.   0.  159.5]\n [  0. 261.  119.5]\n [0. 0. 1.]]",
        "2.6e+02\t0\t159.5\t0\n0\t261\t119.5\t0\n0\t0\t1\t0\n0\t0\t0\t1",
    ],
)
def test_a_matrix_reads_as_people_save_it_but_not_for_another_size(tmp_path, text):
    (file := tmp_path / "K.txt").write_text(text, encoding="utf-8")
    assert read_camera(file, (320, 240)).pinhole.tolist() == [260, 261, 159.5, 119.5]
    with pytest.raises(InputError, match="another image size"):
        read_camera(file, (640, 480))


def test_exported_keyframes_are_a_data_set_that_is_never_overwritten(
    room_folder, room_views, tmp_path
):
    command = ("export", room_folder, "--keyframes", "--out", tmp_path, "--end", 1.5)
    assert "model-labelled" in in_process(*command).stdout
    dataset = open_dataset(tmp_path)
    first, *others = dataset.split("train")
    assert others
    assert np.array_equal(dataset.frame(first).rgb, room_views[0].frame.rgb)
    np.testing.assert_allclose(dataset.frame(first).depth, room_views[0].frame.depth, atol=1e-3)
    assert np.mean(dataset.labels(first) == room_views[0].labels) > 0.8
    assert dataset.classes.names[5] == "chair"
    with pytest.raises(InputError, match="already holds"):
        in_process(*command, "--overwrite")


@pytest.mark.parametrize(
    "names",
    [
        ("1700000000_966000000", "1700000001_000000000"),
        ("1700000000966", "1700000001000"),
        ("cam0_1700000000.966", "cam0_1700000001.0"),
    ],
)
def test_times_in_names_are_read_in_their_unit(names):
    listing = stamped_by_name([Path(f"{name}.png") for name in names[::-1]], 30)
    assert [stamp // MS for stamp, _ in listing] == [1700000000966, 1700000001000]


def test_names_that_differ_in_several_numbers_are_refused():
    with pytest.raises(InputError, match="order is unclear"):
        stamped_by_name([Path("120000_966.png"), Path("120001_000.png")], 30)


def test_a_printed_camera_info_is_read_but_distortion_is_never_passed_over(tmp_path):
    text = "height: 48\nwidth: 64\nk: [50, 0, 32, 0, 50, 24, 0, 0, 1]\nd: [0.1, 0, 0, 0, 0]\n---\n"
    (file := tmp_path / "info.yaml").write_text(text)
    assert read_camera(file).distortion[0] == 0.1
    file.write_text(text.replace("\nd:", "\ndist_coeffs:"))
    with pytest.raises(InputError, match="dist_coeffs"):
        read_camera(file)
