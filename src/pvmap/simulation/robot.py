"""A round robot with a differential drive, a low camera and noisy wheel odometry."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.geometry.poses import R_BODY_OPTICAL, Pose, make_pose
from pvmap.simulation.materials import Part
from pvmap.simulation.mesh import Mesh

RADIUS_M, HEIGHT_M, GROUND_CLEARANCE_M = 0.17, 0.4, 0.02
T_BASE_CAMERA = make_pose((0.1, 0, 0.35), R_BODY_OPTICAL)
# Forwards and about z, in metres, radians and seconds.
MAX_VELOCITY, MAX_ACCELERATION = np.array([0.5, 1.5]), np.array([1.0, 3.0])
SCALE_ERROR, VEER_PER_M = 0.03, 0.015  # of the odometry, at most. They stay the same for a run
SLIP = 0.05  # the standard deviation of each reading, as a share of it
CELL_M, BACKED_OFF_M = 0.01, 0.03


class Obstacles:
    """What the robot can run into, as a distance field over the floor."""

    def __init__(self, parts: Sequence[Part]) -> None:
        mesh = Mesh(parts)
        corners = mesh.vertices[mesh.triangles]
        z = corners[..., 2]
        in_the_way = corners[(z.max(axis=1) > GROUND_CLEARANCE_M) & (z.min(axis=1) < HEIGHT_M)]
        self._origin = mesh.vertices[:, :2].min(axis=0)
        free = np.ones(self._cells(mesh.vertices).max(axis=0)[::-1] + 1, np.uint8)
        cv2.polylines(free, list(self._cells(in_the_way)), True, 0)
        self._distances_m = CELL_M * cv2.distanceTransform(free, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)

    def clearance_m(self, position: np.ndarray) -> float:
        """Returns the gap between the rim of a robot at this place and the nearest obstacle."""
        column, row = self._cells(position)
        return float(self._distances_m[row, column]) - RADIUS_M

    def _cells(self, points: np.ndarray) -> np.ndarray:
        return np.rint((points[..., :2] - self._origin) / CELL_M).astype(np.int32)


class Robot:
    """A robot's true pose, and the pose that its wheels report. Both are x, y and yaw."""

    def __init__(self, obstacles: Obstacles, start: np.ndarray, seed: int) -> None:
        self.pose, self.odometry = start, np.zeros(3)
        self.velocity, self.measured_velocity = np.zeros(2), np.zeros(2)
        self.bumps, self._is_blocked = 0, False
        self._obstacles, self._random = obstacles, np.random.default_rng(seed)
        self._wheel_errors = np.diag(1 + SCALE_ERROR * self._random.uniform(-1, 1, 2))
        self._wheel_errors[1, 0] = VEER_PER_M * self._random.uniform(-1, 1)

    @property
    def T_flat_camera(self) -> Pose:
        return planar_pose(self.pose) @ T_BASE_CAMERA

    def drive(self, command: Sequence[float], seconds: float) -> None:
        """Follows a velocity for a moment, as far as the motors can. An obstacle stops it dead."""
        change = np.clip(command, -MAX_VELOCITY, MAX_VELOCITY) - self.velocity
        self.velocity += np.clip(change, -MAX_ACCELERATION * seconds, MAX_ACCELERATION * seconds)
        pose = _advanced(self.pose, self.velocity * seconds)
        if (clearance_m := self._obstacles.clearance_m(pose)) > 0:
            self.pose, self._is_blocked = pose, self._is_blocked and clearance_m < BACKED_OFF_M
        else:
            self.bumps += not self._is_blocked
            self.velocity, self._is_blocked = np.zeros(2), True
        slip = 1 + SLIP * self._random.standard_normal(2)
        self.measured_velocity = slip * (self._wheel_errors @ self.velocity)
        self.odometry = _advanced(self.odometry, self.measured_velocity * seconds)


def planar_pose(pose: np.ndarray) -> Pose:
    """Returns the transform of an x, y and yaw on the floor."""
    return make_pose((*pose[:2], 0), Rotation.from_euler("z", pose[2]))


def _advanced(pose: np.ndarray, step: np.ndarray) -> np.ndarray:
    distance, turn = step
    heading = pose[2] + turn / 2
    return pose + np.array([distance * np.cos(heading), distance * np.sin(heading), turn])
