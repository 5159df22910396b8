"""Noticing when a localiser makes the given poses jump."""

from collections import deque

import numpy as np

from pvmap.geometry.poses import Pose
from pvmap.mapping.keyframe_log import displacements_m

MIN_JUMP_M = 0.08
TIMES_USUAL = 6  # a hand-held camera is never quite where its last velocity would put it
MAX_STEP_NS = 250_000_000


class Jumps:
    def __init__(self) -> None:
        self._recent: deque[tuple[int, Pose]] = deque(maxlen=2)
        self._surprises_m: deque[float] = deque(maxlen=30)
        self._heard: deque[tuple[int, float]] = deque(maxlen=100)

    def hear(self, stamp_ns: int, pose: Pose) -> None:
        if self._recent and not 0 < stamp_ns - self._recent[-1][0] <= MAX_STEP_NS:
            self._recent.clear()
        if len(self._recent) == 2:
            (before_ns, before), (last_ns, last) = self._recent
            expected = last + (last - before) * (stamp_ns - last_ns) / (last_ns - before_ns)
            surprise_m = float(displacements_m(pose, expected))
            usual_m = float(np.mean(self._surprises_m or [surprise_m]))
            if surprise_m > (limit_m := max(MIN_JUMP_M, TIMES_USUAL * usual_m)):
                self._heard.append((stamp_ns, surprise_m))
                self._recent.clear()
            self._surprises_m.append(min(surprise_m, limit_m))
        self._recent.append((stamp_ns, pose))

    def take(self, until_ns: int) -> float:
        """How far the scene has jumped, up to this stamp, since the last call."""
        total_m = 0.0
        while self._heard and self._heard[0][0] <= until_ns:
            total_m += self._heard.popleft()[1]
        return total_m
