"""Where the camera's poses come from: our own tracking, or a file."""

from pathlib import Path
from typing import Protocol

import numpy as np

from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose
from pvmap.geometry.trajectory import Trajectory
from pvmap.recordings.stamped_lists import read_trajectory
from pvmap.settings import SlamSettings
from pvmap.slam.odometry import Odometry


class PoseSource(Protocol):
    covariance: np.ndarray  # of the last pose

    def track(self, frame: Frame) -> Pose | None:
        """The optical frame's pose, or None if it is not known."""


class GivenPoses:
    def __init__(self, trajectory: Trajectory) -> None:
        self.trajectory = trajectory
        self.covariance = np.zeros((6, 6))  # ROS reads this as unknown

    def track(self, frame: Frame) -> Pose | None:
        return self.trajectory.at(frame.stamp_ns)


def pose_source(settings: SlamSettings) -> PoseSource:
    if settings.poses == "slam":
        return Odometry()
    return GivenPoses(read_trajectory(Path(settings.poses)))
