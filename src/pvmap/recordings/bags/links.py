"""The poses of one frame in another, over the time of a bag."""

from array import array
from bisect import bisect_left

from scipy.spatial.transform import Rotation

from pvmap.geometry.poses import Pose, make_pose
from pvmap.geometry.trajectory import CLOCK_RESET_NS, pose_at


class _Round:
    """Until the clock is set back. Flat arrays hold an hour at 100 Hz in 23 MB."""

    def __init__(self, logged_ns: int) -> None:
        self.logged_ns = [logged_ns, logged_ns]
        self.stamps_ns, self.numbers = array("q"), array("d")

    def pose(self, index: int) -> Pose:
        numbers = self.numbers[7 * index : 7 * index + 7]
        return make_pose(numbers[:3], Rotation.from_quat(numbers[3:]))

    def distance_ns(self, logged_ns: int) -> int:
        return max(self.logged_ns[0] - logged_ns, logged_ns - self.logged_ns[1])


class Link:
    def __init__(self) -> None:
        self.count, self.has_moved = 0, False
        self.is_correction = False  # as from odom to map: it holds until the next one
        self._rounds: list[_Round] = []
        self._first: list[float] = []

    @property
    def first(self) -> Pose:
        return self._rounds[0].pose(0)

    @property
    def span_ns(self) -> tuple[int, int]:
        return min(r.stamps_ns[0] for r in self._rounds), max(r.stamps_ns[-1] for r in self._rounds)

    def add(self, stamp_ns: int, logged_ns: int, numbers: list[float]) -> None:
        if not self._rounds or stamp_ns < self._rounds[-1].stamps_ns[-1] - CLOCK_RESET_NS:
            self._rounds.append(_Round(logged_ns))
        now, self._first = self._rounds[-1], self._first or numbers
        at = bisect_left(now.stamps_ns, stamp_ns)
        now.stamps_ns.insert(at, stamp_ns)
        now.numbers[7 * at : 7 * at] = array("d", numbers)
        now.logged_ns[1] = logged_ns
        self.count, self.has_moved = self.count + 1, self.has_moved or numbers != self._first

    def at(self, stamp_ns: int, logged_ns: int) -> Pose | None:
        """Interpolated, but never past the ends or over a gap."""
        now = min(self._rounds, key=lambda each: each.distance_ns(logged_ns))
        pose = pose_at(now.stamps_ns, now.pose, stamp_ns)
        if pose is None and self.is_correction and (after := bisect_left(now.stamps_ns, stamp_ns)):
            return now.pose(after - 1)
        return pose
