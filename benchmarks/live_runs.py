"""Watching `pvmap live` from outside, over DDS on this machine only."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_DOMAIN_ID": "78"}

import psutil
import rclpy
from rclpy.executors import SingleThreadedExecutor

from pvmap.io.calibration import write_camera
from pvmap.io.images import write_image
from pvmap.io.stamped_lists import format_stamp
from pvmap.recordings.messages import decode_stamp
from pvmap.ros import topics

TUM_UNITS = 5000


@dataclass
class Run:
    """Times count from the first frame."""

    delays: list = field(default_factory=list)  # when a keyframe was taken; seconds to the map
    memory: list = field(default_factory=list)  # when; MB in all nodes, with shared pages once
    cpu: list = field(default_factory=list)  # when; the CPU seconds so far, by node
    grids: list = field(default_factory=list)  # when it was heard; the message
    taken: dict = field(default_factory=dict)  # when each frame was published, by its stamp
    report: dict = field(default_factory=dict)

    def cores(self, start_s, end_s):
        """Returns the mean number of cores that each node has used between two times."""
        (first_s, first), *_, (last_s, last) = (c for c in self.cpu if start_s <= c[0] <= end_s)
        return {name: (last[name] - first[name]) / (last_s - first_s) for name in first}


def name_of(process):
    return (
        named[1]
        if (named := re.search(r"start\('(\w+)", " ".join(process.cmdline())))
        else "solver"
    )


def write_recording(frames, folder):
    """Writes frames in TUM's layout, and returns the folder."""
    stamps = []
    for frame in frames:
        stamps.append(stamp := format_stamp(frame.stamp_ns))
        write_image(folder / f"rgb/{stamp}.jpg", frame.rgb)
        write_image(folder / f"depth/{stamp}.png", (TUM_UNITS * frame.depth).round().astype("u2"))
    write_camera(folder / "camera.yaml", frame.camera)
    for kind, suffix in ("rgb", "jpg"), ("depth", "png"):
        (folder / f"{kind}.txt").write_text("".join(f"{s} {kind}/{s}.{suffix}\n" for s in stamps))
    return folder


def watch(recording, *options):
    run, taken_s = Run(), {}
    first_s = None

    def on_frame(info, about):
        nonlocal first_s
        taken_s[decode_stamp(info.header)] = about["source_timestamp"] / 1e9
        first_s = first_s or time.time()
        run.taken[decode_stamp(info.header)] = about["source_timestamp"] / 1e9 - first_s

    def on_update(cloud):
        if at_s := taken_s.pop(decode_stamp(cloud.header), None):
            run.delays.append((at_s - first_s, time.time() - at_s))

    def on_grid(grid):
        if first_s:
            run.grids.append((time.time() - first_s, grid))

    def on_timer():
        with suppress(psutil.NoSuchProcess):
            if first_s:
                nodes, now_s = live.children(recursive=True), time.time() - first_s
                ours = (n.memory_full_info().pss for n in nodes if name_of(n) != "player")
                run.memory.append((now_s, sum(ours) / 1e6))
                run.cpu.append((now_s, {name_of(n): sum(n.cpu_times()[:2]) for n in nodes}))

    rclpy.init()
    node = rclpy.create_node("stopwatch", start_parameter_services=False)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    info, updates = topics.CAMERA_INFO, topics.MAP_UPDATES
    node.create_subscription(info.type, f"/pvmap/{info.name}", on_frame, 30)
    node.create_subscription(updates.type, f"/pvmap/{updates.name}", on_update, updates.qos)
    node.create_subscription(topics.GRID.type, f"/pvmap/{topics.GRID.name}", on_grid, 30)
    node.create_timer(2, on_timer)
    with TemporaryDirectory() as out:
        command = [sys.executable, "-m", "pvmap", "live", recording, "--out", out, *options]
        live = psutil.Popen(command, stdout=subprocess.DEVNULL)
        while live.poll() is None:
            executor.spin_once(timeout_sec=0.5)
        run.report = json.loads(Path(out, "report.json").read_text())
    executor.shutdown()
    node.destroy_node()
    rclpy.shutdown()
    return run
