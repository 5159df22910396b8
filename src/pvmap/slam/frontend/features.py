"""Corners that can be recognised from afar: a rough pose when there is no good prediction."""

from dataclasses import dataclass

import cv2
import numpy as np

from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose

MAX_FEATURES = 500
MAX_DIFFERING_BITS = 64
USUAL_DEVIATION, MAX_GAIN = 20, 4  # in grey levels
TRIALS = 300
MIN_AGREEING = 8
TOLERANCE = 0.03  # of a point's range


@dataclass(frozen=True, eq=False)
class Features:
    points: np.ndarray  # (n, 3) metres, in the camera's frame
    descriptors: np.ndarray  # (n, 32) uint8

    def __len__(self) -> int:
        return len(self.points)


def detect_features(grey: np.ndarray, frame: Frame) -> Features:
    """ORB corners of `grey`, the frame's colour image, that have a depth."""
    depth = cv2.resize(frame.depth, grey.shape[::-1], interpolation=cv2.INTER_NEAREST)
    detector = cv2.ORB.create(
        MAX_FEATURES, nlevels=4, edgeThreshold=16, patchSize=21, fastThreshold=7
    )
    # The mask keeps the budget for places near a reading; scattered holes are sorted out below.
    near_reading = cv2.dilate((depth > 0).astype(np.uint8) * 255, np.ones((5, 5)))
    corners, descriptors = detector.detectAndCompute(_stretched(grey), near_reading)
    if not corners:
        return Features(np.empty((0, 3)), np.empty((0, 32), np.uint8))
    u, v = np.rint([corner.pt for corner in corners]).astype(int).T
    points = frame.camera.back_project(depth)[v, u]
    measured = points[:, 2] > 0
    return Features(points[measured].astype(float), descriptors[measured])


def relative_pose(ours: Features, theirs: Features) -> Pose | None:
    """T_theirs_ours by RANSAC, if enough matched features agree on one."""
    our_indices, their_indices = _matches(ours.descriptors, theirs.descriptors)
    if len(our_indices) < MIN_AGREEING:
        return None
    source, target = ours.points[our_indices], theirs.points[their_indices]
    triples = np.random.default_rng(0).integers(len(source), size=(TRIALS, 3))
    trials = _rigid_fits(source[triples], target[triples])
    misses = trials[:, :3, :3] @ source.T + trials[:, :3, 3:] - target.T
    agree = np.sum(misses**2, axis=1) < TOLERANCE**2 * np.sum(source**2, axis=1)
    best = agree[agree.sum(axis=1).argmax()]
    if best.sum() < MIN_AGREEING:
        return None
    return _rigid_fits(source[None, best], target[None, best])[0]


def _stretched(grey: np.ndarray) -> np.ndarray:
    """Faint texture would give no corners at all."""
    mean, deviation = (value.item() for value in cv2.meanStdDev(grey))
    if (gain := min(USUAL_DEVIATION / (deviation + 0.1), MAX_GAIN)) <= 1:
        return grey
    return cv2.addWeighted(cv2.GaussianBlur(grey, (3, 3), 0), gain, grey, 0, 128 - gain * mean)


def _matches(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """The indices (2, n) of descriptors that are alike."""
    matcher = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)
    nearest = matcher.match(ours, theirs) if len(ours) and len(theirs) else []
    pairs = [(m.queryIdx, m.trainIdx) for m in nearest if m.distance <= MAX_DIFFERING_BITS]
    return np.array(pairs, int).reshape(-1, 2).T


def _rigid_fits(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Kabsch's least-squares transform for each of a stack (fits, n, 3) of point sets."""
    source_centres, target_centres = sources.mean(axis=1), targets.mean(axis=1)
    left, _, right = np.linalg.svd(targets.swapaxes(1, 2) @ (sources - source_centres[:, None]))
    left[..., 2] *= np.linalg.det(left @ right)[:, None]  # a rotation, never a mirror
    fits = np.tile(np.eye(4), (len(sources), 1, 1))
    fits[:, :3, :3] = left @ right
    fits[:, :3, 3] = target_centres - np.einsum("fij,fj->fi", fits[:, :3, :3], source_centres)
    return fits
