"""The rough place and heading at which a user says that the camera is."""

from typing import NamedTuple

import numpy as np

from pvmap.geometry.poses import Pose
from pvmap.geometry.surface import levelling_pose

MAX_ERROR_M, MAX_ERROR_DEGREES = 1.5, 45.0


class InitialPose(NamedTuple):
    """A camera's pose in the main piece, of which height and tilt are not known."""

    T_map_camera: Pose
    up: np.ndarray

    def errors(self, poses: np.ndarray) -> np.ndarray:
        """Returns how far one pose or many are from it, as shares of the error that it may have."""
        level = levelling_pose(self.up)
        theirs, ours = level @ poses, level @ self.T_map_camera
        distances_m = np.linalg.norm(theirs[..., :2, 3] - ours[:2, 3], axis=-1)
        turns = np.abs(np.angle(_heading(theirs) / _heading(ours), deg=True))
        return np.maximum(distances_m / MAX_ERROR_M, turns / MAX_ERROR_DEGREES)

    def allows(self, T_map_camera: Pose) -> bool:
        return bool(self.errors(T_map_camera) <= 1)


def _heading(level_poses: np.ndarray) -> np.ndarray:
    """Returns where cameras face, as x + iy. One that looks down faces its image's top."""
    ahead = level_poses[..., :2, 2] - 0.2 * level_poses[..., :2, 1]
    return ahead[..., 0] + 1j * ahead[..., 1] + 1e-12
