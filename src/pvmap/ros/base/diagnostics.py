"""Writes each node's state and figures to /diagnostics, and reads them back."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from pvmap.common.meter import Meter
from pvmap.ros.base.inputs import Input
from pvmap.ros.topics import DIAGNOSTICS

PERIOD_S = 0.5
REPORTS_A_RATE, REPORTS_BEFORE_LOGGING = 6, 4
RATED_COUNTS = ("frames", "tracked", "keyframes", "poses", "transforms")
MISSED = "busy, or lost on the way"


class Reporter:
    """Publishes one node's status, and logs a complaint that lasts."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DIAGNOSTICS.type, DIAGNOSTICS.name, DIAGNOSTICS.qos)
        self._totals: deque[tuple[float, dict[str, int]]] = deque(maxlen=REPORTS_A_RATE)
        self._complaint, self._repeats = "", 0

    def report(
        self, meter: Meter, inputs: Sequence[Input], problem: str, warning: str, activity: str
    ) -> None:
        heard = {each.topic.name: each for each in inputs if each.received}
        missed = {f"{MISSED}: {name}": each.missed for name, each in heard.items() if each.missed}
        totals = {name: meter.counts[name] for name in RATED_COUNTS if meter.counts[name]}
        groups: dict[str, dict] = {
            "about": meter.about,
            "counts": meter.counts,
            "dropped": {**meter.dropped, **missed},
            "stage_ms": meter.stage_ms,
            "rate_hz": self._rates(totals | {name: each.received for name, each in heard.items()}),
            "latency_ms": {name: round(each.latency_ms, 1) for name, each in heard.items()},
        }
        values = {f"{group}/{k}": v for group, values in groups.items() for k, v in values.items()}
        level = DiagnosticStatus.WARN if warning else DiagnosticStatus.OK
        self._publish(
            name=self._node.get_fully_qualified_name(),
            level=DiagnosticStatus.ERROR if problem else level,
            message=problem or warning or activity,
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        self._log(problem or warning, activity)

    def report_death(self, neighbour: str, message: str) -> None:
        """Reports another node as dead, since DDS takes many seconds to notice."""
        name = f"{self._node.get_namespace()}/{neighbour}"
        self._publish(name=name, level=DiagnosticStatus.ERROR, message=message)

    def _publish(self, **fields: object) -> None:
        status = DiagnosticStatus(hardware_id=self._node.get_namespace(), **fields)
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)

    def _rates(self, totals: dict[str, int]) -> dict[str, float]:
        self._totals.append((now_s := time.monotonic(), totals))
        then_s, before = self._totals[0]
        seconds = max(now_s - then_s, PERIOD_S)
        return {k: round(max(n - before.get(k, 0), 0) / seconds, 1) for k, n in totals.items()}

    def _log(self, complaint: str, activity: str) -> None:
        """Logs a lasting complaint once: most people watch the terminal, not /diagnostics."""
        if complaint != self._complaint:
            if self._complaint and not complaint and self._repeats >= REPORTS_BEFORE_LOGGING:
                self._node.get_logger().info(f"{activity.capitalize()}.")
            self._complaint, self._repeats = complaint, 0
        self._repeats += 1
        if complaint and self._repeats == REPORTS_BEFORE_LOGGING:
            self._node.get_logger().warning(complaint)


@dataclass(frozen=True)
class Status:
    """A node's latest report on /diagnostics."""

    ready: bool = False
    values: dict[str, str] = field(default_factory=dict)
    heard_s: float = 0.0  # on the monotonic clock

    def group(self, name: str) -> dict[str, float]:
        """Returns the figures whose keys start with `name/`."""
        pairs = ((key.partition("/"), value) for key, value in self.values.items())
        return {key: float(value) for (group, _, key), value in pairs if group == name}

    def count(self, name: str) -> int:
        return int(self.values.get(f"counts/{name}", 0))


class StatusBoard:
    """The latest status of each node in a namespace."""

    def __init__(self, node: Node) -> None:
        self._prefix = node.get_namespace().rstrip("/") + "/"
        self._latest: dict[str, Status] = {}
        self.changed_s = 0.0  # when a count last did
        node.create_subscription(DIAGNOSTICS.type, DIAGNOSTICS.name, self._hear, DIAGNOSTICS.qos)

    def __getitem__(self, node_name: str) -> Status:
        return self._latest.get(self._prefix + node_name, Status())

    def take(self, node_name: str) -> Status:
        """Removes and returns the last status of a node that has died."""
        return self._latest.pop(self._prefix + node_name, Status())

    def _hear(self, message: DiagnosticArray) -> None:
        for entry in message.status:
            if entry.name.startswith(self._prefix):
                values = {pair.key: pair.value for pair in entry.values}
                before = self._latest.get(entry.name, Status())
                is_ready = entry.level != DiagnosticStatus.ERROR
                status = Status(is_ready, values or before.values, time.monotonic())
                if status.group("counts") != before.group("counts") or is_ready != before.ready:
                    self.changed_s = status.heard_s
                self._latest[entry.name] = status
