"""Finding up in outdoor clouds, where the network is unsure, from the ground's smoothness."""

import numpy as np

MAX_POINTS, CELLS = 50_000, 40
MIN_WIDTH_M, MIN_FLATNESS, MIN_CONTRAST = 10, 3.5, 1.3


def up_from_ground(points_m: np.ndarray) -> np.ndarray | None:
    """Returns the up direction of a wide, flat cloud, or None for any other cloud.

    Up lies along the thinnest principal axis, and the smoother side is the ground. The points must
    be in random order.
    """
    points = points_m[:MAX_POINTS] - np.median(points_m[:MAX_POINTS], axis=0)
    distances = np.linalg.norm(points, axis=1)
    points = points[distances <= np.quantile(distances, 0.98)]
    axes = np.linalg.eigh(np.cov(points.T))[1].T
    places = points @ axes.T
    thickness, width, _ = np.ptp(np.percentile(places, [1, 99], axis=0), axis=0)
    if width < max(MIN_WIDTH_M, MIN_FLATNESS * thickness):
        return None
    cells = np.floor((places[:, 1:] - places[:, 1:].min(axis=0)) / (width / CELLS)).astype(np.int64)
    keys = cells[:, 0] << 32 | cells[:, 1]
    below, above = (_roughness(keys, sign * places[:, 0]) for sign in (1, -1))
    if max(below, above) <= MIN_CONTRAST * min(below, above):
        return None
    return axes[0] if below < above else -axes[0]


def _roughness(keys: np.ndarray, heights: np.ndarray) -> float:
    """Returns the mean height difference between the lowest points of neighbouring cells."""
    cells, rows = np.unique(keys, return_inverse=True)
    lowest = np.full(len(cells), np.inf)
    np.minimum.at(lowest, rows, heights)
    steps = np.abs(np.diff(lowest))[np.diff(cells) == 1]
    return float(steps.sum() / max(len(steps), 1))
