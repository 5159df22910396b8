"""TF as the rest of the robot publishes it, without what we add."""

import time
from collections import deque

import numpy as np
from geometry_msgs.msg import TransformStamped
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time
from tf2_ros import Buffer, StaticTransformBroadcaster, TransformException, TransformListener

from pvmap.geometry.frame_tree import ancestry
from pvmap.geometry.poses import Pose
from pvmap.geometry.trajectory import CLOCK_RESET_NS, MAX_GAP_NS
from pvmap.recordings.messages import decode_pose, decode_stamp, frame_name

LATEST = 0
IN_FLIGHT_S = 0.5
SHORT_LIVED = QoSProfile(
    depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL, lifespan=Duration(seconds=10)
)


class RobotTree(Buffer):
    """A TF buffer that knows each frame's parent, and ignores the transforms that we publish."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self.parents: dict[str, str] = {}
        self._node = node
        self._ours: deque[TransformStamped] = deque(maxlen=300)  # sent, and not yet heard back
        self._adopted: set[str] = set()  # the frames that we have given a parent
        self._to_restore: deque[tuple[float, TransformStamped]] = deque()
        self._static: StaticTransformBroadcaster | None = None
        self._last: dict[str, TransformStamped] = {}
        self._gaps_ns: dict[str, tuple[int, int]] = {}
        self.listener = TransformListener(self, node)
        self._static_topic = self.listener.tf_static_sub.topic_name  # gone once it is unregistered

    def __contains__(self, frame: str) -> bool:
        return frame in self.parents or frame in self.parents.values()

    def disregard(self, ours: TransformStamped) -> None:
        """Notes a transform of ours, so that it is ignored when it comes back."""
        self._ours.append(ours)
        self._adopted.add(ours.child_frame_id)

    def restore_static(self) -> None:
        """Repeats a static transform that came while we were moving its frame.

        A listener that heard ours just after it has dropped it, and it is never sent again.
        """
        while self._to_restore and time.monotonic() > self._to_restore[0][0]:
            self._static = self._static or StaticTransformBroadcaster(self._node, SHORT_LIVED)
            self._static.sendTransform(self._to_restore.popleft()[1])

    def where_else(self) -> str:
        """Returns a hint if TF is only on the global topic, and we listen in a namespace."""
        ours = self._static_topic
        if self.parents or ours == "/tf_static" or not self._node.count_publishers("/tf_static"):
            return ""
        return f" Nothing comes on {ours}: to use the global TF, launch with shared_tf:=true."

    def set_transform(self, transform: TransformStamped, authority: str) -> None:
        if transform in self._ours:
            while self._ours.popleft() != transform:
                pass
            return
        child, stamp_ns = frame_name(transform.child_frame_id), decode_stamp(transform.header)
        before, self._last[child] = self._last.get(child, transform), transform
        before_ns = decode_stamp(before.header)
        if stamp_ns < before_ns - CLOCK_RESET_NS:  # tf2 would refuse all until time caught up
            self.clear()
            self._last, self._gaps_ns = {child: transform}, {}
        elif stamp_ns > before_ns + MAX_GAP_NS and transform.transform != before.transform:
            self._gaps_ns[child] = before_ns, stamp_ns
        self.parents[child] = frame_name(transform.header.frame_id)
        super().set_transform(transform, authority)

    def set_transform_static(self, transform: TransformStamped, authority: str) -> None:
        child = frame_name(transform.child_frame_id)
        self.parents[child] = frame_name(transform.header.frame_id)
        if child in self._adopted:
            self._adopted.remove(child)
            self._to_restore.append((time.monotonic() + IN_FLIGHT_S, transform))
        super().set_transform_static(transform, authority)

    def ancestry(self, frame: str) -> list[str]:
        """Returns the frame and its ancestors, up to the root."""
        return ancestry(self.parents, frame)

    def are_connected(self, first: str, second: str) -> bool:
        return self.ancestry(first)[-1] == self.ancestry(second)[-1]

    def look_up(self, target: str, source: str, stamp_ns: int = LATEST) -> TransformStamped | None:
        """Returns a transform or None. Waiting would block the callbacks that deliver it."""
        try:
            return self.lookup_transform(target, source, Time(nanoseconds=stamp_ns))
        except TransformException:
            return None

    def pose(self, target: str, source: str, stamp_ns: int = LATEST) -> Pose | None:
        if target == source:
            return np.eye(4)
        found = self.look_up(target, source, stamp_ns)
        return decode_pose(found.transform) if found else None

    def has_gap(self, frames: list[str], stamp_ns: int) -> bool:
        """Returns whether tf2 would interpolate one of the frames across a long gap."""
        gaps = (self._gaps_ns[frame] for frame in frames if frame in self._gaps_ns)
        return any(start < stamp_ns < end for start, end in gaps)
