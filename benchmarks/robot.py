"""Maps a recording through `ros2 launch`, published as a driver would, with and without faults.

PYTHONPATH=test python benchmarks/robot.py RECORDING slam|tf|kills|link [RATE]

Needs a ROS 2 distribution, and for `link`, root: it puts the segmenter in a network namespace of
its own, behind 50 Mbit/s, and cuts that link for ten seconds.
"""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import rclpy
from ros.driver import Robot
from ros.workspace import Workspace, kill_node

from pvmap.geometry.trajectory import Trajectory, absolute_trajectory_error
from pvmap.io.stamped_lists import read_trajectory
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.stored_map import StoredMap
from pvmap.recordings.opening import open_recording

ROBOT, SERVER = "pvmap_robot", "pvmap_server"
NODES = ("mapper", "keyframe_selector", "segmenter", "adapter", "tf_publisher", "slam")
SECONDS_A_FAULT, CUT_S = 25, 10
# Without a /dev/shm of its own, Fast DDS could pass the link by.
ON_SERVER = (
    "ip",
    "netns",
    "exec",
    SERVER,
    "sh",
    "-c",
    'mount -t tmpfs none /dev/shm; exec "$@"',
    "-",
)


def shell(line):
    return subprocess.run(line.split(), check=True, capture_output=True, text=True).stdout


def in_namespaces():
    with ExitStack() as made:
        for name in ROBOT, SERVER:
            shell(f"ip netns add {name}")
            made.callback(shell, f"ip netns delete {name}")
        shell(f"ip link add wire netns {ROBOT} type veth peer wire netns {SERVER}")
        for host, name in enumerate((ROBOT, SERVER), start=1):
            shell(f"ip -n {name} address add 10.77.0.{host}/24 dev wire")
            shell(f"ip -n {name} link set lo up")
            shell(f"ip -n {name} link set wire up")
            shell(f"ip -n {name} route add default dev wire")
            shell(f"tc -n {name} qdisc add dev wire root tbf rate 50mbit burst 64kb latency 50ms")
        inside = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "IN_NAMESPACE": "1"}
        subprocess.run(["ip", "netns", "exec", ROBOT, sys.executable, *sys.argv], env=inside)


def set_link(is_up):
    """Packets vanish, as on Wi-Fi out of range; the interface stays up."""
    shape = "tbf rate 50mbit burst 64kb latency 50ms" if is_up else "pfifo limit 0"
    for name in ROBOT, SERVER:
        shell(f"tc -n {name} qdisc replace dev wire root {shape}")


def main(recording, trial, rate=1.0):
    folder, truth = Path(mkdtemp()), read_trajectory(recording / "groundtruth.txt")
    frames, workspace = list(open_recording(recording)), Workspace(folder)
    period_s = (frames[-1].stamp_ns - frames[0].stamp_ns) / 1e9 / (len(frames) - 1) / rate
    arguments = {"camera": "realsense", "map": "out", "poses": "tf" if trial == "tf" else "slam"}
    rclpy.init()
    with ExitStack() as held:
        robot = held.enter_context(closing(Robot()))
        launch = held.enter_context(
            workspace.launched(
                "camera", folder / "robot.log", segmenter=trial != "link", **arguments
            )
        )
        faults = []
        if trial == "link":
            held.enter_context(workspace.launched("segmenter", folder / "server.log", ON_SERVER))
            faults = [
                (20, "cut", lambda: set_link(False)),
                (20 + CUT_S, "mended", lambda: set_link(True)),
            ]
        elif trial == "kills":
            frames = 3 * [*frames, *frames[::-1]]
            faults = [
                (10 + SECONDS_A_FAULT * i, n, lambda n=n: kill_node(launch, n))
                for i, n in enumerate(NODES)
            ]
            frames = frames[: round((10 + SECONDS_A_FAULT * len(NODES)) / period_s)]
        robot.wait_for(*NODES[:4], "pose_relay" if trial == "tf" else "slam")
        shown, start_s, pending = Trajectory(), time.time(), list(faults)
        for index, frame in enumerate(frames):
            robot.wait(start_s + index * period_s - time.time())
            if pending and time.time() > start_s + pending[0][0]:
                pending.pop(0)[2]()
            pose = truth.at(frame.stamp_ns)
            shown.append(robot.show(frame, pose if trial == "tf" else None), pose)
        robot.wait(4)
        for name in (*NODES, "pose_relay"):
            print(name, *(robot.board[name].group(g) for g in ("counts", "dropped", "latency_ms")))
    with closing(MapFile(folder / "out/map.db")) as file, StoredMap(folder / "out") as stored:
        keyframes, info = [k for k in file.keyframes() if k.in_map], stored.info()
    path = Trajectory([k.stamp_ns for k in keyframes], [k.T_map_camera for k in keyframes])
    print(f"{len(frames)} frames; {folder}/out has {len(path)} keyframes, {info['voxels']} voxels,")
    print(f"{info['unjoined_pieces']} pieces apart, and most of {list(info['classes'])[:5]}")
    print(f"Keyframes' ATE: {100 * absolute_trajectory_error(path, shown):.1f} cm")
    seconds = np.array(path.stamps_ns) / 1e9 - start_s
    print("Faults:", *(f"{name} at {at} s;" for at, name, _ in faults))
    gaps = np.flatnonzero(np.diff(seconds) > 2.5)
    print("No keyframes:", *(f"{seconds[i]:.1f} to {seconds[i + 1]:.1f} s;" for i in gaps))
    if trial == "link":
        sent = shell(f"ip netns exec {ROBOT} cat /sys/class/net/wire/statistics/tx_bytes")
        print(f"{int(sent) / 1e6:.0f} MB went to the segmenter")


if __name__ == "__main__":
    if sys.argv[2] == "link" and "IN_NAMESPACE" not in os.environ:
        in_namespaces()
    else:
        if "IN_NAMESPACE" not in os.environ:
            os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
        os.environ["ROS_DOMAIN_ID"] = str(1 + os.getpid() % 100)
        main(Path(sys.argv[1]), sys.argv[2], *map(float, sys.argv[3:]))
