"""Passes the labels of what moves back to SLAM, at fixed points in the sequence of frames."""

from collections import deque

from pvmap.pipeline.labelling import Labels
from pvmap.slam.frontend.movers import Movers

ALERT_SHARE, ALERT_NS = 0.1, 1_000_000_000  # so much of a view has moved, so lately


class MoverLabels:
    """Holds the keyframes whose labels SLAM has yet to hear.

    Waiting for the network is slow, so tracking does it only at the start and while something large
    may move. Otherwise it hears a label `backlog` keyframes later, when that is sure to be ready.
    """

    def __init__(self, movers: Movers, channels: list[int], backlog: int) -> None:
        self._movers, self._channels, self._backlog = movers, channels, backlog
        self._unheard = deque[tuple[int, Labels]]()
        self._has_heard = False
        self._moved_ns: int | None = None

    @property
    def is_alert(self) -> bool:
        """Whether tracking waits for each label."""
        return not self._has_heard or self._moved_ns is not None

    def expect(self, stamp_ns: int, labels: Labels) -> None:
        self._unheard.append((stamp_ns, labels))

    def is_alerted(self, now_ns: int) -> bool:
        """Looks for signs of movers, and says whether tracking now starts to wait for labels."""
        was_alert = self.is_alert
        is_puzzled = self._movers.is_puzzled and self._has_heard  # a first frame is never tracked
        if self._movers.share >= ALERT_SHARE or is_puzzled:
            self._moved_ns = now_ns
        elif self._moved_ns is not None and abs(now_ns - self._moved_ns) > ALERT_NS:
            self._moved_ns = None
        return self.is_alert and not was_alert

    def pass_on(self) -> None:
        """Gives SLAM the labels that are due before it tracks the next frame."""
        while len(self._unheard) > (0 if self.is_alert else self._backlog):
            stamp_ns, labels = self._unheard.popleft()
            self._movers.label(stamp_ns, labels().probability_of(self._channels))
            self._has_heard = True
