"""Subscribes to another program's topic with the type and QoS that its publisher offers."""

from collections.abc import Callable, Sequence
from typing import Any

from rclpy.exceptions import InvalidTopicNameException
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.validate_full_topic_name import validate_full_topic_name

from pvmap.errors import InputError
from pvmap.ros.base.inputs import Input
from pvmap.ros.base.node import StageNode
from pvmap.ros.topics import Topic

LOOK_S = 0.25
MAX_SUGGESTIONS = 8


class ForeignTopic:
    """A subscription that is made once a publisher appears, and matches its type and QoS.

    A reliable publisher is heard reliably, as best effort would lose most large images.
    """

    def __init__(
        self,
        node: StageNode,
        names: Sequence[str],
        types: Sequence[type],
        callback: Callable[[Any], None],
        depth: int,
        is_steady: bool = True,
    ) -> None:
        """Follows the first of `names` that has a publisher."""
        self.input: Input | None = None
        self._node, self._names = node, [node.robot_topic(name) for name in names]
        self._types = {
            f"{kind.__module__.split('.')[0]}/msg/{kind.__name__}": kind for kind in types
        }
        self._callback, self._depth, self._is_steady = callback, depth, is_steady
        try:
            validate_full_topic_name(self._names[0])
        except InvalidTopicNameException as error:
            raise InputError(f"'{names[0]}' is no topic name.") from error
        node.every(LOOK_S, self._look)

    def absence(self, parameter: str) -> str:
        """Returns advice on the missing publisher, or an empty string if there is one."""
        if self.input and self.input.has_publisher:
            return ""
        others = [
            name
            for name, types in self._node.get_topic_names_and_types()
            if set(types) & set(self._types)
            and not name.startswith(f"{self._node.get_namespace()}/")
            and self._node.count_publishers(name)
        ]
        choices = f" There are: {', '.join(sorted(others)[:MAX_SUGGESTIONS])}." if others else ""
        kinds = " or ".join(kind.__name__ for kind in self._types.values())
        return (
            f"No publisher of {kinds} on {min(self._names, key=len)}. Start it, or set the "
            f"parameter {parameter}.{choices}"
        )

    def _look(self) -> None:
        if (topic := self._offered()) and not (self.input and self.input.topic == topic):
            if self.input:
                self._node.unsubscribe(self.input)
            self.input = self._node.subscribe(topic, self._callback, optional=not self._is_steady)

    def _offered(self) -> Topic | None:
        for name in self._names:
            publishers = self._node.get_publishers_info_by_topic(name)
            if publishers := [each for each in publishers if each.topic_type in self._types]:
                offers = [each.qos_profile for each in publishers]
                qos = QoSProfile(depth=self._depth)
                source = f"{publishers[0].node_name}, and the network between us"
                if any(each.reliability == ReliabilityPolicy.BEST_EFFORT for each in offers):
                    qos.reliability = ReliabilityPolicy.BEST_EFFORT
                    source = (
                        f"{publishers[0].node_name}. It publishes best effort, which loses large "
                        "images unless it is started with pvmap's Fast DDS profile"
                    )
                if all(each.durability == DurabilityPolicy.TRANSIENT_LOCAL for each in offers):
                    qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
                kind = self._types[publishers[0].topic_type]
                return Topic(name, kind, qos, source, self._is_steady)
        return None
