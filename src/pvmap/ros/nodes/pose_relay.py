"""Gives each frame or cloud its pose from TF or another SLAM's odometry, in place of our SLAM."""

import time
from collections import deque
from typing import NamedTuple

from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, PointCloud2

from pvmap.common.meter import NO_POSE
from pvmap.errors import InputError
from pvmap.geometry.poses import Pose
from pvmap.geometry.trajectory import Trajectory
from pvmap.recordings.messages import decode_stamp, frame_name, is_lost
from pvmap.ros import messages, topics
from pvmap.ros.base.foreign_topic import ForeignTopic
from pvmap.ros.base.node import StageNode, run
from pvmap.ros.parameters import FrameSettings, RelaySettings
from pvmap.ros.robot.odometry_log import log_odometry
from pvmap.ros.robot.pose_guard import PoseGuard
from pvmap.ros.robot.robot_tree import RobotTree

RETRY_S, PATIENCE_S = 0.02, 1.0  # the selector keeps a frame no longer


class Request(NamedTuple):
    """A frame or cloud that waits for its pose."""

    stamp_ns: int
    sensor_frame: str
    deadline_s: float


class PoseRelayNode(StageNode):
    """Publishes on `odom` the sensor's pose at each frame's or cloud's stamp."""

    def __init__(self) -> None:
        super().__init__("pose_relay")
        source = (settings := self.declare_settings(RelaySettings)).poses
        self._frames, self._tree = self.declare_settings(FrameSettings), RobotTree(self)
        self._waiting: deque[Request] = deque()
        self._odom = self.advertise(topics.ODOM._replace(qos=topics.HISTORY))
        if self.robot_topic(source) == self._odom.topic_name:
            raise InputError(f"poses: {source} is this node's own output.")
        self._log = Trajectory()
        self._latest: Odometry | None = None
        self._source: ForeignTopic | None = None
        if source != "tf":
            self._source = ForeignTopic(self, [source], [Odometry], self._on_odometry, depth=100)
        if settings.cloud_topic:
            ForeignTopic(self, [settings.cloud_topic], [PointCloud2], self._on_frame, depth=10)
        else:
            self.subscribe(topics.CAMERA_INFO._replace(qos=topics.RELIABLE), self._on_frame)
        self._guard = PoseGuard(self, source, settings.check_poses and not settings.cloud_topic)
        self.every(RETRY_S, self._answer)

    def problem(self) -> str:
        absence = self._source and self._source.absence("poses")
        return absence or self._guard.problem or super().problem()

    def warning(self) -> str:
        return super().warning() or self._guard.warning

    def _on_frame(self, seen: CameraInfo | PointCloud2) -> None:
        if isinstance(seen, CameraInfo):
            self._guard.info = seen
        stamp_ns, sensor_frame = decode_stamp(seen.header), frame_name(seen.header.frame_id)
        self._waiting.append(Request(stamp_ns, sensor_frame, time.monotonic() + PATIENCE_S))
        self._answer()

    def _on_odometry(self, odometry: Odometry) -> None:
        self._answer()
        self._latest = odometry
        log_odometry(self._log, odometry)

    def _answer(self) -> None:
        """Publishes the poses that are known, in order, dropping earlier requests without one."""
        for request in list(self._waiting):
            if (pose := self._pose(request)) is not None:
                while self._waiting.popleft() is not request:
                    self.meter.dropped[NO_POSE] += 1
                if not self._guard.admits(request.stamp_ns, pose):
                    self.meter.dropped["the pose does not fit the depth"] += 1
                    continue
                header = messages.header(request.stamp_ns, self._frames.map_frame)
                self._odom.publish(messages.odometry(header, request.sensor_frame, pose))
                self.meter.counts["poses"] += 1
        while self._waiting and time.monotonic() > self._waiting[0].deadline_s:
            self.refuse(NO_POSE, self._why_none(self._waiting.popleft()))

    def _pose(self, request: Request) -> Pose | None:
        if not self._source:
            return self._by_tf(self._frames.map_frame, request.sensor_frame, request.stamp_ns)
        if not self._latest or (T_odom_body := self._log.at(request.stamp_ns)) is None:
            return None
        T_map_odom, T_body_camera = (
            self._by_tf(*ends, request.stamp_ns) for ends in self._links(request)
        )
        if T_map_odom is None or T_body_camera is None:
            return None
        return T_map_odom @ T_odom_body @ T_body_camera

    def _by_tf(self, target: str, source: str, stamp_ns: int) -> Pose | None:
        # A localiser's correction of odom comes seldom, and is no motion.
        fixed = (*self._tree.ancestry(target), self._frames.odom_frame)
        moving = [frame for frame in self._tree.ancestry(source) if frame not in fixed]
        if self._tree.has_gap(moving, stamp_ns):
            return None
        return self._tree.pose(target, source, stamp_ns)

    def _links(self, request: Request) -> list[tuple[str, str]]:
        """Returns the (target, source) transforms that TF must supply."""
        if not self._latest:
            return [] if self._source else [(self._frames.map_frame, request.sensor_frame)]
        world, body = map(frame_name, (self._latest.header.frame_id, self._latest.child_frame_id))
        sensor = request.sensor_frame
        return [(self._frames.map_frame, world), (body or sensor, sensor)]

    def _why_none(self, request: Request) -> str:
        for target, source in self._links(request):
            if not self._tree.are_connected(target, source):
                root = self._tree.ancestry(source)[-1]
                remedy = f"Start the localiser, or map in '{root}' with map_frame:={root}."
                if target != self._frames.map_frame or root == source == request.sensor_frame:
                    remedy = "Add the sensor to the URDF, or run static_transform_publisher."
                hint = self._tree.where_else()
                return f"No transform from '{source}' to '{target}'. {remedy}{hint}"
        if self._latest and is_lost(self._latest):
            return "The odometry says that it is lost."
        return (
            "No pose comes for the sensor's stamps within a second. Check that its source runs at "
            "2 Hz or more, on the sensor's clock (use_sim_time, for a bag)."
        )


def main() -> None:
    run(PoseRelayNode)
