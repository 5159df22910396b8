"""A robot's own odometry, as poses of its camera."""

import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.geometry.poses import Pose, interpolate, make_pose
from pvmap.geometry.trajectory import Trajectory

R_BODY_OPTICAL = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # REP 103
KEPT_POSES = 2000
MAX_LATE_NS = 100_000_000  # a frame may overtake the odometry by so much


class Wheels:
    def __init__(self, mount: list[float], T_odom_base: Trajectory | None = None) -> None:
        """`mount` is the camera on the base: x, y, z, roll, pitch and yaw, as in a URDF."""
        turn = Rotation.from_euler("xyz", mount[3:]) * R_BODY_OPTICAL
        self.T_base_camera = make_pose(mount[:3], turn)
        self._log = T_odom_base or Trajectory()

    def add(self, stamp_ns: int, T_odom_base: Pose) -> None:
        self._log.overwrite(stamp_ns, T_odom_base)
        del self._log.stamps_ns[:-KEPT_POSES], self._log.poses[:-KEPT_POSES]

    def camera_at(self, stamp_ns: int) -> Pose | None:
        log, base = self._log, self._log.at(stamp_ns)
        if base is None and len(log) > 1 and 0 < stamp_ns - log.stamps_ns[-1] <= MAX_LATE_NS:
            before = max(
                int(np.searchsorted(log.stamps_ns, log.stamps_ns[-1] - MAX_LATE_NS)) - 1, 0
            )
            start_ns, end_ns = log.stamps_ns[before], log.stamps_ns[-1]
            share = (stamp_ns - start_ns) / max(end_ns - start_ns, 1)
            base = interpolate(log.poses[before], log.poses[-1], share)
        return None if base is None else base @ self.T_base_camera
