"""Runs the nodes as child processes, without ROS 2's launch system."""

import json
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from pvmap.common.paths import CONFIG
from pvmap.common.signals import die_with_parent
from pvmap.errors import InputError, NodeError
from pvmap.ros import dds
from pvmap.ros.base.diagnostics import Reporter
from pvmap.ros.live.monitor import ReplayMonitor
from pvmap.ros.supervision import Supervisor, mapping_nodes
from pvmap.ros.topics import NAMESPACE

DISCOVERY_S = 1.5
REPORTING_S = 1.2  # longer than any node takes to report a change
HUNG_S = 120.0  # longer than saving the largest map takes
# SIGTERM kills the mapper only while it starts, and its own alarm only after it has saved.
CLEAN_ENDS = (0, -signal.SIGTERM, -signal.SIGALRM)

logger = logging.getLogger(__name__)


class NodeProcesses:
    """Starts the nodes, and watches them from outside as any other program could."""

    def __init__(self, node: Node, parameters: Mapping[str, Mapping[str, Any]]) -> None:
        self.monitor = ReplayMonitor(node, list(parameters))
        self.failure: NodeError | None = None
        self._node, self._parameters = node, dict(parameters)
        self._supervisor, self._reporter = Supervisor(is_replay=True), Reporter(node)
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._watched_s = self._awake_s = 0.0
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)

    def start(self) -> None:
        for name in self._parameters:
            self._start(name)

    def stop(self) -> None:
        """Stops all nodes, and waits for the mapper to save."""
        for process in self._processes.values():
            process.terminate()
        statuses = {name: process.wait() for name, process in self._processes.items()}
        self._executor.shutdown()
        if statuses.get("mapper", 0) not in CLEAN_ENDS:
            self.failure = self.failure or NodeError("mapper", statuses["mapper"])

    def watch(self) -> None:
        """Spins briefly, and deals with any node that has died or hangs."""
        self._executor.spin_once(timeout_sec=0.1)
        if (now_s := time.monotonic()) > self._watched_s + HUNG_S / 10:  # as after Ctrl-Z
            self._awake_s = now_s
        self._watched_s = now_s
        for name, process in self._processes.items():
            heard_s = self.monitor.board[name].heard_s
            if heard_s and max(heard_s, self._awake_s) < now_s - HUNG_S:
                logger.warning("The %s node has been silent for %g s.", name, HUNG_S)
                process.kill()
                process.wait()
            if (status := process.poll()) is not None and not self.failure:
                self._on_death(name, status)

    @property
    def waiting_for(self) -> list[str]:
        return [name for name in self._parameters if not self.monitor.board[name].ready]

    @property
    def finished(self) -> bool:
        """Whether the recording is over and every node has since reported that it is idle."""
        board = self.monitor.board
        quiet_s = board.changed_s + REPORTING_S
        return (
            board["player"].count("finished") > 0
            and not self.waiting_for
            and board["slam"].count("unsettled") == 0
            and board["mapper"].count("unsettled") == 0
            and board["keyframe_selector"].count("unanswered") == 0
            and all(board[name].heard_s > quiet_s for name in self._parameters)
        )

    def _on_death(self, name: str, status: int) -> None:
        error = NodeError(name, status)
        if not self._supervisor.restarts(name, status):
            self.failure = error
            return
        logger.warning("%s It is started again.", error)
        self._reporter.report_death(name, str(error))  # the player then waits for it
        until_s = time.monotonic() + REPORTING_S / 2
        while time.monotonic() < until_s:  # for its last messages
            self._executor.spin_once(timeout_sec=0.05)
        self.monitor.restart(name, f"{error} It was started again.")
        if name == "slam":  # the camera has moved on since
            self._parameters[name] = {**self._parameters[name], "initial_pose": ""}
        self._start(name)

    def _start(self, name: str) -> None:
        program = f"from pvmap.ros.entry_points import start; start({name!r})"
        options = ["-r", f"__ns:={self._node.get_namespace()}", "--log-level", "error"]
        for key, value in self._parameters[name].items():
            # JSON is YAML that quotes every string, so a folder named 2024 stays a name.
            options += ["-p", f"{key}:={json.dumps(value, ensure_ascii=False)}"]
        self._processes[name] = subprocess.Popen(
            [sys.executable, "-P", "-c", program, "--ros-args", *options],
            env=os.environ | dds.profile_variables(CONFIG, name),
            # Ctrl-C reaches only us, and we stop them. Not a session of its own, as Linux does
            # not compare the priorities of those.
            process_group=0,
            preexec_fn=_prepare_child,
        )


@contextmanager
def running_nodes(
    parameters: Mapping[str, Mapping[str, Any]], robot: str
) -> Iterator[NodeProcesses]:
    """Runs the nodes, each with its parameters, for the duration of the block."""
    with ExitStack() as stack:
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.shutdown)
        namespace = f"{robot.rstrip('/')}/{NAMESPACE}"
        node = Node("live", namespace=namespace, start_parameter_services=False)
        stack.callback(node.destroy_node)
        _refuse_second_run(node)
        nodes = NodeProcesses(node, parameters)
        stack.callback(nodes.stop)
        nodes.start()
        yield nodes


def _refuse_second_run(node: Node) -> None:
    """Raises if pvmap already runs in the namespace: the runs would fuse each other's frames."""
    time.sleep(DISCOVERY_S)
    namespace, ours = node.get_namespace(), {"player", *mapping_nodes(True, False)}
    others = [name for name, space in node.get_node_names_and_namespaces() if space == namespace]
    if others.count(node.get_name()) > 1 or ours & set(others):
        raise InputError(
            f"pvmap already runs in {namespace}. Stop it, or choose another --namespace."
        )


def _prepare_child() -> None:
    die_with_parent(signal.SIGTERM)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # so that it may write to the terminal
