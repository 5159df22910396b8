"""Rigid transforms as 4x4 matrices. `T_a_b` takes points from frame b to frame a."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

Pose = np.ndarray

R_BODY_OPTICAL = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # REP 103


def make_pose(position: Sequence[float] | np.ndarray, rotation: Rotation) -> Pose:
    pose = np.eye(4)
    pose[:3, :3] = rotation.as_matrix()
    pose[:3, 3] = position
    return pose


T_BODY_OPTICAL = make_pose((0, 0, 0), R_BODY_OPTICAL)


def mounted(origin: Sequence[float]) -> Pose:
    """T_base_optical of a camera at a URDF origin: x, y, z, roll, pitch and yaw."""
    return make_pose(origin[:3], Rotation.from_euler("xyz", origin[3:]) * R_BODY_OPTICAL)


def rotation_of(pose: Pose) -> Rotation:
    return Rotation.from_matrix(pose[:3, :3])


def transform(pose: Pose, points: np.ndarray) -> np.ndarray:
    return points @ pose[:3, :3].T + pose[:3, 3]


def motion_between(first: Pose, second: Pose) -> tuple[float, float]:
    """The distance in metres and the turn in degrees from one pose to another."""
    step = np.linalg.inv(first) @ second
    cosine = np.clip((np.trace(step[:3, :3]) - 1) / 2, -1, 1)
    return float(np.linalg.norm(step[:3, 3])), float(np.degrees(np.arccos(cosine)))


def is_within(first: Pose, second: Pose, metres: float, degrees: float) -> bool:
    distance_m, turn_degrees = motion_between(first, second)
    return distance_m < metres and turn_degrees < degrees


def interpolate(first: Pose, second: Pose, fraction: float) -> Pose:
    turn = cv2.Rodrigues(first[:3, :3].T @ second[:3, :3])[0]  # far faster than SciPy
    pose = (1 - fraction) * first + fraction * second
    turned = first[:3, :3] @ cv2.Rodrigues(fraction * turn)[0]
    # Made a true rotation again, or rounding errors would feed on themselves in predictions.
    left, _, right = np.linalg.svd(turned)
    pose[:3, :3], pose[3] = left @ right, (0, 0, 0, 1)
    return pose


def cross_matrix(vector: np.ndarray) -> np.ndarray:
    x, y, z = vector
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])


def carried_covariance(T_a_b: Pose, covariance: np.ndarray) -> np.ndarray:
    """The covariance of a small motion (shift, turn) in frame b, as one in frame a."""
    adjoint = np.kron(np.eye(2), T_a_b[:3, :3])
    adjoint[:3, 3:] = cross_matrix(T_a_b[:3, 3]) @ T_a_b[:3, :3]
    return adjoint @ covariance @ adjoint.T
