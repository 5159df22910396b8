"""Watching `pvmap live` from outside, over DDS on this machine only."""

import json
import os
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

from pvmap.recordings.messages import decode_stamp
from pvmap.ros import topics


@dataclass
class Run:
    """Times count from the first frame."""

    delays: list = field(default_factory=list)  # when a keyframe was taken; seconds to the map
    memory: list = field(default_factory=list)  # when; MB in all processes
    report: dict = field(default_factory=dict)


def watch(recording, *options):
    run, taken_s = Run(), {}
    first_s = None

    def on_frame(info, about):
        nonlocal first_s
        taken_s[decode_stamp(info.header)] = about["source_timestamp"] / 1e9
        first_s = first_s or time.time()

    def on_update(cloud):
        if at_s := taken_s.pop(decode_stamp(cloud.header), None):
            run.delays.append((at_s - first_s, time.time() - at_s))

    def on_timer():
        with suppress(psutil.NoSuchProcess):
            if first_s:
                family = live, *live.children(recursive=True)
                megabytes = sum(each.memory_info().rss for each in family) / 1e6
                run.memory.append((time.time() - first_s, megabytes))

    rclpy.init()
    node = rclpy.create_node("stopwatch", start_parameter_services=False)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    info, updates = topics.CAMERA_INFO, topics.MAP_UPDATES
    node.create_subscription(info.type, f"/pvmap/{info.name}", on_frame, 30)
    node.create_subscription(updates.type, f"/pvmap/{updates.name}", on_update, updates.qos)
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
