"""The device's ticks as the computer's time."""

from collections import deque

TICK_NS, TICKS = 125_000, 1 << 32
RECENT = 600  # arrivals: ten seconds, over which the two clocks drift by under a millisecond


class DeviceClock:
    def __init__(self) -> None:
        self._ticks: int | None = None
        self._offsets_ns: deque[int] = deque(maxlen=RECENT)

    def hear(self, ticks: int, arrived_ns: int) -> int:
        """The device's time in nanoseconds, counted on through the wrap of its 32 bits."""
        last = ticks if self._ticks is None else self._ticks
        self._ticks = last + (ticks - last + TICKS // 2) % TICKS - TICKS // 2
        self._offsets_ns.append(arrived_ns - self._ticks * TICK_NS)
        return self._ticks * TICK_NS

    def host_ns(self, device_ns: int) -> int:
        """By the picture that arrived soonest, so that delays in USB and decoding add no jitter."""
        return device_ns + min(self._offsets_ns)
