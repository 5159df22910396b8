"""Each node's state and counts on /diagnostics: writing them, and reading them back."""

import time
from dataclasses import dataclass, field

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from pvmap.meter import Meter
from pvmap.ros.topics import DIAGNOSTICS

PERIOD_S = 0.5


def status_message(node: Node, meter: Meter, problem: str, warning: str) -> DiagnosticArray:
    groups = {"counts": meter.counts, "dropped": meter.dropped, "stage_ms": meter.stage_ms}
    status = DiagnosticStatus(
        name=node.get_fully_qualified_name(),
        level=DiagnosticStatus.WARN if problem or warning else DiagnosticStatus.OK,
        message=problem or warning or "running",
        values=[
            KeyValue(key=f"{group}/{name}", value=str(value))
            for group, values in groups.items()
            for name, value in values.items()  # type: ignore[attr-defined]
        ],
    )
    status.values = [*status.values, KeyValue(key="ready", value=str(not problem))]
    message = DiagnosticArray(status=[status])
    message.header.stamp = node.get_clock().now().to_msg()
    return message


@dataclass(frozen=True)
class Status:
    ready: bool = False
    values: dict[str, str] = field(default_factory=dict)
    heard_s: float = field(default=0.0, compare=False)  # on the monotonic clock

    def group(self, name: str) -> dict[str, float]:
        pairs = ((key.partition("/"), value) for key, value in self.values.items())
        return {key: float(value) for (group, _, key), value in pairs if group == name}

    def count(self, name: str) -> int:
        return int(self.values.get(f"counts/{name}", 0))


class StatusBoard:
    """The latest status of each node in a namespace."""

    def __init__(self, node: Node) -> None:
        self._prefix = node.get_namespace().rstrip("/") + "/"
        self._latest: dict[str, Status] = {}
        self.changed_s = 0.0
        node.create_subscription(DIAGNOSTICS.type, DIAGNOSTICS.name, self._hear, DIAGNOSTICS.qos)

    def __getitem__(self, node_name: str) -> Status:
        return self._latest.get(self._prefix + node_name, Status())

    def _hear(self, message: DiagnosticArray) -> None:
        for entry in message.status:
            if entry.name.startswith(self._prefix):
                values = {pair.key: pair.value for pair in entry.values}
                status = Status(values.get("ready") == "True", values, time.monotonic())
                if status != self._latest.get(entry.name):
                    self.changed_s = status.heard_s
                self._latest[entry.name] = status
