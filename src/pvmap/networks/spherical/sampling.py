"""Farthest-point sampling."""

import numpy as np

from pvmap.common.compiling import jit

LEAF = 64


def farthest_points(points: np.ndarray, min_spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """Samples until no point is `min_spacing` from the sample; returns indices and spacings.

    A point's spacing is its distance from those picked before it, so each coarser sample is a
    prefix. The result does not depend on the points' order.
    """
    if not len(points):
        return np.zeros(0, np.int64), np.zeros(0, np.float32)
    cells = np.floor((points - points.min(axis=0)) / (8 * min_spacing))
    compact = np.lexsort([*points.T, *cells.T])
    picks, squares = _sample(np.ascontiguousarray(points[compact].T, np.float32), min_spacing**2)
    return compact[picks], np.sqrt(squares)


@jit(fastmath={"reassoc", "contract", "nsz"})
def _sample(xyz: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """Samples points that come in compact leaves. A pick updates only the leaves near it."""
    count = xyz.shape[1]
    leaves = -(-count // LEAF)
    low, high = np.empty((3, leaves), np.float32), np.empty((3, leaves), np.float32)
    for leaf in range(leaves):
        for axis in range(3):
            part = xyz[axis, leaf * LEAF : (leaf + 1) * LEAF]
            low[axis, leaf], high[axis, leaf] = part.min(), part.max()
    nearest, worst = np.full(count, 1e30, np.float32), np.full(leaves, 1e30, np.float32)
    picks, squares, picked = np.empty(count, np.int64), np.empty(count, np.float32), 0
    while picked < count:
        start = worst.argmax() * LEAF
        best = start + nearest[start : start + LEAF].argmax()
        if nearest[best] < least:
            break
        picks[picked], squares[picked], picked = best, nearest[best], picked + 1
        x, y, z = xyz[0, best], xyz[1, best], xyz[2, best]
        for leaf in range(leaves):
            dx = max(low[0, leaf] - x, x - high[0, leaf], 0)
            dy = max(low[1, leaf] - y, y - high[1, leaf], 0)
            dz = max(low[2, leaf] - z, z - high[2, leaf], 0)
            if dx * dx + dy * dy + dz * dz < worst[leaf]:
                furthest = np.float32(0)
                for i in range(leaf * LEAF, min((leaf + 1) * LEAF, count)):
                    square = (xyz[0, i] - x) ** 2 + (xyz[1, i] - y) ** 2 + (xyz[2, i] - z) ** 2
                    nearest[i] = min(nearest[i], square)
                    furthest = max(furthest, nearest[i])
                worst[leaf] = furthest
    return picks[:picked], squares[:picked]
