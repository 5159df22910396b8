"""The whole ring, each node in a process of its own."""

import json
import signal
import subprocess

import rclpy
from support import PVMAP, labelled_voxels, pvmap, same_labels_nearby

from pvmap.recordings.messages import decode_points
from pvmap.recordings.stamped_lists import read_trajectory
from pvmap.ros import topics


def first_message_on(topic):
    rclpy.init()
    node, heard = rclpy.create_node("late_subscriber"), rclpy.Future()
    try:
        node.create_subscription(topic.type, f"/pvmap/{topic.name}", heard.set_result, topic.qos)
        rclpy.spin_until_future_complete(node, heard, timeout_sec=60)
        return heard.result()
    finally:
        node.destroy_node()
        rclpy.shutdown()


def test_the_nodes_make_the_offline_map_and_serve_a_late_subscriber(room_folder, tmp_path):
    offline, live = tmp_path / "offline", tmp_path / "2024: live"
    pvmap("map", room_folder, "--out", offline)
    command = [*PVMAP, "live", room_folder, "--rate", "0.25", "--hold", "--out", live]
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
    assert set(report["stage_ms"]) == {"track", "segment", "fuse"}
    assert len(read_trajectory(live / "trajectory.txt")) == report["counts"]["tracked"] > 12


def test_a_node_that_cannot_start_ends_the_run(room_folder, tmp_path):
    result = pvmap("live", room_folder, "--poses", "none.txt", cwd=tmp_path, succeeds=False)
    assert "none.txt" in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_real_recording_maps_at_normal_speed(real_data, tmp_path):
    pvmap("live", real_data / "redkitchen", "--out", tmp_path)
    classes = json.loads((tmp_path / "report.json").read_text())["classes"]
    assert all(classes[name] > 1000 for name in ("table", "chair", "cabinet"))
