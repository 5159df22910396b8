"""Finds a rough pose from the features of two views, when there is no good prediction."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from pvmap.common.compiling import jit
from pvmap.geometry.poses import Pose
from pvmap.slam.frontend.features import BITS, Features, hamming_distance

MAX_MATCHES, SEEDS = 150, 30
MIN_INLIERS = 5
STRETCH, TOLERANCE = 0.02, 0.025  # of a point's range
MIN_APART_M = 0.04


class Match(NamedTuple):
    """A pose, and the number of pairs of features that agree with it."""

    pose: Pose
    inliers: int


def match(ours: Features, theirs: Features) -> Match | None:
    """Returns T_theirs_ours, or None if too few pairs of features agree on one.

    Right pairs keep their distances from one another. Starting from the pairs that do so with most
    others finds them even if nine in ten are wrong (second-order compatibility; Chen et al., 2022).
    """
    if min(len(ours.points), len(theirs.points)) < MIN_INLIERS:
        return None
    our_indices, their_indices = _mutual_nearest(ours.descriptors, theirs.descriptors)
    source, target = ours.points[our_indices], theirs.points[their_indices]
    ranges_m, apart_m = np.maximum(source[:, 2], target[:, 2]), cdist(source, source)
    allowed_m = STRETCH * (ranges_m[:, None] + ranges_m) / 2
    fit = (np.abs(apart_m - cdist(target, target)) < allowed_m) & (apart_m > MIN_APART_M)
    shared = fit * (fit.astype(np.float32) @ fit.astype(np.float32))
    first = np.argsort(-shared.sum(axis=1), kind="stable")[:SEEDS]
    second = shared[first].argmax(axis=1)
    others = np.argsort(-shared[first] * shared[second], axis=1, kind="stable")[:, :3]
    sets = np.column_stack([first, second, others])
    trials = _rigid_fits(source[sets], target[sets])
    residuals = trials[:, :3, :3] @ source.T + trials[:, :3, 3:] - target.T
    inliers = np.sum(residuals**2, axis=1) < (TOLERANCE * ranges_m) ** 2
    best = inliers[inliers.sum(axis=1).argmax()]
    if best.sum() < MIN_INLIERS:
        return None
    return Match(_rigid_fits(source[None, best], target[None, best])[0], int(best.sum()))


def _mutual_nearest(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the indices of the most similar descriptors that are each other's nearest."""
    nearest, ours_least, theirs_least = _nearest(ours.view(np.uint64), theirs.view(np.uint64))
    mutual = np.flatnonzero(ours_least == theirs_least[nearest])
    best = mutual[np.argsort(ours_least[mutual], kind="stable")[:MAX_MATCHES]]
    return best, nearest[best]


@jit()
def _nearest(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the nearest of theirs to each of ours, and both sides' least distances.

    It is several times as fast as OpenCV's matcher.
    """
    codes, theirs_least = np.empty(len(ours), np.int64), np.full(len(theirs), BITS)
    for i in range(len(ours)):
        code = BITS << 32  # a distance above an index, so that one minimum finds both
        for j in range(len(theirs)):
            distance = hamming_distance(ours, i, theirs, j)
            code, theirs_least[j] = min(code, distance << 32 | j), min(theirs_least[j], distance)
        codes[i] = code
    return codes & 0xFFFFFFFF, codes >> 32, theirs_least


def _rigid_fits(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Returns the least-squares transform (Kabsch) for each of a stack (fits, n, 3) of points."""
    sources, targets = sources.astype(float), targets.astype(float)
    source_centres, target_centres = sources.mean(axis=1), targets.mean(axis=1)
    left, _, right = np.linalg.svd(targets.swapaxes(1, 2) @ (sources - source_centres[:, None]))
    left[..., 2] *= np.linalg.det(left @ right)[:, None]  # a rotation, never a mirror
    fits = np.tile(np.eye(4), (len(sources), 1, 1))
    fits[:, :3, :3] = left @ right
    fits[:, :3, 3] = target_centres - np.einsum("fij,fj->fi", fits[:, :3, :3], source_centres)
    return fits
