"""Estimates the up direction and the floor's height from the surfels of some views."""

import numpy as np

from pvmap.geometry.poses import Pose
from pvmap.geometry.surface import levelling_pose, up_direction
from pvmap.geometry.up import degrees_between, error_degrees
from pvmap.slam.frontend.surfels import Surfels, merged

# Up is taken to be within 45 degrees of this: from looking 15 degrees up to 75 down.
LIKELY_UP = np.array([0, -np.cos(np.radians(30)), -np.sin(np.radians(30))])
FLOOR_THICKNESS_M = 0.03
MIN_FLOOR_SHARE = 0.005
OUTLIER_PERCENT = 0.5  # of the points are outliers, such as reflections
FACING_UP = np.cos(np.radians(20))


def ground_transform(
    views: list[tuple[Surfels, Pose]], guess: np.ndarray | None = None, is_sensed: bool = False
) -> Pose:
    """Returns the smallest transform of the poses' frame that puts z up and the floor at zero.

    Without a `guess` of up in that frame, the camera is taken to be about upright. A guess that
    `is_sensed` is kept, unless the surfaces differ from it by more than their own error.
    """
    scene = merged(views)
    if not len(scene.points):
        return np.eye(4) if guess is None else levelling_pose(guess)
    if guess is None:
        guess = np.sum([pose[:3, :3] @ LIKELY_UP for _, pose in views], axis=0)
    up = up_direction(scene.normals, guess := guess / np.linalg.norm(guess))
    if is_sensed and degrees_between(up, guess) < error_degrees(len(views)):
        up = guess
    move = levelling_pose(up)
    move[2, 3] = -_floor_height(scene.points @ up, scene.normals @ up > FACING_UP)
    return move


def _floor_height(heights_m: np.ndarray, faces_up: np.ndarray) -> float:
    """Returns the height of a level surface at the bottom of the scene, or else of the bottom."""
    bottom_m = np.percentile(heights_m, OUTLIER_PERCENT)
    low = np.sort(heights_m[faces_up & (heights_m < bottom_m + 5 * FLOOR_THICKNESS_M)])
    if len(low) < MIN_FLOOR_SHARE * len(heights_m):
        return float(bottom_m)
    ends = np.searchsorted(low, low + 2 * FLOOR_THICKNESS_M)
    densest = np.argmax(ends - np.arange(len(low)))
    return float(np.median(low[densest : ends[densest]]))
