"""Publishes the camera's pose for each frame."""

import numpy as np
from geometry_msgs.msg import Twist, TwistWithCovariance, Vector3
from nav_msgs.msg import Odometry
from scipy.linalg import block_diag
from sensor_msgs.msg import CameraInfo, Image

from pvmap.geometry.poses import Pose, rotation_of
from pvmap.recordings.messages import decode_depth, decode_frame
from pvmap.ros import messages, topics
from pvmap.ros.node import StageNode, run
from pvmap.settings import SlamSettings
from pvmap.slam.pose_source import pose_source


class SlamNode(StageNode):
    def __init__(self) -> None:
        super().__init__("slam")
        self._poses = pose_source(self.declare_settings(SlamSettings))
        self._previous: tuple[int, Pose] | None = None
        self._odom = self.advertise(topics.ODOM._replace(qos=topics.HISTORY))
        self.subscribe_joined(
            (topics.CAMERA_RGB, topics.CAMERA_DEPTH, topics.CAMERA_INFO), self._track
        )

    def _track(self, rgb: Image, depth: Image, info: CameraInfo) -> None:
        frame = decode_frame(rgb, decode_depth(depth), info)
        self.meter.counts["frames"] += 1
        with self.meter.timing("track"):
            pose = self._poses.track(frame)
        if pose is None:
            self.meter.dropped["no pose"] += 1
            return
        header = messages.header(frame.stamp_ns, topics.ODOM_FRAME)
        odom = Odometry(header=header, child_frame_id=rgb.header.frame_id)
        odom.pose.pose, odom.pose.covariance = messages.pose(pose), self._poses.covariance.ravel()
        if self._previous and (seconds := (frame.stamp_ns - self._previous[0]) / 1e9) > 0:
            odom.twist = _twist(self._previous[1], pose, self._poses.covariance, seconds)
        self._previous = frame.stamp_ns, pose
        self._odom.publish(odom)
        self.meter.counts["tracked"] += 1


def _twist(before: Pose, now: Pose, covariance: np.ndarray, seconds: float) -> TwistWithCovariance:
    """The mean velocity between two poses, in the camera's frame."""
    back = np.linalg.inv(now) @ before
    linear, angular = (
        Vector3(**dict(zip("xyz", (-step / seconds).tolist(), strict=True)))
        for step in (back[:3, 3], rotation_of(back).as_rotvec())
    )
    to_camera = block_diag(now[:3, :3].T, now[:3, :3].T) / seconds
    spread = 2 * to_camera @ covariance @ to_camera.T  # a difference of two poses
    return TwistWithCovariance(
        twist=Twist(linear=linear, angular=angular), covariance=spread.ravel()
    )


def main() -> None:
    run(SlamNode)
