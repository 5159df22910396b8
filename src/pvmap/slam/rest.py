"""Tells when the camera is at rest, so that most of its frames need no alignment."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose, is_within
from pvmap.slam.estimate import PoseEstimate, State

SAME_POSE, SAME_ON_WHEELS = (0.005, 0.2), (0.0005, 0.02)  # metres, degrees
SETTLED_NS, CHECK_PERIOD_NS = 500_000_000, 190_000_000
SAMPLES = 80, 60
GREEN_STEP, DEPTH_STEP = 12, 0.05  # by which a sample has changed; the latter is a share
# Shares of the samples. Those that change at rest are noise, which is measured.
MORE_THAN_NOISE, MIN_NOISE, MAX_NOISE = 1.5, 0.002, 0.05


class Sample(NamedTuple):
    """A sparse sample of a frame's pixels, and where the wheels had the camera."""

    stamp_ns: int
    green: np.ndarray
    depth: np.ndarray
    by_wheels: Pose | None

    @classmethod
    def of(cls, frame: Frame, by_wheels: Pose | None) -> Self:
        rgb, depth = (
            cv2.resize(image, SAMPLES, interpolation=cv2.INTER_NEAREST)
            for image in (frame.rgb, frame.depth)
        )
        return cls(frame.stamp_ns, rgb[..., 1].astype(np.int16), depth, by_wheels)

    def share_changed(self, old: "Sample") -> float:
        now, before = self.by_wheels, old.by_wheels
        if not (now is None or before is None or is_within(now, before, *SAME_ON_WHEELS)):
            return 1.0  # along a bare wall, nothing else would tell
        nearer = np.minimum(self.depth, old.depth)  # holes flicker, and so do not count
        has_moved = (np.abs(self.depth - old.depth) > DEPTH_STEP * nearer) & (nearer > 0)
        return float(np.mean(has_moved | (np.abs(self.green - old.green) > GREEN_STEP)))


class Rest:
    """Repeats the last pose while the camera has settled and its picture stays the same."""

    def __init__(self) -> None:
        self._since: tuple[int, Pose] | None = None
        self._aligned: tuple[Sample, PoseEstimate] | None = None  # the last, once it has settled
        self._noise = 0.0

    def estimate(self, frame: Frame, by_wheels: Pose | None) -> PoseEstimate | None:
        """Returns the last estimate if it holds for this frame."""
        if not self._aligned:
            return None
        last, estimate = self._aligned
        if not 0 < frame.stamp_ns - last.stamp_ns < CHECK_PERIOD_NS:
            return None
        changed = Sample.of(frame, by_wheels).share_changed(last)
        return estimate if changed <= MORE_THAN_NOISE * self._noise + MIN_NOISE else None

    def add(self, frame: Frame, by_wheels: Pose | None, estimate: PoseEstimate | None) -> None:
        """Takes in the result of aligning a frame."""
        before, self._aligned = self._aligned, None
        if estimate is None or estimate.state is not State.TRACKING or estimate.jumped:
            self._since = None
        elif not (self._since and is_within(self._since[1], estimate.T_odom_camera, *SAME_POSE)):
            self._since = frame.stamp_ns, estimate.T_odom_camera
        elif frame.stamp_ns - self._since[0] >= SETTLED_NS:
            self._aligned = (sample := Sample.of(frame, by_wheels)), estimate
            self._noise = min(sample.share_changed(before[0]), MAX_NOISE) if before else 0.0
