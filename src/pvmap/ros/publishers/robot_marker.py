"""The marker that shows where the robot is. It needs no TF, which a replay may not have."""

import time

from geometry_msgs.msg import Pose, PoseStamped
from nav_msgs.msg import Odometry
from rclpy.subscription import Subscription
from std_msgs.msg import Header

from pvmap.recordings.messages import decode_pose, pose_numbers
from pvmap.ros import topics
from pvmap.ros.base.node import StageNode
from pvmap.ros.publishers.markers import robot_markers
from pvmap.ros.publishers.shapes import Drawing

PERIOD_S, STALE_S = 0.1, 2.0
OPTICAL_AXIS, LIDAR_AXIS = 2, 0


class RobotMarker:
    """Follows SLAM's poses or given ones, but only while the marker has a subscriber."""

    def __init__(self, node: StageNode, frame: str) -> None:
        self.length_m = 0.5
        self._node, self._frame = node, frame
        self._publisher = node.advertise(topics.VIEW_ROBOT)
        self._subscriptions: list[Subscription] = []
        self._latest: tuple[Header, Pose] | None = None
        self._heard_s = self._send_at_s = 0.0

    @property
    def height_m(self) -> float | None:
        """The sensor's z, if it is known."""
        latest = self._latest  # which another thread may replace
        return latest[1].position.z if latest else None

    def forget(self) -> None:
        """Removes the marker until the next pose, as the last one was in another map."""
        if self._latest:
            self._publisher.publish(Drawing(self._latest[0]).message())
        self._latest = None

    def update(self) -> None:
        if bool(self._publisher.get_subscription_count()) != bool(self._subscriptions):
            self._switch()
        if self._latest and time.monotonic() >= self._send_at_s:
            self._send_at_s = time.monotonic() + PERIOD_S
            self._send(*self._latest)

    def _send(self, header: Header, pose: Pose) -> None:
        is_lidar = self._node.count_publishers(self._node.resolve_topic_name(topics.SCAN_POSE.name))
        columns, is_current = decode_pose(pose)[:3].T, time.monotonic() < self._heard_s + STALE_S
        position, ahead = columns[3], columns[LIDAR_AXIS if is_lidar else OPTICAL_AXIS]
        self._publisher.publish(robot_markers(header, position, ahead, self.length_m, is_current))

    def _switch(self) -> None:
        old, self._subscriptions, self._latest = self._subscriptions, [], None
        for subscription in old:
            self._node.destroy_subscription(subscription)
        if not old:
            self._subscriptions = [
                self._node.create_subscription(each.type, each.name, self._on_pose, topics.NEWEST)
                for each in (topics.POSE, topics.ODOM)
            ]

    def _on_pose(self, message: PoseStamped | Odometry) -> None:
        pose = message.pose if isinstance(message, PoseStamped) else message.pose.pose
        # SLAM's odometry is in another frame, and so is its pose until it finds the map.
        if message.header.frame_id == self._frame:
            with self._node.refusing():
                pose_numbers(pose)
                self._latest, self._heard_s = (message.header, pose), time.monotonic()
