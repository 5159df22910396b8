"""What a depth image says about surfaces: their normals, and which way is up."""

import cv2
import numpy as np

# Cameras on robots and in hands look down far more often than up.
USUAL_UP = np.array([0, -np.cos(np.radians(20)), -np.sin(np.radians(20))])


def surface_normals(points: np.ndarray) -> np.ndarray:
    """Unit normals of an organised cloud that face the camera; zero next to missing points."""
    along_u = cv2.Sobel(points, cv2.CV_32F, 1, 0, borderType=cv2.BORDER_REPLICATE)
    along_v = cv2.Sobel(points, cv2.CV_32F, 0, 1, borderType=cv2.BORDER_REPLICATE)
    normals = np.cross(along_v, along_u)
    length = np.sqrt(np.einsum("...i,...i", normals, normals))
    whole = cv2.erode(np.ascontiguousarray(points[..., 2]), np.ones((3, 3))) > 0
    return normals * (whole / np.maximum(length, np.float32(1e-12)))[..., None]


def up_direction(normals: np.ndarray, guess: np.ndarray = USUAL_UP) -> np.ndarray:
    """The axis near `guess` that most surfaces are level with or parallel to.

    After Gupta, Arbelaez and Malik (CVPR 2013), with a weak pull towards the guess, which decides
    what a single bare wall leaves open.
    """
    normals = normals.reshape(-1, 3)
    length = np.linalg.norm(normals, axis=1)
    flat = length > 0.7  # smoothing shortens normals where they disagree
    normals = normals[flat] / length[flat, None]
    pull = 0.005 * max(len(normals), 1) * np.outer(guess, guess)
    up = guess
    for tolerance in np.radians([45, 45, 30, 30, 15, 15, 10]):
        alignment = np.abs(normals @ up)
        level, upright = (
            normals[alignment > np.cos(tolerance)],
            normals[alignment < np.sin(tolerance)],
        )
        _, axes = np.linalg.eigh(upright.T @ upright - level.T @ level - pull)
        up = axes[:, 0] if axes[:, 0] @ guess > 0 else -axes[:, 0]
    return up


def levelling_rotation(up: np.ndarray) -> np.ndarray:
    """R_level_camera: into axes with x forward, y left and z up (REP 103)."""
    # Looking straight down or up, forward is where the top or bottom of the image points.
    heading = np.array([0, 0, 1.0]) if abs(up[2]) < 0.99 else np.array([0, up[2], 0])
    left = np.cross(up, heading)
    left /= np.linalg.norm(left)
    return np.stack([np.cross(left, up), left, up])
