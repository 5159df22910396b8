"""No fault stops the nodes for good, and each kind of fault is told apart."""

import json
import signal
import subprocess
import sys
import time
from dataclasses import replace

import psutil
import pytest
from nav_msgs.msg import Odometry
from ros.bench import Bench
from support import PVMAP, files_in, in_process, pvmap, report_in, write_recording

from pvmap.geometry.trajectory import Trajectory, absolute_trajectory_error
from pvmap.io.stamped_lists import read_trajectory
from pvmap.mapping.stored_map import StoredMap
from pvmap.ros import messages, topics
from pvmap.ros.live import processes
from pvmap.ros.nodes.keyframe_selector import KeyframeSelectorNode
from pvmap.ros.nodes.mapper import MapperNode
from pvmap.ros.nodes.segmenter import SegmenterNode
from pvmap.ros.supervision import Supervisor

QUICK = {"model": "fast", "voxel_size_m": 0.1}
OPTIONS = ("--model", "fast", "--voxel-size", "0.1")


def park_until(bench, view, condition):
    """The camera shows one view, again and again."""
    deadline_s = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline_s
        frame = replace(view.frame, stamp_ns=time.time_ns())
        odom = Odometry(header=messages.header(frame.stamp_ns, "odom"))
        odom.pose.pose = messages.pose(view.pose)
        bench.send_frame(frame)
        bench.send(topics.ODOM, odom)
        bench.until(lambda frame=frame: time.time_ns() > frame.stamp_ns + 1e8)


def test_a_parked_robot_is_mapped_by_a_late_mapper_and_after_a_reset(room_views, tmp_path):
    with Bench(KeyframeSelectorNode, SegmenterNode, out=tmp_path, **QUICK) as bench:
        park_until(bench, room_views[0], lambda: bench.others[0].meter.counts["keyframes"])
        bench.others.append(mapper := MapperNode())
        bench.executor.add_node(mapper)
        counts = mapper.meter.counts
        park_until(bench, room_views[0], lambda: counts["voxels"])
        assert bench.call("reset_map").success
        before = counts["keyframes"]
        park_until(bench, room_views[0], lambda: counts["keyframes"] > before)
        mapper.finish()
    assert StoredMap(tmp_path).count() > 500


def test_a_mapper_that_gets_poses_but_no_keyframe_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("pvmap.ros.mapper.requests.PATIENCE_S", 0)
    with Bench(MapperNode, SegmenterNode, out=tmp_path, **QUICK) as bench:
        bench.until(lambda: bench.node._keeper.mapper)
        assert not bench.node.warning()
        bench.send(topics.ODOM, Odometry())
        bench.until(lambda: "no keyframe" in bench.node.warning())


def test_a_keyframe_that_the_segmenter_refuses_is_answered_with_the_cause(room_views):
    frame, header = room_views[0].frame, messages.header(5, "optical")
    with Bench(SegmenterNode, **QUICK) as bench:
        answers = bench.listen(topics.KEYFRAME_DONE)
        bench.send(topics.KEYFRAME_RGB, messages.image(header, frame.rgb[:100]))
        bench.send(topics.KEYFRAME_POINTS, messages.organised_cloud(header, frame))
        bench.send(topics.KEYFRAME_INFO, messages.camera_info(header, frame.camera))
        bench.until(lambda: answers)
        assert answers == [header] and "the calibration is for" in bench.node.warning()


@pytest.mark.parametrize("how", ["stop", "save_map", "crash"])
def test_a_mapper_by_itself_replaces_the_map_when_it_is_stopped_or_saves(room_views, tmp_path, how):
    out = tmp_path / "out"
    in_process("map", write_recording(tmp_path / "in", room_views[:2]), "--out", out, *OPTIONS)
    before, parameters = files_in(out), QUICK | {"out": out, "overwrite": True}
    with Bench(MapperNode, KeyframeSelectorNode, SegmenterNode, **parameters) as bench:
        counts = bench.node.meter.counts
        park_until(bench, room_views[12], lambda: counts["voxels"])
        assert before.items() < files_in(out).items()
        if how == "save_map":
            assert bench.call("save_map").success
            voxels = StoredMap(out).count()
            assert voxels == counts["voxels"]
            park_until(bench, room_views[20], lambda: counts["voxels"] > voxels)
        elif how == "crash":
            bench.node.finish = lambda: None
    assert before.items() <= files_in(out if how == "crash" else out / "map.backup").items()
    assert how == "crash" or StoredMap(out).count() == counts["voxels"]


@pytest.mark.parametrize(
    ("error", "when", "status", "words"),
    [
        ("InputError('no such lens')", "start", 1, "Error: no such lens"),
        ("KeyError('x')", "start", 70, "A bug in pvmap"),
        ("KeyError('x')", "later", 70, "A bug in pvmap"),
        ("OSError(28, 'No space left on device')", "later", 74, "The disk is full"),
        ("MemoryError()", "later", 75, "A fault of the machine"),
    ],
)
def test_a_nodes_last_words_and_status_say_whose_fault_it_was(error, when, status, words):
    program = f"""
from pvmap.errors import InputError
from pvmap.ros.base import node
def fail():
    raise {error}
def later():
    doomed = node.StageNode("doomed")
    doomed.every(0.01, fail)
    return doomed
node.run({"fail" if when == "start" else "later"})
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, words in result.stderr) == (status, True)
    assert ("Traceback" in result.stderr) == (status == 70)


def test_only_a_node_that_may_do_better_next_time_is_started_again():
    robot, replay = Supervisor(is_replay=False), Supervisor(is_replay=True)
    assert [robot.restarts("slam", status) for status in (1, 74)] == [False, False]
    assert all(robot.restarts("slam", status) for status in 3 * (70, 75, -9, -11, 0))
    assert [replay.restarts("slam", 70) for _ in range(4)] == [True, True, True, False]
    assert not replay.restarts("player", -9)


def test_a_replay_waits_for_killed_nodes_and_a_second_one_fuses_nothing_twice(
    room_folder, room_views, tmp_path
):
    command = ["live", room_folder, "--out", tmp_path, *OPTIONS]
    run = psutil.Popen([*PVMAP, *command, "--rate", "0.5"], stderr=subprocess.PIPE, text=True)
    while not any(file.stat().st_size > 2e5 for file in tmp_path.glob("map.db")):
        assert run.poll() is None
        time.sleep(0.02)
    for node in run.children():
        if any(f"start({name!r})" in " ".join(node.cmdline()) for name in ("slam", "segmenter")):
            node.kill()
    _, said = run.communicate(timeout=200)
    assert run.returncode == 0 and said.count("It is started again") == 2, said
    report, path = report_in(tmp_path), read_trajectory(tmp_path / "trajectory.txt")
    assert len(report["notes"]) == 2 and "runs on" in report["device"]
    truth = Trajectory(*zip(*((v.frame.stamp_ns, v.pose) for v in room_views), strict=True))
    assert len(path) > 18 and absolute_trajectory_error(path, truth) < 0.03, json.dumps(report)

    in_process("map", room_folder, "--out", tmp_path, "--resume", *OPTIONS)
    assert report_in(tmp_path)["dropped"]["already in the map"] > 12
    pvmap(*command, "--resume", "--end", 2)
    assert report_in(tmp_path)["counts"]["keyframes"] == 0
    assert report_in(tmp_path)["dropped"]["already in the map"]


def test_a_node_that_hangs_is_started_again(monkeypatch):
    monkeypatch.setattr(processes, "HUNG_S", 3.0)
    monkeypatch.setattr(processes, "DISCOVERY_S", 0)
    with processes.running_nodes({"keyframe_selector": {}}, "hung") as nodes:
        running, deadline_s = nodes._processes, time.monotonic() + 60
        first = running["keyframe_selector"]
        while running["keyframe_selector"] is first:
            assert time.monotonic() < deadline_s
            nodes.watch()
            if nodes.monitor.board["keyframe_selector"].heard_s:
                first.send_signal(signal.SIGSTOP)
    assert first.returncode == -signal.SIGKILL and not nodes.failure
