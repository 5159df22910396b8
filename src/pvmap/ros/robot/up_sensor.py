"""Tells SLAM which way is up for the camera."""

from collections import deque

import numpy as np
from sensor_msgs.msg import Imu
from std_msgs.msg import Header

from pvmap.geometry.up import SENSED, Up
from pvmap.recordings.messages import decode_stamp, frame_name
from pvmap.ros import messages, topics
from pvmap.ros.base.foreign_topic import ForeignTopic
from pvmap.ros.base.node import StageNode
from pvmap.ros.robot.robot_tree import RobotTree
from pvmap.sensors.conventions import level_pose, up_by_imu

PERIOD_NS = 200_000_000
KEPT_READINGS = 100


class UpSensor:
    """Publishes `camera/up` from an IMU, or else from the robot's base in TF."""

    def __init__(self, node: StageNode, tree: RobotTree, imu_topic: str) -> None:
        self._tree, self._publisher = tree, node.advertise(topics.CAMERA_UP)
        self._readings, self._told_ns = deque[Imu](maxlen=KEPT_READINGS), -PERIOD_NS
        if imu_topic:
            ForeignTopic(node, [imu_topic], [Imu], self._readings.append, depth=10)

    def tell(self, camera: str, header: Header) -> None:
        """Publishes up for the image with this header, at a limited rate."""
        if abs((stamp_ns := decode_stamp(header)) - self._told_ns) < PERIOD_NS:
            return
        if up := self._by_imu(camera) or self._by_tf(camera):
            self._publisher.publish(messages.up(header, up))
            self._told_ns = stamp_ns

    def _by_imu(self, camera: str) -> Up | None:
        readings = [self._readings.popleft() for _ in range(len(self._readings))]
        pose = readings and self._tree.pose(camera, frame_name(readings[0].header.frame_id))
        if not isinstance(pose, np.ndarray):
            return None
        felt = [[getattr(each.linear_acceleration, axis) for axis in "xyz"] for each in readings]
        return up_by_imu(np.array(felt), pose)

    def _by_tf(self, camera: str) -> Up | None:
        pose = level_pose(camera, self._tree.parents, self._tree.pose)
        return None if pose is None else Up(pose[2, :3], SENSED)
