"""The whole ring, each node in a process of its own."""

import json
import signal
import subprocess

import rclpy
from rclpy.executors import SingleThreadedExecutor
from support import (
    PVMAP,
    in_process,
    labelled_voxels,
    pvmap,
    read_vertices,
    same_labels_nearby,
    write_recording,
)

from pvmap.geometry.trajectory import Trajectory, absolute_trajectory_error
from pvmap.io.stamped_lists import read_trajectory
from pvmap.recordings.messages import decode_points
from pvmap.ros import topics


def first_message_on(topic):
    rclpy.init()
    node, heard = rclpy.create_node("late_subscriber"), rclpy.Future()
    executor = SingleThreadedExecutor()
    try:
        node.create_subscription(topic.type, f"/pvmap/{topic.name}", heard.set_result, topic.qos)
        rclpy.spin_until_future_complete(node, heard, executor, timeout_sec=60)
        return heard.result()
    finally:
        executor.shutdown()
        node.destroy_node()
        rclpy.shutdown()


def test_the_nodes_make_the_offline_map_and_serve_a_late_subscriber(room_folder, tmp_path):
    offline, live = tmp_path / "offline", tmp_path / "2024: live"
    poses = ["--poses", room_folder / "groundtruth.txt"]  # the frame then hangs on no first image
    in_process("map", room_folder, *poses, "--out", offline)
    command = [*PVMAP, "live", room_folder, *poses, "--rate", "0.5", "--hold", "--out", live]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        try:
            assert any("stays published" in line for line in run.stderr)
            published = first_message_on(topics.MAP)
            second = pvmap("live", room_folder, "--out", tmp_path / "other", succeeds=False)
            assert "already runs" in second.stderr
        finally:
            run.send_signal(signal.SIGINT)
        assert run.wait(timeout=120) == 0, run.stderr.read()

    saved = labelled_voxels(live / "map.ply")
    # A busy machine drops frames, so the maps are compared where both have a voxel nearby.
    assert same_labels_nearby(live / "map.ply", offline / "map.ply", within_m=0.05) > 0.85
    assert published.header.frame_id == "map"
    assert [f.name for f in published.fields] == ["x", "y", "z", "rgb", "label", "confidence"]
    assert labelled_voxels(decode_points(published)) == saved
    report = json.loads((live / "report.json").read_text())
    assert set(report["stage_ms"]) == {"segment", "fuse"}  # no node tracks, as poses are given
    assert len(read_trajectory(live / "trajectory.txt")) == report["counts"]["tracked"] > 12


def test_the_nodes_find_themselves_in_a_stored_map_and_add_to_it(room_views, tmp_path):
    out, rest = tmp_path / "out", write_recording(tmp_path / "b", room_views[9:])
    in_process(
        "map", write_recording(tmp_path / "a", room_views[:16]), "--out", out, "--model", "fast"
    )
    before = len(read_vertices(out / "map.ply"))
    pvmap("live", rest, "--out", out, "--resume", "--model", "fast", "--rate", "0.5")
    assert len(read_vertices(out / "map.ply")) > before
    truth = Trajectory(
        [view.frame.stamp_ns for view in room_views], [view.pose for view in room_views]
    )
    assert absolute_trajectory_error(read_trajectory(out / "trajectory.txt"), truth) < 0.05


def test_a_node_that_cannot_start_ends_the_run(room_folder, tmp_path):
    result = pvmap("live", room_folder, "--poses", "none.txt", cwd=tmp_path, succeeds=False)
    assert "none.txt" in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_real_recording_maps_at_normal_speed(real_data, tmp_path):
    recording = tmp_path / "ten seconds"
    recording.mkdir()
    for name in ("rgb", "depth", "camera.yaml"):
        (recording / name).symlink_to(real_data / "redkitchen" / name)
    for name in ("rgb.txt", "depth.txt"):
        lines = (real_data / "redkitchen" / name).read_text().splitlines(keepends=True)
        (recording / name).write_text("".join(lines[:100]))
    pvmap("live", recording, "--out", tmp_path, "--namespace", "robot1")
    report = json.loads((tmp_path / "report.json").read_text())
    assert set(report["stage_ms"]) == {"track", "segment", "fuse"}
    assert all(report["classes"][name] > 300 for name in ("table", "chair", "cabinet"))
