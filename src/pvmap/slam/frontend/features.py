"""ORB features, which give a rough pose when there is no good prediction."""

from dataclasses import dataclass

import cv2
import numpy as np

from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose

MAX_FEATURES = 500
MAX_DIFFERING_BITS = 64
USUAL_DEVIATION, MAX_GAIN = 20, 4  # in grey levels
RANSAC_TRIALS = 300
MIN_INLIERS = 8
TOLERANCE = 0.03  # of a point's range


@dataclass(frozen=True, eq=False)
class Features:
    """The ORB descriptors of a view's corners, and the corners' 3D positions."""

    points: np.ndarray  # (n, 3) metres, in the camera's frame
    descriptors: np.ndarray  # (n, 32) uint8


def detect_features(grey: np.ndarray, frame: Frame) -> Features:
    """Returns the ORB corners that have a depth. `grey` is the frame's colour image in grey."""
    depth = cv2.resize(frame.depth, grey.shape[::-1], interpolation=cv2.INTER_NEAREST)
    detector = cv2.ORB.create(
        MAX_FEATURES, nlevels=4, edgeThreshold=16, patchSize=21, fastThreshold=7
    )
    # Detect only near depth readings. Corners that fall into small holes are dropped below.
    near_reading = cv2.dilate((depth > 0).astype(np.uint8) * 255, np.ones((5, 5)))
    corners, descriptors = detector.detectAndCompute(_stretched(grey), near_reading)
    if not corners:
        return Features(np.empty((0, 3)), np.empty((0, 32), np.uint8))
    u, v = np.rint([corner.pt for corner in corners]).astype(int).T
    points = frame.camera.back_project(depth)[v, u]
    measured = points[:, 2] > 0
    return Features(points[measured].astype(float), descriptors[measured])


def relative_pose(ours: Features, theirs: Features) -> Pose | None:
    """Returns T_theirs_ours by RANSAC on matched features, or None if there are too few inliers."""
    our_indices, their_indices = _matches(ours.descriptors, theirs.descriptors)
    if len(our_indices) < MIN_INLIERS:
        return None
    source, target = ours.points[our_indices], theirs.points[their_indices]
    triples = np.random.default_rng(0).integers(len(source), size=(RANSAC_TRIALS, 3))
    trials = _rigid_fits(source[triples], target[triples])
    residuals = trials[:, :3, :3] @ source.T + trials[:, :3, 3:] - target.T
    inliers = np.sum(residuals**2, axis=1) < TOLERANCE**2 * np.sum(source**2, axis=1)
    best = inliers[inliers.sum(axis=1).argmax()]
    if best.sum() < MIN_INLIERS:
        return None
    return _rigid_fits(source[None, best], target[None, best])[0]


def _stretched(grey: np.ndarray) -> np.ndarray:
    """Stretches the contrast of a faint image, which would otherwise give no corners."""
    mean, deviation = (value.item() for value in cv2.meanStdDev(grey))
    if (gain := min(USUAL_DEVIATION / (deviation + 0.1), MAX_GAIN)) <= 1:
        return grey
    return cv2.addWeighted(cv2.GaussianBlur(grey, (3, 3), 0), gain, grey, 0, 128 - gain * mean)


def _matches(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Returns the indices (2, n) of descriptors that are mutual nearest neighbours, and close."""
    matcher = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)
    nearest = matcher.match(ours, theirs) if len(ours) and len(theirs) else []
    pairs = [(m.queryIdx, m.trainIdx) for m in nearest if m.distance <= MAX_DIFFERING_BITS]
    return np.array(pairs, int).reshape(-1, 2).T


def _rigid_fits(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Returns the least-squares transform (Kabsch) for each of a stack (fits, n, 3) of points."""
    source_centres, target_centres = sources.mean(axis=1), targets.mean(axis=1)
    left, _, right = np.linalg.svd(targets.swapaxes(1, 2) @ (sources - source_centres[:, None]))
    left[..., 2] *= np.linalg.det(left @ right)[:, None]  # a rotation, never a mirror
    fits = np.tile(np.eye(4), (len(sources), 1, 1))
    fits[:, :3, :3] = left @ right
    fits[:, :3, 3] = target_centres - np.einsum("fij,fj->fi", fits[:, :3, :3], source_centres)
    return fits
