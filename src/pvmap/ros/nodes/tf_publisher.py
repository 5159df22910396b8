"""Puts our SLAM's poses into TF, adding only the links that the robot lacks (REP 105)."""

import time
from collections import deque
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from rclpy.publisher import Publisher
from sensor_msgs.msg import CameraInfo, PointCloud2
from std_msgs.msg import String
from tf2_ros import TransformBroadcaster

from pvmap.errors import InputError
from pvmap.geometry.poses import T_BODY_OPTICAL, Pose
from pvmap.geometry.trajectory import MAX_GAP_NS
from pvmap.recordings.messages import decode_pose, decode_stamp, frame_name
from pvmap.ros import corrections, messages, topics
from pvmap.ros.base.node import StageNode, run
from pvmap.ros.map_state import MapState
from pvmap.ros.parameters import FrameSettings, TfSettings
from pvmap.ros.robot.robot_tree import RobotTree
from pvmap.ros.robot.up_sensor import UpSensor

PERIOD_S = 0.05
LISTENING_S = 2.0  # before the first transform, to learn what the robot publishes itself
MAX_WAITING, MAX_WAIT_NS = 60, 2_000_000_000  # sightings, for the robot's odometry at their stamps
MAX_CLOCK_ERROR_NS = 5_000_000_000


class Role(Enum):
    """Which links of TF this node publishes."""

    ALONE = auto()  # map to odom, and odom to the base
    ON_ODOMETRY = auto()  # map to odom
    NONE = auto()


class Sighting(NamedTuple):
    """The camera's pose in the map at one stamp, according to SLAM."""

    stamp_ns: int
    T_map_camera: Pose


class TfPublisherNode(StageNode):
    """Publishes map to odom, and also odom to the base if the robot has no odometry."""

    def __init__(self) -> None:
        super().__init__("tf_publisher")
        self._settings = self.declare_settings(TfSettings)
        frames, self._base = self.declare_settings(FrameSettings), self._settings.base_frame
        self._map, self._odom = frames.map_frame, frames.odom_frame
        if len({self._map, self._odom, self._base}) < 3:
            raise InputError("map_frame, odom_frame and base_frame must be three different frames.")
        self._tree, self._broadcaster = RobotTree(self), TransformBroadcaster(self)
        self._camera, self._role, self._conflict = "", Role.NONE, ""
        self._T_map_odom: Pose | None = None
        self._last: Sighting | None = None  # the camera's latest pose in the map
        self._sightings: deque[Sighting] = deque(maxlen=MAX_WAITING)
        self._wheels: Publisher | None = None
        self._origin = self.advertise(topics.WHEEL_ORIGIN)
        self._sent_ns = self._wheels_ns = self._age_ns = 0
        self._listen_until_s = time.monotonic() + LISTENING_S
        self._load_id = self._slams_load_id = 0
        self.subscribe(topics.MAP_STATE, self._on_map_state, optional=True)
        self.subscribe(topics.CORRECTIONS, self._on_corrections, optional=True)
        self.subscribe(topics.CAMERA_INFO, self._on_camera, optional=True)
        self.subscribe_joined((topics.ODOM._replace(is_steady=False), topics.POSE), self._on_pose)
        self._up = UpSensor(self, self._tree, self._settings.imu_topic)
        self.every(PERIOD_S, self._tick)

    def problem(self) -> str:
        return self._conflict or super().problem()

    def warning(self) -> str:
        waiting = self._sightings
        waited_ns = waiting[-1].stamp_ns - waiting[0].stamp_ns if waiting else 0
        if len(waiting) == MAX_WAITING or waited_ns > MAX_WAIT_NS:
            return (
                f"No transform from '{self._camera}' to '{self._odom}' at the images' stamps. "
                "Check that the robot's odometry runs, on the camera's clock."
            )
        if self._role is not Role.NONE and self._T_map_odom is None:
            return f"No transform to '{self._map}' yet: SLAM has not found the camera in the map."
        if abs(self._age_ns) > MAX_CLOCK_ERROR_NS:
            return "The images' stamps are far from ROS time. For a bag, set use_sim_time:=true."
        return super().warning()

    def _on_map_state(self, message: String) -> None:
        """Forgets where the robot is when another map is loaded."""
        if (load_id := MapState.of(message).load_id) != self._load_id:
            self._load_id, self._T_map_odom, self._last = load_id, None, None
            self._sightings.clear()
            self.destroy_publisher(self._origin)  # or a restarted SLAM would get what it latched
            self._origin = self.advertise(topics.WHEEL_ORIGIN)

    def _on_corrections(self, message: PointCloud2) -> None:
        self._slams_load_id = corrections.load_id_of(message)

    def _on_camera(self, info: CameraInfo) -> None:
        self._camera = info.header.frame_id or self._camera
        self._up.tell(frame_name(self._camera), info.header)
        self._age_ns = self.get_clock().now().nanoseconds - decode_stamp(info.header)

    def _on_pose(self, odom: Odometry, in_map: PoseStamped) -> None:
        self._camera, stamp_ns = odom.child_frame_id, decode_stamp(odom.header)
        self._take_role()
        is_in_map = in_map.header.frame_id == self._map  # and not in a piece that has yet to join
        is_in_map &= self._slams_load_id == self._load_id  # nor in the map before a load
        T_odom_camera, T_map_camera = decode_pose(odom.pose.pose), decode_pose(in_map.pose)
        if self._role is Role.ON_ODOMETRY and is_in_map:
            self._sightings.append(Sighting(stamp_ns, T_map_camera))
        elif self._role is Role.ALONE:
            if is_in_map:
                self._T_map_odom = T_map_camera @ np.linalg.inv(T_odom_camera)
            elif self._last and abs(stamp_ns - self._last.stamp_ns) > MAX_GAP_NS:
                # A restarted SLAM has a new odom frame, in which the camera must not jump away.
                self._T_map_odom = self._last.T_map_camera @ np.linalg.inv(T_odom_camera)
            if self._T_map_odom is not None:
                self._last = Sighting(stamp_ns, self._T_map_odom @ T_odom_camera)
            self._send_base(stamp_ns, T_odom_camera)

    def _tick(self) -> None:
        self._take_role()
        if self._odom in self._tree:
            self._send_wheels()
        if self._role is Role.ON_ODOMETRY:
            self._correct_odometry()
        self._tree.restore_static()
        now_ns = self.get_clock().now().nanoseconds
        if self._T_map_odom is not None and now_ns != self._sent_ns:  # simulated time can pause
            self._sent_ns, ahead_ns = now_ns, round(self._settings.transform_tolerance_s * 1e9)
            self._send(now_ns + ahead_ns, self._map, self._odom, self._T_map_odom)

    def _correct_odometry(self) -> None:
        if self._last and (latest := self._tree.pose(self._odom, self._camera)) is not None:
            self._T_map_odom = self._last.T_map_camera @ np.linalg.inv(latest)  # it has taken over
            self._last = None
        for sighting in reversed(self._sightings):
            by_wheels = self._tree.pose(self._odom, self._camera, sighting.stamp_ns)
            if by_wheels is not None:
                self._T_map_odom = sighting.T_map_camera @ np.linalg.inv(by_wheels)
                while self._sightings.popleft() is not sighting:
                    pass
                header = messages.header(sighting.stamp_ns, self._map)
                origin = PoseStamped(header=header, pose=messages.pose(self._T_map_odom))
                self._origin.publish(origin)
                return

    def _take_role(self) -> None:
        role, self._conflict = self._role_by_tree()
        if role is not self._role:
            self._role, self._T_map_odom = role, None
            self._sightings.clear()

    def _role_by_tree(self) -> tuple[Role, str]:
        above = self._tree.ancestry(self._camera)
        if self._map in above or self._odom in self._tree.parents:
            return Role.NONE, (
                f"Another node localises the robot in TF, so pvmap's map may not be its "
                f"'{self._map}'. Launch with poses:=tf, or again without that node."
            )
        if not self._camera or time.monotonic() < self._listen_until_s:
            return Role.NONE, ""
        for frame in self._base, self._odom:
            if frame in self._tree and not self._tree.are_connected(frame, self._camera):
                return Role.NONE, (
                    f"No transform from '{self._camera}' to '{frame}'. Attach '{above[-1]}' to "
                    "the robot, in its URDF or with static_transform_publisher."
                )
        return Role.ON_ODOMETRY if self._odom in above else Role.ALONE, ""

    def _send_base(self, stamp_ns: int, T_odom_camera: Pose) -> None:
        """Publishes odometry for the root of the camera's tree, the only frame without a parent."""
        root = self._tree.ancestry(self._camera)[-1]
        T_camera_root = self._tree.pose(self._camera, root, stamp_ns)
        if T_camera_root is None and (T_camera_root := self._tree.pose(self._camera, root)) is None:
            return
        if self._base in self._tree:
            self._send(stamp_ns, self._odom, root, T_odom_camera @ T_camera_root)
        else:  # a camera by itself: the base is where it is, with x forward
            T_odom_base = T_odom_camera @ np.linalg.inv(T_BODY_OPTICAL)
            self._send(stamp_ns, self._odom, self._base, T_odom_base)
            self._send(stamp_ns, self._base, root, T_BODY_OPTICAL @ T_camera_root)

    def _send_wheels(self) -> None:
        """Publishes the robot's own odometry as poses of the camera, for SLAM's motion model."""
        self._wheels = self._wheels or self.advertise(topics.WHEEL_ODOM)
        latest = self._tree.look_up(self._odom, self._camera) if self._camera else None
        if latest and (stamp_ns := decode_stamp(latest.header)) != self._wheels_ns:
            self._wheels_ns, pose = stamp_ns, decode_pose(latest.transform)
            self._wheels.publish(messages.odometry(latest.header, self._camera, pose))

    def _send(self, stamp_ns: int, parent: str, child: str, pose: Pose) -> None:
        transform = messages.transform(messages.header(stamp_ns, parent), child, pose)
        self._tree.disregard(transform)
        self._broadcaster.sendTransform(transform)
        self.meter.counts["transforms"] += 1


def main() -> None:
    run(TfPublisherNode)
