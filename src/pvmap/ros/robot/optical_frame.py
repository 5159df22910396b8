"""An optical frame for images that name one with x forward, as a simulator's often do."""

import logging
import time

from rclpy.node import Node
from tf2_ros import StaticTransformBroadcaster

from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import T_BODY_OPTICAL
from pvmap.ros import messages
from pvmap.ros.robot.robot_tree import RobotTree
from pvmap.sensors import conventions

WAITING_S, LISTENING_S = 2.0, 30.0  # for TF: with the frames held back, and at all

logger = logging.getLogger(__name__)


class OpticalFrame:
    """Detects an image frame with body axes, and adds an optical child frame to TF for it."""

    def __init__(self, node: Node, tree: RobotTree) -> None:
        self.is_body = self.is_decided = False
        self._node, self._tree, self._since_s = node, tree, 0.0

    def of(self, name: str, view: Frame) -> str | None:
        """Returns the frame id to publish the view in, or None while waiting for TF."""
        self._since_s = self._since_s or time.monotonic()
        if not self.is_decided:
            self._judge(name, view)
        if not self.is_decided and time.monotonic() < self._since_s + WAITING_S:
            return None
        return f"{name}_pvmap_optical" if self.is_body else name

    def _judge(self, name: str, view: Frame) -> None:
        tree = self._tree
        if not name or conventions.is_named_optical(name):
            self.is_decided = True
        elif conventions.has_optical_child(name, tree.parents, tree.pose):
            self.is_body = self.is_decided = True
        elif (pose := conventions.level_pose(name, tree.parents, tree.pose)) is not None:
            self.is_body, self.is_decided = conventions.has_body_axes(view, pose), True
        else:
            self.is_decided = time.monotonic() > self._since_s + LISTENING_S
        if self.is_body:
            logger.info("%s", conventions.body_note(name))
            self._static = StaticTransformBroadcaster(self._node)
            header = messages.header(view.stamp_ns, name)
            transform = messages.transform(header, f"{name}_pvmap_optical", T_BODY_OPTICAL)
            self._static.sendTransform(transform)
