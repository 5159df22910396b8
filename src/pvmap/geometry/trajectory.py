"""Stamped poses: storing, joining, interpolating and comparing them."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.geometry.poses import Pose, displacements_m, interpolate

MAX_GAP_NS = 500_000_000  # further apart, two poses say little about the path between them
# A shorter step back in time is a bad stamp. A longer one is a clock that has been set back.
CLOCK_RESET_NS = 1_000_000_000
SAME_INSTANT_NS = 1_000_000  # files round their stamps


@dataclass
class Trajectory:
    """A sequence of poses with ascending stamps."""

    stamps_ns: list[int] = field(default_factory=list)  # ascending
    poses: list[Pose] = field(default_factory=list)
    invalid: int = 0  # poses that were left out when it was read

    @classmethod
    def of_lines(cls, lines: Iterable[tuple[int, Pose]]) -> "Trajectory":
        """Returns the trajectory of stamps and poses that come in any order."""
        ordered = sorted(lines, key=lambda line: line[0])
        return cls([stamp_ns for stamp_ns, _ in ordered], [pose for _, pose in ordered])

    def __len__(self) -> int:
        return len(self.poses)

    def append(self, stamp_ns: int, pose: Pose) -> None:
        self.stamps_ns.append(stamp_ns)
        self.poses.append(pose)

    def overwrite(self, stamp_ns: int, pose: Pose) -> None:
        """Appends a pose, after dropping all that are not earlier, as when a clock is set back."""
        kept = bisect_left(self.stamps_ns, stamp_ns)
        self.stamps_ns[kept:], self.poses[kept:] = [stamp_ns], [pose]

    def keep_last(self, count: int) -> None:
        del self.stamps_ns[:-count], self.poses[:-count]

    def spliced(self, other: "Trajectory") -> "Trajectory":
        """Returns a copy in which `other` replaces all poses within its time span."""
        start = bisect_left(self.stamps_ns, other.stamps_ns[0] - SAME_INSTANT_NS)
        end = bisect_left(self.stamps_ns, other.stamps_ns[-1] + SAME_INSTANT_NS)
        return Trajectory(
            [*self.stamps_ns[:start], *other.stamps_ns, *self.stamps_ns[end:]],
            [*self.poses[:start], *other.poses, *self.poses[end:]],
        )

    def merged(self, other: "Trajectory") -> "Trajectory":
        """Returns the poses of both. Each of `other` replaces the nearest that has its stamp."""
        ours = dict(enumerate(zip(self.stamps_ns, self.poses, strict=True)))
        theirs = list(zip(other.stamps_ns, other.poses, strict=True))
        for stamp_ns, pose in theirs:  # several sessions may have a stamp
            start, end = (bisect_left(self.stamps_ns, stamp_ns + step) for step in (0, 1))
            if start < end:
                distances_m = displacements_m(np.array(self.poses[start:end]), pose)
                ours.pop(start + int(distances_m.argmin()), None)
        return Trajectory.of_lines([*ours.values(), *theirs])

    def at(self, stamp_ns: int, max_ahead_ns: int = 0) -> Pose | None:
        """Returns the pose at a stamp, or None if there is none, by the rules of `pose_at`."""
        return pose_at(self.stamps_ns, self.poses.__getitem__, stamp_ns, max_ahead_ns)


def pose_at(
    stamps_ns: Sequence[int], pose: Callable[[int], Pose], at_ns: int, max_ahead_ns: int = 0
) -> Pose | None:
    """Returns the pose interpolated at `at_ns`, or None outside the stamps and inside their gaps.

    `pose(i)` is the pose at `stamps_ns[i]`. Up to `max_ahead_ns` past the last stamp, the motion
    over at least that much time before it is extrapolated.
    """
    after, count = bisect_left(stamps_ns, at_ns - SAME_INSTANT_NS), len(stamps_ns)
    if after < count and stamps_ns[after] <= at_ns + SAME_INSTANT_NS:
        return pose(after)
    if 0 < after < count and stamps_ns[after] - stamps_ns[after - 1] <= MAX_GAP_NS:
        start, end = after - 1, after
    elif after == count > 1 and at_ns - stamps_ns[-1] <= max_ahead_ns:
        start, end = max(bisect_left(stamps_ns, stamps_ns[-1] - max_ahead_ns) - 1, 0), count - 1
    else:
        return None
    fraction = (at_ns - stamps_ns[start]) / max(stamps_ns[end] - stamps_ns[start], 1)
    return interpolate(pose(start), pose(end), fraction)


def absolute_trajectory_error(estimate: Trajectory, reference: Trajectory) -> float:
    """Returns the RMSE of the positions, in metres, after the best rigid alignment (ATE)."""
    pairs = [
        (pose[:3, 3], truth[:3, 3])
        for stamp_ns, pose in zip(estimate.stamps_ns, estimate.poses, strict=True)
        if (truth := reference.at(stamp_ns)) is not None
    ]
    ours, theirs = (side - side.mean(axis=0) for side in np.swapaxes(pairs, 0, 1))
    rotation, *_ = Rotation.align_vectors(theirs, ours)
    return float(np.sqrt(np.mean(np.sum((rotation.apply(ours) - theirs) ** 2, axis=1))))
