"""Converts a Kinect V2's time stamps to the host's time."""

from collections import deque

TICK_NS, TICKS = 125_000, 1 << 32
RECENT = 600  # arrivals: ten seconds, over which the two clocks drift by under a millisecond


class DeviceClock:
    """Tracks the offset between the device's tick counter and the host's clock."""

    def __init__(self) -> None:
        self._ticks: int | None = None
        self._offsets_ns: deque[int] = deque(maxlen=RECENT)

    def record(self, ticks: int, arrived_ns: int) -> int:
        """Records an arrival and returns its device time in nanoseconds, unwrapped."""
        last = ticks if self._ticks is None else self._ticks
        self._ticks = last + (ticks - last + TICKS // 2) % TICKS - TICKS // 2
        self._offsets_ns.append(arrived_ns - self._ticks * TICK_NS)
        return self._ticks * TICK_NS

    def host_ns(self, device_ns: int) -> int:
        """Converts device time to host time, by the smallest recent offset.

        That is the image with the least delay, so USB and decoding add no jitter.
        """
        return device_ns + min(self._offsets_ns)
