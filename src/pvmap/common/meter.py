"""Run-time statistics, for a run's report and for ROS diagnostics."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

BARE = "bare anchors"
NO_POSE = "no pose"  # a reason for dropping a frame, which several stages give


class Meter:
    """Collects a run's counters, its dropped frames and the time spent in each stage."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.dropped: Counter[str] = Counter()  # by reason
        self.about: dict[str, str] = {}  # text values
        self._timings: dict[str, tuple[int, float]] = {}
        self._lock = Lock()

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        """Records the duration of the block as one call of the stage."""
        start = time.perf_counter()
        yield
        self.record(stage, time.perf_counter() - start)

    def record(self, stage: str, seconds: float) -> None:
        with self._lock:
            calls, total_s = self._timings.get(stage, (0, 0.0))
            self._timings[stage] = calls + 1, total_s + seconds

    @property
    def stage_ms(self) -> dict[str, float]:
        """The mean duration of one call of each stage, in milliseconds."""
        timings = self._timings.copy()  # other threads may add stages meanwhile
        return {stage: round(1e3 * s / calls, 2) for stage, (calls, s) in timings.items()}
