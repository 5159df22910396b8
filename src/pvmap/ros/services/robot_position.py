"""Where the robot is, for questions about the nearest thing."""

import time
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import Pose

from pvmap.ros import topics
from pvmap.ros.base.gate import Gate
from pvmap.ros.base.node import StageNode

PERIOD_S = 0.15  # reading each pose would take a share of a core from tracking


class RobotPosition:
    """The sensor's latest position in each frame, from SLAM's poses or from given ones."""

    def __init__(self, node: StageNode) -> None:
        self.by_frame: dict[str, list[float]] = {}
        self._follow(node, topics.POSE, lambda stamped: stamped.pose)
        self._follow(node, topics.ODOM, lambda odom: odom.pose.pose)

    def _follow(self, node: StageNode, topic: topics.Topic, pose_of: Callable[[Any], Pose]) -> None:
        due_s = 0.0

        def hear(message: Any) -> None:
            nonlocal due_s
            due_s, at = time.monotonic() + PERIOD_S, pose_of(message).position
            self.by_frame[message.header.frame_id] = [round(v, 3) for v in (at.x, at.y, at.z)]

        gate = Gate(lambda: time.monotonic() >= due_s)
        node.subscribe(topic._replace(qos=topics.NEWEST), hear, optional=True, gate=gate)
