"""Estimates surface normals from a depth image, and the up direction from the normals."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose, make_pose
from pvmap.geometry.up import Z

# Cameras on robots and in hands look down far more often than up.
USUAL_UP = np.array([0, -np.cos(np.radians(20)), -np.sin(np.radians(20))])
COARSE_PIXELS = 80 * 60


def surface_normals(points: np.ndarray) -> np.ndarray:
    """Returns an organised cloud's unit normals, facing the camera; zero beside holes."""
    along_u = cv2.Sobel(points, cv2.CV_32F, 1, 0, borderType=cv2.BORDER_REPLICATE)
    along_v = cv2.Sobel(points, cv2.CV_32F, 0, 1, borderType=cv2.BORDER_REPLICATE)
    normals = np.cross(along_v, along_u)
    length = np.sqrt(np.einsum("...i,...i", normals, normals))
    valid = cv2.erode(np.ascontiguousarray(points[..., 2]), np.ones((3, 3))) > 0
    return normals * (valid / np.maximum(length, np.float32(1e-12)))[..., None]


def coarse_normals(frame: Frame) -> np.ndarray:
    """Returns a small image of smoothed normals, shorter than one where surfaces meet."""
    points = frame.shrunk(frame.rgb.size, COARSE_PIXELS).points
    return cv2.GaussianBlur(surface_normals(points), (0, 0), 0.8)


def flat_normals(normals: np.ndarray) -> np.ndarray:
    """Returns the normals of flat areas as unit rows, without those shortened by smoothing."""
    normals = normals.reshape(-1, 3)
    length = np.linalg.norm(normals, axis=1)
    return normals[length > 0.7] / length[length > 0.7, None]


def up_direction(normals: np.ndarray, guess: np.ndarray = USUAL_UP) -> np.ndarray:
    """Returns the axis near `guess` to which most normals are parallel or perpendicular.

    After Gupta, Arbelaez and Malik (CVPR 2013), with a weak pull towards the guess, which decides
    what a single bare wall leaves open.
    """
    normals = flat_normals(normals)
    pull = 0.005 * max(len(normals), 1) * np.outer(guess, guess)
    up = guess
    for tolerance in np.radians([45, 45, 30, 30, 15, 15, 10]):
        alignment = np.abs(normals @ up)
        level = normals[alignment > np.cos(tolerance)]
        upright = normals[alignment < np.sin(tolerance)]
        _, axes = np.linalg.eigh(upright.T @ upright - level.T @ level - pull)
        up = axes[:, 0] if axes[:, 0] @ guess > 0 else -axes[:, 0]
    return up


def manhattan_share(normals: np.ndarray, up: np.ndarray) -> float:
    """Returns the share of unit normals within 10 degrees of horizontal or vertical."""
    along = np.abs(normals @ up)
    return np.count_nonzero((along > 0.985) | (along < 0.174)) / max(len(normals), 1)


def levelling_pose(up: np.ndarray) -> Pose:
    """Returns, as a pose, the smallest rotation that takes `up` to z."""
    return make_pose(np.zeros(3), Rotation.align_vectors(Z, up)[0])


def levelling_rotation(up: np.ndarray) -> np.ndarray:
    """Returns R_level_camera, which leads to x forward, y left and z up (REP 103)."""
    # Looking straight down or up, forward is where the top or bottom of the image points.
    heading = np.array([0, 0, 1.0]) if abs(up[2]) < 0.99 else np.array([0, up[2], 0])
    left = np.cross(up, heading)
    left /= np.linalg.norm(left)
    return np.stack([np.cross(left, up), left, up])
