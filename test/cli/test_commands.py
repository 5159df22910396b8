import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from scenes import Sensor, camera_pose
from scenes import room as box_room
from support import assert_same_cloud, in_process, pvmap, read_vertices, report_in, write_recording

from pvmap.cli.demo import show_route
from pvmap.errors import InputError
from pvmap.export.plan import ROUTE
from pvmap.geometry.poses import motion_between
from pvmap.geometry.trajectory import Trajectory, absolute_trajectory_error
from pvmap.io.stamped_lists import read_trajectory
from pvmap.mapping.store.folder_layout import FILES
from pvmap.settings import Settings
from pvmap.simulation.demo_room import demo_recording


def test_the_demo_finds_the_furniture_and_says_that_it_is_synthetic(tmp_path):
    result = pvmap("demo", cwd=tmp_path)
    out = tmp_path / "pvmap_demo"
    assert "synthetic" in result.stdout
    assert all(f"pvmap_demo/{name}" in result.stdout and (out / name).exists() for name in FILES)
    report = report_in(out)
    furniture = ("wall", "floor", "bed", "sofa", "table", "chair", "window", "picture", "pillow")
    assert all(report["classes"][name] > 200 for name in furniture)
    assert set(report["stage_ms"]) == {"track", "segment", "propagate", "fuse"}
    truth = demo_recording().trajectory
    assert absolute_trajectory_error(read_trajectory(out / "trajectory.txt"), truth) < 0.03
    vertices = read_vertices(out / "map.ply")
    assert np.percentile(np.abs(vertices["z"][vertices["label"] == 2]), 90) < 0.05
    assert 3 < float(re.search(r"drives (.*) m to the", result.stdout)[1]) < 4.5
    assert (np.asarray(Image.open(out / "preview.png")) == ROUTE).all(axis=2).sum() > 1200
    with pytest.raises(InputError, match="no such object"):
        show_route(out, "bathtub", Settings())


@pytest.mark.parametrize(
    ("command", "name", "error_m", "expected"),
    [
        ("map", "redkitchen", 0.04, {"table", "chair", "cabinet"}),
        ("track", "tum_fr1_rpy", 0.024, set()),
    ],
)
def test_real_recordings_are_tracked_and_labelled(
    real_data, tmp_path, command, name, error_m, expected
):
    in_process(command, real_data / name, "--out", tmp_path)
    trajectory = read_trajectory(tmp_path / "trajectory.txt")
    truth = read_trajectory(real_data / name / "groundtruth.txt")
    assert absolute_trajectory_error(trajectory, truth) < error_m
    report = report_in(tmp_path)
    assert len(trajectory) > 0.99 * report["counts"]["frames"]
    assert expected <= set(list(report.get("classes", ()))[:10])


def test_given_poses_put_the_map_in_their_frame(room_folder, tmp_path):
    (tmp_path / "settings.yaml").write_text(
        "keyframes: {min_turn_deg: 40, min_distance_m: 9, min_new_view: 1, min_change: 1}"
    )
    in_process(
        *("map", room_folder, "--out", tmp_path, "--poses", room_folder / "groundtruth.txt"),
        *("--voxel-size", 0.1, "--config", tmp_path / "settings.yaml"),
    )
    vertices = read_vertices(tmp_path / "map.ply")
    assert np.percentile(np.abs(vertices["z"][vertices["label"] == 2]), 90) == pytest.approx(0.05)
    assert report_in(tmp_path)["counts"]["keyframes"] <= 3


def test_a_piece_that_never_joins_is_saved_apart_and_reported(tmp_path):
    path = [camera_pose(left=left, down=15) for left in (*range(0, 48, 8), *range(200, 214, 2))]
    shots = (Sensor().shoot(box_room(), pose, index) for index, pose in enumerate(path))
    views = [
        SimpleNamespace(frame=f, labels=ids, pose=p)
        for (f, ids), p in zip(shots, path, strict=True)
    ]
    result = in_process(
        "map", write_recording(tmp_path / "in", views), "--out", tmp_path, "--model", "fast"
    )
    assert "Kept apart in pieces/1: 2 frames" in result.stdout
    assert [piece["frames"] for piece in report_in(tmp_path)["pieces"]] == [6, 2]
    assert len(read_trajectory(tmp_path / "trajectory.txt")) == 6
    assert len(read_vertices(tmp_path / "pieces/1/map.ply")) > 1000


def test_with_given_poses_a_stopped_and_resumed_run_equals_an_uninterrupted_one(
    room_views, room_folder, tmp_path
):
    (config := tmp_path / "settings.yaml").write_text("segmenter: {model: fast, label_all: true}")

    def mapped(out, *recordings):
        options = "--resume", "--config", config, "--poses", room_folder / "groundtruth.txt"
        for recording in recordings:
            in_process("map", recording, "--out", out, *options)
        return (out / "trajectory.txt").read_bytes()

    start, rest = (
        write_recording(tmp_path / name, part)
        for name, part in {"a": room_views[:11], "b": room_views[11:]}.items()
    )
    whole = mapped(tmp_path / "whole", room_folder)
    assert mapped(tmp_path / "in two parts", start, rest) == whole
    assert_same_cloud(tmp_path / "in two parts", tmp_path / "whole")
    mapped(tmp_path / "stopped", start)
    (tmp_path / "wrong.txt").write_text("500 0 0 0 0 0 0 1")
    with pytest.raises(InputError, match="do not cover"):
        in_process(
            "map",
            room_folder,
            "--out",
            tmp_path / "stopped",
            "--resume",
            "--model",
            "fast",
            "--poses",
            tmp_path / "wrong.txt",
        )
    assert mapped(tmp_path / "stopped", room_folder) == whole
    assert_same_cloud(tmp_path / "stopped", tmp_path / "whole")


def test_a_later_run_finds_itself_in_the_map_and_adds_to_it(room_views, tmp_path):
    first, later = (
        write_recording(tmp_path / "a", room_views[:14]),
        write_recording(tmp_path / "b", room_views[9:]),
    )
    out = tmp_path / "out"
    in_process("map", first, "--out", out, "--model", "fast")
    before, voxels, known = (
        (out / "map.db").read_bytes(),
        report_in(out)["counts"]["voxels"],
        read_trajectory(out / "trajectory.txt"),
    )
    in_process("track", later, "--map", out, "--out", tmp_path / "found")
    assert (out / "map.db").read_bytes() == before
    found = read_trajectory(tmp_path / "found/trajectory.txt")
    assert motion_between(found.poses[0], known.poses[9])[0] < 0.02

    in_process("map", later, "--out", out, "--model", "fast", "--resume")
    assert report_in(out)["counts"]["voxels"] > 1.2 * voxels
    truth = Trajectory(
        [view.frame.stamp_ns for view in room_views], [view.pose for view in room_views]
    )
    assert len(whole := read_trajectory(out / "trajectory.txt")) == 24
    assert absolute_trajectory_error(whole, truth) < 0.02


def test_track_writes_a_trajectory_and_keeps_it_unless_told(room_folder, tmp_path):
    in_process("track", room_folder, "--out", tmp_path)
    assert len(read_trajectory(tmp_path / "trajectory.txt")) == 24
    (tmp_path / "trajectory.txt").write_text("mine")
    for command in ("track", "map"):
        refused = pvmap(command, room_folder, "--out", tmp_path, succeeds=False)
        assert "--overwrite" in refused.stderr
    assert (tmp_path / "trajectory.txt").read_text() == "mine"
    in_process("track", room_folder, "--out", tmp_path, "--overwrite")
    assert len(read_trajectory(tmp_path / "trajectory.txt")) == 24


@pytest.mark.parametrize(
    ("file", "options", "cause"),
    [
        ("500 0 0 0 0 0 0 1", ["--poses", "file"], "do not cover the time"),
        ("map: {max_range_m: 0.2}", ["--config", "file"], "map is empty"),
        ("map: {voxel_size: 0.1}", ["--config", "file"], "nearest is 'voxel_size_m'"),
        ("map: {max_range_m: 3}\nmap: {}", ["--config", "file"], "'map' is given twice"),
        ("", ["--wheel-odometry", "file"], "needs the camera's mount"),
        ("", ["--mount", "0 0 0.3 0 15 0"], "radians"),
        ("not a model", ["--model", "file"], "file is damaged"),
        ("", ["--voxel-size", "0"], "voxel_size_m"),
        ("", ["--out", "file/inside"], "Cannot write"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(
    room_folder, tmp_path, monkeypatch, file, options, cause
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text(file)
    with pytest.raises(InputError, match=cause):
        in_process("map", room_folder, "--out", "out", "--model", "fast", *options)
    assert not (tmp_path / "out").exists()


def test_segment_needs_no_labels_and_writes_ids_at_the_colour_size(
    room_dataset, room_views, tmp_path
):
    dataset = shutil.copytree(
        room_dataset, tmp_path / "in", ignore=shutil.ignore_patterns("labels")
    )
    (dataset / "test.txt").write_text("0\n")
    in_process("segment", dataset, "--out", tmp_path / "out")
    assert np.mean(np.array(Image.open(tmp_path / "out/0.png")) == room_views[0].labels) > 0.8


@pytest.mark.parametrize(("label_all", "allowed_loss"), [(True, 0), (False, 2)])
def test_fused_labels_beat_single_frames_in_the_room(
    room_folder, tmp_path, label_all, allowed_loss
):
    settings = f"keyframes: {{min_turn_deg: 5}}\nsegmenter: {{label_all: {label_all}}}"
    (tmp_path / "settings.yaml").write_text(settings)
    in_process("eval", room_folder, "--config", tmp_path / "settings.yaml", "--out", tmp_path)
    alone, fused = (report["classes"]["40"] for report in report_in(tmp_path).values())
    assert fused["pixel_accuracy"] > alone["pixel_accuracy"]
    assert fused["mean_iou"] > alone["mean_iou"] - allowed_loss


def test_help_imports_nothing_heavy():
    check = "import sys, pvmap.cli; print({'torch', 'cv2', 'numba', 'rclpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"
