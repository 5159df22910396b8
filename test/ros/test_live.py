"""`pvmap live` from end to end, with each node in a process of its own."""

import json
import signal
import subprocess

import numpy as np
import pytest
import rclpy
from rclpy.executors import SingleThreadedExecutor
from ros.bench import Bench
from scipy.spatial import KDTree
from support import PVMAP, in_process, labelled_voxels, pvmap, read_vertices, write_recording

from pvmap.geometry.trajectory import Trajectory, absolute_trajectory_error
from pvmap.io.stamped_lists import read_trajectory
from pvmap.mapping.store.session import sessions_of
from pvmap.mapping.stored_map import StoredMap
from pvmap.recordings.messages import decode_points
from pvmap.ros import messages, topics
from pvmap.ros.base.node import StageNode
from pvmap.ros.live.monitor import ReplayMonitor
from pvmap.ros.map_state import MapState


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


def labelled_surface(folder, stamp_ns):
    """Returns the map's points in the frame of the camera at this stamp, each with its label.

    Each run of SLAM chooses its own map frame. The label is a fourth, far-spread coordinate.
    """
    vertices = read_vertices(folder / "map.ply")
    pose = read_trajectory(folder / "trajectory.txt").at(stamp_ns)
    points = (np.column_stack([vertices[axis] for axis in "xyz"]) - pose[:3, 3]) @ pose[:3, :3]
    return np.column_stack([points, 1000.0 * vertices["label"]])


def share_near(points, others, within_m=0.05):
    return np.mean(KDTree(others).query(points, p=np.inf)[0] <= 1.001 * within_m)


@pytest.mark.parametrize("own_slam", [True, False], ids=["own SLAM", "given poses"])
def test_the_nodes_make_the_offline_map_and_serve_a_late_subscriber(
    room_folder, tmp_path, own_slam
):
    offline, live = tmp_path / "offline", tmp_path / "2024: live"
    given = ["--poses", room_folder / "groundtruth.txt", "--model", "fast"]
    options, rate = ([], "0.25") if own_slam else (given, "0.5")
    in_process("map", room_folder, *options, "--out", offline)
    command = [*PVMAP, "live", room_folder, *options, "--rate", rate, "--hold", "--out", live]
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
    stamps_ns = read_trajectory(live / "trajectory.txt").stamps_ns
    ours, theirs = (labelled_surface(f, stamps_ns[len(stamps_ns) // 2]) for f in (live, offline))
    assert share_near(ours, theirs) > 0.85  # precision
    assert share_near(theirs, ours) > 0.85  # completeness; a busy machine skips some keyframes
    assert published.header.frame_id == "map"
    fields = [field.name for field in published.fields]
    assert fields == ["x", "y", "z", "rgb", "label", "confidence", "object"]
    assert labelled_voxels(decode_points(published)) == saved
    report = json.loads((live / "report.json").read_text())
    stages = set(report["stage_ms"]) - {"propagate"}  # a busy machine may leave nothing to it
    assert stages == {"segment", "fuse"} | ({"track"} if own_slam else set())
    assert len(read_trajectory(live / "trajectory.txt")) == report["counts"]["tracked"] > 12
    with StoredMap(live) as stored:
        assert [each.recording for each in sessions_of(stored.file)] == [room_folder.name]


def test_the_trajectory_of_a_replay_ends_where_another_map_is_loaded():
    def send_pose(second):
        header = messages.header(second * 10**9, "odom")
        monitor._on_odom(messages.odometry(header, "optical", np.eye(4)))

    with Bench(lambda: StageNode("live")) as bench:
        monitor = ReplayMonitor(bench.node, ["player", "mapper"])
        send_pose(1)
        bench.send(topics.MAP_STATE, MapState(database="/other/map.db", load_id=7).message())
        bench.until(lambda: monitor.outcome().notes)
        send_pose(2)
    outcome = monitor.outcome()
    assert "/other/map.db" in outcome.notes[0]
    assert list(outcome.trajectories[0].stamps_ns) == [10**9]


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
    result = pvmap("live", room_folder, "--device", "cuda:99", cwd=tmp_path, succeeds=False)
    assert "The segmenter node has refused its input" in result.stderr
    assert "cuda:99" in result.stderr and "started again" not in result.stderr
    assert result.returncode == 1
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
    assert set(report["stage_ms"]) >= {"track", "segment", "fuse"}
    assert all(report["classes"][name] > 300 for name in ("table", "chair", "cabinet"))
