"""A robot's own odometry, as poses of its camera."""

from collections.abc import Sequence

import numpy as np

from pvmap.geometry.poses import Pose, mounted
from pvmap.geometry.trajectory import Trajectory

KEPT_POSES = 2000
MAX_LATE_NS = 100_000_000  # how far odometry is extrapolated for a frame that arrives before it


class WheelOdometry:
    """A buffer of the base's odometry poses, which gives the camera's pose at any stamp."""

    def __init__(self, mount: Sequence[float] = (), T_odom_base: Trajectory | None = None) -> None:
        """`mount` is the camera on the base, as in a URDF. Without one, poses are the camera's."""
        self.T_base_camera = mounted(mount) if mount else None
        self.T_map_odom: Pose | None = None  # where an earlier SLAM last placed this odometry
        self._log = T_odom_base or Trajectory()

    def add(self, stamp_ns: int, T_odom_base: Pose) -> None:
        self._log.overwrite(stamp_ns, T_odom_base)
        self._log.keep_last(KEPT_POSES)

    def add_camera(self, stamp_ns: int, T_odom_camera: Pose) -> None:
        """Adds an odometry pose that is given for the camera instead of the base."""
        mount = np.eye(4) if self.T_base_camera is None else self.T_base_camera
        self.add(stamp_ns, T_odom_camera @ np.linalg.inv(mount))

    def camera_at(self, stamp_ns: int) -> Pose | None:
        """Returns T_odom_camera at a stamp, or None if the odometry does not cover it."""
        base = self._log.at(stamp_ns, max_ahead_ns=MAX_LATE_NS)
        return base if base is None or self.T_base_camera is None else base @ self.T_base_camera
