"""The Manhattan frame of a scene: the directions of its floors and walls."""

import numpy as np

CANDIDATES = 200


def dominant_axes(normals: np.ndarray) -> np.ndarray:
    """Returns, as rows, the three perpendicular axes that most unit normals lie along.

    The sign of each axis is arbitrary.
    """
    first = _best_supported(normals, normals)
    across = normals - np.outer(normals @ first, first)
    across = across[np.linalg.norm(across, axis=1) > 0.9]
    across = np.vstack([across, np.cross(first, np.eye(3)[np.abs(first).argmin()])])
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    second = _best_supported(across, normals)
    axes = np.array([first, second, np.cross(first, second)])
    for tolerance in np.radians([20, 15, 10, 10]):
        along = normals @ axes.T
        signs = np.sign(along) * (np.abs(along) > np.cos(tolerance))
        left, _, right = np.linalg.svd(signs.T @ normals + axes)  # orthogonal Procrustes
        axes = left @ right
    return axes


def _best_supported(candidates: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Returns the candidate direction with the most normals within 12 degrees of its axis."""
    candidates = candidates[:: max(len(candidates) // CANDIDATES, 1)]
    votes = np.sum(np.abs(candidates @ normals.T) > np.cos(np.radians(12)), axis=1)
    return candidates[votes.argmax()]
