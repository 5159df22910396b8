"""Subscriptions that monitor their own health."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy

from pvmap.ros.base.gate import Gate
from pvmap.ros.topics import Topic

SILENCE_S = 2.5
SMOOTHING = 0.2


class Input:
    """A subscription that counts messages, measures latency, and explains why none arrive."""

    def __init__(
        self,
        node: Node,
        topic: Topic,
        callback: Callable[[Any], None],
        optional: bool,
        gate: Gate | None = None,
    ) -> None:
        self.topic, self.optional = topic, optional
        self.received = self.missed = 0
        self.latency_ms = 0.0  # from a message's publication until it has been dealt with
        self._node, self._callback, self._gate = node, callback, gate
        self._heard_s, self._since_ns, self._number = time.monotonic(), time.time_ns(), 0
        no_events = SubscriptionEventCallbacks(use_default_callbacks=False)  # `problem` says more
        self.subscription = node.create_subscription(
            topic.type,
            topic.name,
            self._hear,
            topic.qos,
            callback_group=gate,
            event_callbacks=no_events,
        )

    @property
    def has_publisher(self) -> bool:
        return self.subscription.get_publisher_count() > 0

    def drain(self) -> None:
        """Handles all messages that wait. The executor takes one of each topic in turn."""
        with (handle := self.subscription.handle):
            while taken := handle.take_message(self.topic.type, False):
                self._hear(*taken)

    def problem(self) -> str:
        """Returns why no message can arrive, or an empty string."""
        if self.has_publisher:
            return ""
        name, qos = self.subscription.topic_name, self.topic.qos
        for other in self._node.get_publishers_info_by_topic(name):
            offered, who = other.qos_profile, f"{other.node_name} publishes {name}"
            if other.topic_type.rpartition("/")[2] != self.topic.type.__name__:
                return f"{who} as {other.topic_type}. It must be {self.topic.type.__name__}."
            is_best_effort = offered.reliability == ReliabilityPolicy.BEST_EFFORT
            if is_best_effort and qos.reliability == ReliabilityPolicy.RELIABLE:
                return (
                    f"QoS mismatch: {who} best effort. Publish it reliably; a camera's driver can "
                    "go through pvmap_adapter, which takes either."
                )
            is_volatile = offered.durability == DurabilityPolicy.VOLATILE
            if is_volatile and qos.durability == DurabilityPolicy.TRANSIENT_LOCAL:
                return f"QoS mismatch: {who} as volatile. Publish it as transient local."
        if self.optional:
            return ""
        return f"No publisher on {name}. Start {self.topic.source}, or wait until it has loaded."

    def warning(self) -> str:
        """Returns a warning if a topic that should be steady has fallen silent."""
        is_expected = self.topic.is_steady and not self.optional
        is_silent = time.monotonic() > self._heard_s + SILENCE_S
        if is_expected and is_silent and (not self._gate or self._gate.is_open()):
            return f"{self.subscription.topic_name} is silent. Check {self.topic.source}."
        return ""

    def _hear(self, message: Any, about: Mapping[str, Any]) -> None:
        number = about.get("publication_sequence_number") or 0
        if self._number and not self.optional and self.subscription.get_publisher_count() == 1:
            self.missed += max(number - self._number - 1, 0)
        self._number, self.received = number, self.received + 1
        self._callback(message)
        self._heard_s = time.monotonic()
        # A latched message may have been waiting since before we began to listen.
        late_ms = (time.time_ns() - max(about["source_timestamp"], self._since_ns)) / 1e6
        self.latency_ms += (late_ms - self.latency_ms) * max(SMOOTHING, 1 / self.received)
