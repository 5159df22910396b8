"""A rough pose of one piece in another, which rules out all others."""

from typing import NamedTuple

import numpy as np

from pvmap.geometry.poses import Pose
from pvmap.slam.frontend.initial_pose import MAX_ERROR_M, InitialPose
from pvmap.slam.registration.scan import MAX_RANGE_M
from pvmap.slam.registration.submap import Submap


class Prior(NamedTuple):
    """One camera's pose in the source's frame, and roughly in the target's."""

    T_source_camera: Pose
    initial: InitialPose

    def allows(self, T_target_source: np.ndarray) -> np.ndarray:
        """Says whether one pose or each of many is near enough."""
        return self.initial.errors(T_target_source @ self.T_source_camera) <= 1

    def allows_turn(self, T_target_source: Pose) -> bool:
        pose = T_target_source @ self.T_source_camera
        pose[:3, 3] = self.initial.T_map_camera[:3, 3]
        return self.initial.allows(pose)

    def allows_overlap(self, source: Submap, target: Submap) -> bool:
        ours = np.linalg.norm(source.foci - self.T_source_camera[:3, 3], axis=1)
        theirs = np.cross(target.foci - self.initial.T_map_camera[:3, 3], self.initial.up)
        return np.linalg.norm(theirs, axis=1).min() < ours.max() + MAX_ERROR_M + MAX_RANGE_M / 2
