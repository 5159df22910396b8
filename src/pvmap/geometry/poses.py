"""Rigid transforms as 4x4 matrices. `T_a_b` takes points from frame b to frame a."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

Pose = np.ndarray


def make_pose(position: Sequence[float] | np.ndarray, rotation: Rotation) -> Pose:
    pose = np.eye(4)
    pose[:3, :3] = rotation.as_matrix()
    pose[:3, 3] = position
    return pose


def rotation_of(pose: Pose) -> Rotation:
    return Rotation.from_matrix(pose[:3, :3])


def transform(pose: Pose, points: np.ndarray) -> np.ndarray:
    return points @ pose[:3, :3].T + pose[:3, 3]


def motion_between(first: Pose, second: Pose) -> tuple[float, float]:
    """The distance in metres and the turn in degrees from one pose to another."""
    step = np.linalg.inv(first) @ second
    cosine = np.clip((np.trace(step[:3, :3]) - 1) / 2, -1, 1)
    return float(np.linalg.norm(step[:3, 3])), float(np.degrees(np.arccos(cosine)))


def interpolate(first: Pose, second: Pose, fraction: float) -> Pose:
    turn = (rotation_of(first).inv() * rotation_of(second)).as_rotvec()
    position = (1 - fraction) * first[:3, 3] + fraction * second[:3, 3]
    return make_pose(position, rotation_of(first) * Rotation.from_rotvec(fraction * turn))
