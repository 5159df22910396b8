"""A folder holds the files of one map, and only a whole result replaces them."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from mapping.maps import mapped, seen_from
from scenes import Sensor, camera_pose, room
from support import (
    assert_same_surface,
    files_in,
    in_process,
    pvmap,
    read_vertices,
    report_in,
    write_recording,
)

from pvmap.errors import InputError
from pvmap.io.images import write_image
from pvmap.io.stamped_lists import read_trajectory
from pvmap.pipeline.chain import Pipeline
from pvmap.recordings.opening import open_recording
from pvmap.settings import InputSettings

QUICK = ("--model", "fast", "--voxel-size", 0.1)


def write_walk(folder, turns, pattern=1):
    path = [camera_pose(left=left, down=15) for left in turns]
    shots = (Sensor().shoot(room(pattern=pattern), pose, i) for i, pose in enumerate(path))
    views = [
        SimpleNamespace(frame=f, labels=ids, pose=p)
        for (f, ids), p in zip(shots, path, strict=True)
    ]
    return write_recording(folder, views)


@pytest.fixture(scope="module")
def made(room_views, tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    in_process(
        "map", write_recording(folder / "in", room_views[:8]), "--out", folder / "out", *QUICK
    )
    return folder / "out"


@pytest.fixture
def out(made, tmp_path):
    return shutil.copytree(made, tmp_path / "out")


@pytest.fixture
def mapping(room_folder, tmp_path):
    """Resumes with the true poses, and gives the report."""

    def run(*options, out=tmp_path / "out"):
        poses = ("--poses", room_folder / "groundtruth.txt")
        in_process("map", room_folder, "--out", out, "--resume", *poses, *QUICK, *options)
        return report_in(out)

    return run


def test_a_replaced_map_and_its_exports_come_back_in_one_step(room_folder, out):
    in_process("export", out, "--out", out, "--format", "nav2")
    before = files_in(out)
    result = in_process("map", room_folder, "--start", 3, "--out", out, "--overwrite", *QUICK)
    assert not (out / "grid.pgm").exists()
    assert f"pvmap restore {out}" in result.stdout
    in_process("restore", out)
    assert before.items() < files_in(out).items()


@pytest.mark.parametrize("cause", ["no valid depth", "damaged", "no depth image close in time"])
def test_a_run_that_loses_most_of_its_frames_fails_and_replaces_nothing(
    room_views, out, tmp_path, cause
):
    recording, before = write_recording(tmp_path / "in", room_views[:20]), files_in(out)
    for file in sorted((recording / "depth").iterdir())[1:]:
        write_image(file, np.zeros((240, 320), np.uint16))
        file.write_bytes(file.read_bytes() * (cause != "damaged"))
    if "close in time" in cause:
        lines = (recording / "depth.txt").read_text().splitlines()
        (recording / "depth.txt").write_text(lines[0])
    with pytest.raises(InputError, match=f"Most frames were lost.* 19: .*{cause}"):
        in_process("map", recording, "--out", out, "--overwrite", *QUICK)
    assert before.items() <= files_in(out).items()


def test_depth_that_only_comes_less_often_than_colour_is_no_loss(room_views, tmp_path):
    recording = write_recording(tmp_path / "in", room_views[:13])
    lines = (recording / "depth.txt").read_text().splitlines(keepends=True)
    (recording / "depth.txt").write_text("".join(lines[::3]))
    in_process("track", recording, "--out", tmp_path / "out")
    assert report_in(tmp_path / "out")["dropped"] == {"no depth image close in time": 8}


def test_an_interrupted_replacement_is_resumed_and_then_takes_the_old_maps_place(
    room_folder, out, mapping, tmp_path, monkeypatch
):
    def unplugged(self, frame, process=Pipeline.process):
        if self.meter.counts["frames"] == 12:
            raise InputError("unplugged")
        process(self, frame)

    before, poses = files_in(out), ("--poses", room_folder / "groundtruth.txt")
    with monkeypatch.context() as patch, pytest.raises(InputError, match="unplugged"):
        patch.setattr(Pipeline, "process", unplugged)
        in_process("map", room_folder, "--out", out, "--overwrite", *poses, *QUICK)
    with pytest.raises(InputError, match="must hold"):
        in_process("map", room_folder, "--out", out, "--overwrite", "--trunk", tmp_path / "typo")
    assert before.items() < files_in(out).items()
    assert len(read_vertices(out / "map.unfinished/map.ply")) > 500
    assert mapping()["dropped"]["already in the map"] > 8
    mapping(out=tmp_path / "whole")
    assert_same_surface(out, tmp_path / "whole")
    assert files_in(out / "map.backup") == before


def test_other_results_are_kept_out_of_a_maps_folder(made, room_dataset, out):
    recording, before = made.parent / "in", files_in(out)
    for command in (
        ["track", recording, "--map", out],
        ["track", recording],
        ["eval", room_dataset, "--split", "all"],
        ["export", made],
    ):
        with pytest.raises(InputError, match="holds a map"):
            in_process(*command, "--out", out, "--overwrite")
    assert files_in(out) == before


def test_an_export_never_lies_beside_another_maps(made, tmp_path):
    tilted, out = tmp_path / "tilted", tmp_path / "export"
    views = seen_from(room(), [camera_pose(down=40)])
    with mapped([(view, camera_pose(roll=60)) for view, _ in views], tilted / "map.db") as gridless:
        gridless.flush()
    in_process("export", made, "--out", out)
    in_process("export", made, "--out", out, "--format", "nav2", "--overwrite")
    assert (out / "mesh.ply").exists()
    in_process("export", tilted, "--out", out, "--overwrite")
    assert (out / "mesh.ply").exists() and not list(out.glob("*.pgm"))
    with pytest.raises(InputError, match="another map's export"):
        in_process("export", made, "--out", out, "--format", "nav2")
    in_process("export", made, "--out", out, "--format", "nav2", "--overwrite")
    assert (out / "grid.pgm").exists() and not list(out.glob("*.ply"))


def test_overlapping_stretches_are_fused_once(mapping, tmp_path):
    mapping("--end", 2)
    assert mapping("--start", 1)["dropped"] == {"already in the map": 6}
    mapping(out=tmp_path / "whole")
    assert_same_surface(tmp_path / "out", tmp_path / "whole")


def test_frames_that_a_stride_passed_over_are_mapped_later(mapping, tmp_path):
    mapping("--stride", 10)
    assert mapping()["dropped"] == {"already in the map": 3}
    assert mapping("--stride", 7)["counts"].get("keyframes", 0) == 0
    assert len(read_trajectory(tmp_path / "out/trajectory.txt")) == 24


def test_the_bookmark_of_a_released_map_still_counts(room_folder, mapping, tmp_path):
    with mapped(
        seen_from(room(), [camera_pose()]), tmp_path / "out/map.db", voxel_size_m=0.1
    ) as old:
        frames = list(open_recording(room_folder))
        old.file.put_metadata(f"bookmark {frames[0].fingerprint}", b"%d" % frames[10].stamp_ns)
        old.save()
    assert mapping("--start", 1)["dropped"] == {"already in the map": 6}


def test_a_camera_that_is_never_found_in_the_map_is_a_failure(made, tmp_path):
    elsewhere = write_walk(tmp_path / "in", range(0, 40, 2))
    result = pvmap("track", elsewhere, "--map", made, "--out", tmp_path / "out", succeeds=False)
    assert "never found in the map" in result.stderr
    assert not (tmp_path / "out").exists()


def test_the_report_lists_the_pieces_that_earlier_runs_left_apart(made, out, tmp_path):
    elsewhere = write_walk(tmp_path / "in", range(0, 40, 2))
    # The second run finds itself in the stored piece at once, and so its first frames have poses.
    for recording, frames in (elsewhere, 15), (elsewhere, 20), (made.parent / "in", 20):
        result = in_process("map", recording, "--out", out, "--resume", *QUICK)
        pieces = {piece["folder"]: piece["frames"] for piece in report_in(out)["pieces"]}
        assert pieces == {".": 8, "pieces/1": frames}
        assert "Kept apart in pieces/1" in result.stdout


@pytest.mark.parametrize(
    "part", [{"start_s": 1}, {"end_s": 2}, {"start_s": 0.9, "end_s": 3.1, "stride": 4}]
)
def test_progress_counts_only_the_frames_that_will_come(room_folder, part):
    recording = open_recording(room_folder, InputSettings(**part))
    assert len(recording) == len(list(recording)) < 24
