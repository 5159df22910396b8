"""Rigid transforms as 4x4 matrices. `T_a_b` takes points from frame b to frame a."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

Pose = np.ndarray

TYPICAL_RANGE_M = 3.0
R_BODY_OPTICAL = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # REP 103


def make_pose(position: Sequence[float] | np.ndarray, rotation: Rotation) -> Pose:
    pose = np.eye(4)
    pose[:3, :3] = rotation.as_matrix()
    pose[:3, 3] = position
    return pose


T_BODY_OPTICAL = make_pose((0, 0, 0), R_BODY_OPTICAL)


def mounted(origin: Sequence[float]) -> Pose:
    """Returns T_base_optical of a camera at a URDF origin: x, y, z, roll, pitch and yaw."""
    return make_pose(origin[:3], Rotation.from_euler("xyz", origin[3:]) * R_BODY_OPTICAL)


def rotation_of(pose: Pose) -> Rotation:
    return Rotation.from_matrix(pose[:3, :3])


def transform(pose: Pose, points: np.ndarray) -> np.ndarray:
    """Applies a pose to an array of points (..., 3)."""
    return points @ pose[:3, :3].T + pose[:3, 3]


def motion_between(first: Pose, second: Pose) -> tuple[float, float]:
    """Returns the distance in metres and the angle in degrees from one pose to another."""
    step = np.linalg.inv(first) @ second
    cosine = np.clip((np.trace(step[:3, :3]) - 1) / 2, -1, 1)
    return float(np.linalg.norm(step[:3, 3])), float(np.degrees(np.arccos(cosine)))


def displacements_m(poses: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Returns roughly how far the scene in view moves between two poses, or two arrays of them."""
    change = poses - others
    turns = np.linalg.norm(change[..., :3, :3], axis=(-2, -1)) / np.sqrt(2)
    shifts = change[..., :3, 3] + TYPICAL_RANGE_M * change[..., :3, 2]
    return np.maximum(np.linalg.norm(shifts, axis=-1), turns * TYPICAL_RANGE_M / 2)


def is_within(first: Pose, second: Pose, metres: float, degrees: float) -> bool:
    """Returns whether two poses differ by less than both a distance and an angle."""
    distance_m, angle_degrees = motion_between(first, second)
    return distance_m < metres and angle_degrees < degrees


def interpolate(first: Pose, second: Pose, fraction: float) -> Pose:
    """Blends two poses, linearly in position and by slerp in rotation. Past 1, it extrapolates."""
    rotvec = cv2.Rodrigues(first[:3, :3].T @ second[:3, :3])[0]  # far faster than SciPy
    pose = (1 - fraction) * first + fraction * second
    rotation = first[:3, :3] @ cv2.Rodrigues(fraction * rotvec)[0]
    # Orthonormalise, or rounding errors would accumulate over repeated predictions.
    left, _, right = np.linalg.svd(rotation)
    pose[:3, :3], pose[3] = left @ right, (0, 0, 0, 1)
    return pose


def cross_matrix(vector: np.ndarray) -> np.ndarray:
    """Returns the skew-symmetric matrix M for which M @ v equals np.cross(vector, v)."""
    x, y, z = vector
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])


def transform_covariance(T_a_b: Pose, covariance: np.ndarray) -> np.ndarray:
    """Moves a twist's covariance (translation, rotation) from frame b to a, by the adjoint."""
    adjoint = np.kron(np.eye(2), T_a_b[:3, :3])
    adjoint[:3, 3:] = cross_matrix(T_a_b[:3, 3]) @ T_a_b[:3, :3]
    return adjoint @ covariance @ adjoint.T
