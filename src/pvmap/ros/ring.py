"""Running the inner nodes as processes, without a ROS installation's launch system."""

import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from pvmap.errors import InputError
from pvmap.geometry.trajectory import Trajectory
from pvmap.paths import CONFIG
from pvmap.ros import dds
from pvmap.ros.diagnostics import MISSED, StatusBoard
from pvmap.ros.keyframe_poses import Listener
from pvmap.ros.topics import HISTORY, KEYFRAME_POSES, NAMESPACE, ODOM
from pvmap.signals import die_with_parent

NODES = ("player", "slam", "keyframe_selector", "segmenter", "mapper")
DISCOVERY_S = 1.5
SETTLE_S = 1.2  # longer than any node takes to report a change


class Ring:
    """Watches the nodes from outside, as any other program could."""

    def __init__(self, node: Node, processes: Mapping[str, subprocess.Popen[bytes]]) -> None:
        self.board, self._poses = StatusBoard(node), Listener()
        self.failure = ""
        self._processes, self.executor = processes, SingleThreadedExecutor()
        self.executor.add_node(node)
        node.create_subscription(ODOM.type, ODOM.name, self._poses.hear_odometry, HISTORY)
        node.create_subscription(
            KEYFRAME_POSES.type, KEYFRAME_POSES.name, self._poses.hear_path, KEYFRAME_POSES.qos
        )

    def watch(self) -> None:
        """Waits briefly for news."""
        self.executor.spin_once(timeout_sec=0.1)
        for name, process in self._processes.items():
            if process.poll() is not None:
                self.failure = f"The {name} node stopped, with status {process.returncode}."

    @property
    def waiting_for(self) -> list[str]:
        return [name for name in self._processes if not self.board[name].ready]

    @property
    def finished(self) -> bool:
        """The recording is over, and every node has said since that it has nothing left to do."""
        board = self.board
        return (
            board["player"].count("finished") > 0
            and board["slam"].count("unsettled") == 0
            and board["mapper"].count("unsettled") == 0
            and board["keyframe_selector"].count("unanswered") == 0
            and all(board[name].heard_s > board.changed_s + SETTLE_S for name in self._processes)
        )

    def figures(self) -> dict[str, Any]:
        """Counts, drops and times, as an offline run reports them."""
        player, slam, selector, _, mapper = statuses = [self.board[name] for name in NODES]
        slam = slam if "slam" in self._processes else player  # which then gives the poses
        dropped = Counter(
            {
                "tracking busy": player.count("frames") - slam.count("frames"),
                "tracked, but the segmenter was busy": slam.count("tracked")
                - selector.count("frames"),
            }
        )
        for status in statuses:
            reasons = status.group("dropped").items()
            dropped.update({why: int(n) for why, n in reasons if not why.startswith(MISSED)})
        return {
            "counts": {
                "frames": player.count("frames"),
                "tracked": slam.count("tracked"),
                **{name: n for name in ("carried", "anchors", "loops") if (n := slam.count(name))},
                "keyframes": mapper.count("keyframes"),
                "voxels": mapper.count("voxels"),
            },
            "dropped": +dropped,
            "stage_ms": {
                k: ms for status in statuses for k, ms in status.group("stage_ms").items()
            },
        }

    @property
    def trajectories(self) -> dict[int, Trajectory]:
        return self._poses.corrections.applied_to(self._poses.odometry)


@contextmanager
def running_ring(parameters: Mapping[str, Mapping[str, Any]], robot: str) -> Iterator[Ring]:
    """Leaving the block stops the nodes, and waits for the mapper to save."""
    with ExitStack() as stack:
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.shutdown)
        namespace = f"{robot.rstrip('/')}/{NAMESPACE}"
        node = Node("live", namespace=namespace, start_parameter_services=False)
        stack.callback(node.destroy_node)
        _refuse_company(node)
        folder = Path(stack.enter_context(TemporaryDirectory()))
        processes: dict[str, subprocess.Popen[bytes]] = {}
        ring = Ring(node, processes)
        stack.callback(ring.executor.shutdown)
        for name in parameters:
            file = folder / f"{name}.yaml"
            # JSON is YAML that quotes every string, so a folder named 2024 stays a name.
            settings = {"/**": {"ros__parameters": parameters[name]}}
            file.write_text(json.dumps(settings, ensure_ascii=False), encoding="utf-8")
            processes[name] = stack.enter_context(_start(name, file, node.get_namespace()))
        for process in processes.values():
            stack.callback(process.terminate)
        yield ring
    # SIGTERM kills the mapper only while it starts, and its own alarm only after it has saved.
    if processes["mapper"].returncode not in (0, -signal.SIGTERM, -signal.SIGALRM):
        raise InputError(ring.failure or "The mapper could not save the map.")


def _refuse_company(node: Node) -> None:
    """Two runs on the same topics would fuse each other's frames."""
    time.sleep(DISCOVERY_S)
    namespace = node.get_namespace()
    others = [name for name, space in node.get_node_names_and_namespaces() if space == namespace]
    if others.count(node.get_name()) > 1 or set(others) & set(NODES):
        raise InputError(
            f"pvmap already runs in {namespace}. Stop it, or choose another --namespace."
        )


def _start(name: str, parameter_file: Path, namespace: str) -> subprocess.Popen[bytes]:
    program = f"from pvmap.ros.{name} import main; main()"
    options = ["--params-file", parameter_file, "-r", f"__ns:={namespace}", "--log-level", "error"]
    return subprocess.Popen(
        [sys.executable, "-P", "-c", program, "--ros-args", *map(str, options)],
        env=os.environ | dds.profile_variables(CONFIG),
        # Ctrl-C reaches only us, and we stop them. Linux would not compare priorities of sessions.
        process_group=0,
        preexec_fn=_prepare_child,
    )


def _prepare_child() -> None:
    die_with_parent(signal.SIGTERM)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # so that it may write to the terminal
