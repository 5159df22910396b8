"""The poses of one frame in another, over the time of a bag."""

from array import array
from bisect import bisect_left

from scipy.spatial.transform import Rotation

from pvmap.geometry.poses import Pose, make_pose
from pvmap.geometry.trajectory import CLOCK_RESET_NS, pose_at


class _Pass:
    """A link's poses until the clock is set back. Flat arrays hold an hour at 100 Hz in 23 MB."""

    def __init__(self, logged_ns: int) -> None:
        self.logged_ns = [logged_ns, logged_ns]
        self.stamps_ns, self.numbers = array("q"), array("d")

    def pose(self, index: int) -> Pose:
        numbers = self.numbers[7 * index : 7 * index + 7]
        return make_pose(numbers[:3], Rotation.from_quat(numbers[3:]))

    def distance_ns(self, logged_ns: int) -> int:
        """Returns how far a log time lies outside this pass; negative if it lies inside."""
        return max(self.logged_ns[0] - logged_ns, logged_ns - self.logged_ns[1])


class Link:
    """The history of one transform, kept apart for each pass of a looping bag."""

    def __init__(self) -> None:
        self.count, self.has_moved = 0, False
        self.is_correction = False  # such as map to odom, whose pose holds until the next one
        self._passes: list[_Pass] = []
        self._first: list[float] = []

    @property
    def first(self) -> Pose:
        return self._passes[0].pose(0)

    @property
    def span_ns(self) -> tuple[int, int]:
        return min(p.stamps_ns[0] for p in self._passes), max(p.stamps_ns[-1] for p in self._passes)

    def add(self, stamp_ns: int, logged_ns: int, numbers: list[float]) -> None:
        """Adds a pose, given as x, y, z, qx, qy, qz, qw."""
        if not self._passes or stamp_ns < self._passes[-1].stamps_ns[-1] - CLOCK_RESET_NS:
            self._passes.append(_Pass(logged_ns))
        current, self._first = self._passes[-1], self._first or numbers
        at = bisect_left(current.stamps_ns, stamp_ns)
        current.stamps_ns.insert(at, stamp_ns)
        current.numbers[7 * at : 7 * at] = array("d", numbers)
        current.logged_ns[1] = logged_ns
        self.count, self.has_moved = self.count + 1, self.has_moved or numbers != self._first

    def at(self, stamp_ns: int, logged_ns: int) -> Pose | None:
        """Returns the interpolated pose from the pass that was logged nearest to `logged_ns`.

        Outside the pass and inside its gaps there is none, but a correction keeps its last pose.
        """
        current = min(self._passes, key=lambda each: each.distance_ns(logged_ns))
        pose = pose_at(current.stamps_ns, current.pose, stamp_ns)
        after = bisect_left(current.stamps_ns, stamp_ns)
        return current.pose(after - 1) if pose is None and self.is_correction and after else pose
