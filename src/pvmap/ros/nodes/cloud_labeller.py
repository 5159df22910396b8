"""Labels a LiDAR's clouds with the spherical network, and hands some of them to the mapper."""

import os
import time
from collections import deque

import numpy as np
import torch
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header, String

from pvmap.common.meter import NO_POSE
from pvmap.geometry.cloud import Cloud
from pvmap.geometry.poses import Pose, is_within
from pvmap.geometry.trajectory import Trajectory
from pvmap.networks.devices import usable_cores
from pvmap.networks.model_file import read_cloud_model
from pvmap.networks.spherical.labeller import CloudLabeller
from pvmap.recordings.messages import decode_cloud, decode_stamp, frame_name
from pvmap.ros import labelled_points, messages, topics
from pvmap.ros.base.foreign_topic import ForeignTopic
from pvmap.ros.base.node import StageNode, run
from pvmap.ros.map_state import MapState
from pvmap.ros.parameters import LidarSettings
from pvmap.ros.robot.odometry_log import log_odometry
from pvmap.settings import DeviceSettings

TICK_S, PATIENCE_S = 0.02, 1.0  # for a cloud's pose
MAX_WAITING = 30
SCAN_TURN_DEG = 20
STILL_PERIOD_NS = 5 * 10**9  # a sensor at rest is mapped so often, to follow changes


class CloudLabellerNode(StageNode):
    """Labels the newest cloud that has a pose and skips older ones, so no queue can form."""

    def __init__(self) -> None:
        super().__init__("cloud_labeller")
        self._settings = settings = self.declare_settings(LidarSettings)
        hardware = self.declare_settings(DeviceSettings)
        os.nice(5)  # the odometry must keep up with the sensor, while labels can wait
        torch.set_num_threads(hardware.threads or max(usable_cores() - 1, 1))
        self._labeller = CloudLabeller(read_cloud_model(settings.cloud_model), hardware.device)
        self._labeller.label([Cloud(np.eye(3))])  # compiles now, and not on the first cloud
        self._waiting: deque[PointCloud2] = deque()
        self._waiting_since_s = 0.0
        self._poses, self._odometry = Trajectory(), Odometry()
        self._mapped: tuple[int, Pose] | None = None  # the last scan that went to the mapper
        self._cloud, self._scan, self._pose, classes = map(
            self.advertise,
            (topics.LABELLED_CLOUD, topics.LABELLED_SCAN, topics.SCAN_POSE, topics.CLASSES),
        )
        self._source = ForeignTopic(self, [settings.cloud_topic], [PointCloud2], self._hear, 1)
        self.subscribe(topics.ODOM._replace(qos=topics.BACKLOG), self._on_odom, optional=True)
        self._mapper = MapState()
        self.subscribe(topics.MAP_STATE, self._on_map_state, optional=True)
        self.every(TICK_S, self._work)
        classes.publish(String(data=self._labeller.classes.model_dump_json()))

    def problem(self) -> str:
        return self._source.absence("cloud_topic") or super().problem()

    def activity(self) -> str:
        return self._mapper.idleness or super().activity()

    @property
    def _scans_are_wanted(self) -> bool:
        return self._scan.get_subscription_count() > 0 and not self._mapper.idleness

    def _on_map_state(self, message: String) -> None:
        self._mapper = MapState.of(message)

    def _hear(self, cloud: PointCloud2) -> None:
        self.meter.counts["clouds"] += 1
        if not self._waiting:
            self._waiting_since_s = time.monotonic()
        self._waiting.append(cloud)

    def _on_odom(self, odometry: Odometry) -> None:
        self._odometry = odometry
        log_odometry(self._poses, odometry)

    def _work(self) -> None:
        poses = [self._pose_of(cloud) for cloud in self._waiting]
        posed = [index for index, pose in enumerate(poses) if pose is not None]
        if not (posed or self._is_out_of_patience()):
            return
        chosen = posed[-1] if posed else len(poses) - 1
        *skipped, cloud = (self._waiting.popleft() for _ in range(chosen + 1))
        if skipped:
            self.meter.dropped["labelling busy" if posed else NO_POSE] += len(skipped)
        if not posed and self._scans_are_wanted:
            self.refuse(NO_POSE, self._why_no_pose(cloud))
        with self.refusing():
            self._label(cloud, poses[chosen])
        self._waiting_since_s = time.monotonic()  # no pose could be heard meanwhile

    def _is_out_of_patience(self) -> bool:
        """Returns whether to stop waiting for a pose: at once, if nothing publishes odometry."""
        patience_s = PATIENCE_S * bool(self.count_publishers(self.resolve_topic_name("odom")))
        return bool(self._waiting) and (
            time.monotonic() >= self._waiting_since_s + patience_s
            or len(self._waiting) > MAX_WAITING
        )

    def _pose_of(self, cloud: PointCloud2) -> Pose | None:
        stamp_ns = decode_stamp(cloud.header)
        return self._poses.at(stamp_ns) if self._is_in_odometry_frame(cloud) else None

    def _is_in_odometry_frame(self, cloud: PointCloud2) -> bool:
        """Returns whether the odometry's child frame is the cloud's frame."""
        return frame_name(self._odometry.child_frame_id) in ("", frame_name(cloud.header.frame_id))

    def _why_no_pose(self, cloud: PointCloud2) -> str:
        if self._is_in_odometry_frame(cloud):
            return "No pose comes on odom for the clouds' stamps, so they are not mapped."
        return (
            f"odom gives the pose of '{self._odometry.child_frame_id}', but the clouds are in "
            f"'{cloud.header.frame_id}'. Use lidar.launch.py, which takes the offset from TF."
        )

    def _label(self, message: PointCloud2, pose: Pose | None) -> None:
        """Labels and publishes a cloud. Without a pose, the sensor is assumed to be level."""
        header = message.header
        is_due = pose is not None and self._is_due(decode_stamp(header), pose)
        if not (is_due or self._cloud.get_subscription_count()):
            return
        cloud = decode_cloud(message)
        with self.meter.timing("segment"), np.errstate(invalid="ignore", over="ignore"):
            far_enough = np.linalg.norm(cloud.points, axis=1) >= self._settings.min_range_m
            upright = cloud.points if pose is None else cloud.points @ pose[:3, :3].T
            upright = np.where(far_enough[:, None], upright, np.nan)
            top_k = self._labeller.label([Cloud(upright, cloud.colours)]).at(upright)
        self.meter.counts["labelled"] += 1
        if pose is not None and is_due:
            in_odom = Header(stamp=header.stamp, frame_id=self._odometry.header.frame_id)
            self._pose.publish(PoseStamped(header=in_odom, pose=messages.pose(pose)))
            self._scan.publish(labelled_points.encode_scan(header, cloud, top_k))
            self._mapped = decode_stamp(header), pose
            self.meter.counts["keyframes"] += 1
        if self._cloud.get_subscription_count():
            label, confidence = top_k.best()
            colours = self._labeller.classes.palette[label]
            self._cloud.publish(
                messages.cloud(header, cloud.points, colours, label=label, confidence=confidence)
            )

    def _is_due(self, stamp_ns: int, pose: Pose) -> bool:
        if not self._scans_are_wanted:
            return False
        return not (
            self._mapped
            and abs(stamp_ns - self._mapped[0]) < STILL_PERIOD_NS
            and is_within(self._mapped[1], pose, self._settings.scan_spacing_m, SCAN_TURN_DEG)
        )


def main() -> None:
    run(CloudLabellerNode)
