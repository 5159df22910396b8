"""Detects jumps in given poses, such as a localiser makes when it corrects itself."""

from collections import deque

import numpy as np

from pvmap.geometry.poses import Pose, displacements_m

MIN_JUMP_M = 0.08
MIN_TIMES_MEAN = 6  # a hand-held camera is never quite where its last velocity would put it
MAX_STEP_NS = 250_000_000


class JumpDetector:
    """A jump detector, which compares each pose with a constant-velocity prediction."""

    def __init__(self) -> None:
        self._recent: deque[tuple[int, Pose]] = deque(maxlen=2)
        self._residuals_m: deque[float] = deque(maxlen=30)
        self._jumps: deque[tuple[int, float]] = deque(maxlen=100)

    def add(self, stamp_ns: int, pose: Pose) -> None:
        """Adds the next pose, and records a jump if it lies unusually far from the prediction."""
        if self._recent and not 0 < stamp_ns - self._recent[-1][0] <= MAX_STEP_NS:
            self._recent.clear()
        if len(self._recent) == 2:
            (before_ns, before), (last_ns, last) = self._recent
            expected = last + (last - before) * (stamp_ns - last_ns) / (last_ns - before_ns)
            residual_m = float(displacements_m(pose, expected))
            mean_m = float(np.mean(self._residuals_m or [residual_m]))
            if residual_m > (limit_m := max(MIN_JUMP_M, MIN_TIMES_MEAN * mean_m)):
                self._jumps.append((stamp_ns, residual_m))
                self._recent.clear()
            self._residuals_m.append(min(residual_m, limit_m))
        self._recent.append((stamp_ns, pose))

    def take(self, until_ns: int) -> float:
        """Removes the jumps recorded up to this stamp, and returns their total in metres."""
        total_m = 0.0
        while self._jumps and self._jumps[0][0] <= until_ns:
            total_m += self._jumps.popleft()[1]
        return total_m
