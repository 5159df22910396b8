"""Making a recording's stamps increase, in spite of bad ones and of a clock that is set back."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise

from pvmap.geometry.trajectory import CLOCK_RESET_NS
from pvmap.recordings.recording import LazyFrame

PAUSE_NS = 1_000_000_000  # put between two passes of a looping bag, so that no motion is assumed


def make_monotonic(
    frames: Iterable[LazyFrame], dropped: Counter[str]
) -> Iterator[tuple[int, LazyFrame]]:
    """Yields each frame with a strictly increasing stamp, and drops those with a bad one.

    When the clock has been set back, later stamps are shifted to go on from where it had been.
    """
    last_ns, shift_ns = None, 0
    first = list(islice(frames := iter(frames), 3))
    steps_ns = [later.stamp_ns - earlier.stamp_ns for earlier, later in pairwise(first)]
    if len(first) == 3 and 0 < steps_ns[1] <= CLOCK_RESET_NS < abs(steps_ns[0]):
        dropped["stray stamp"] += 1
        del first[0]
    for frame, following in pairwise(chain(first, frames, [None])):
        assert frame
        if last_ns is not None:
            if 0 <= last_ns - frame.stamp_ns <= CLOCK_RESET_NS:
                dropped["repeated stamp" if last_ns == frame.stamp_ns else "backward stamp"] += 1
                continue
            if following and _is_stray(last_ns, frame.stamp_ns, following.stamp_ns):
                dropped["stray stamp"] += 1
                continue
            if frame.stamp_ns < last_ns:
                shift_ns += last_ns - frame.stamp_ns + PAUSE_NS
        last_ns = frame.stamp_ns
        yield frame.stamp_ns + shift_ns, frame


def _is_stray(before_ns: int, stamp_ns: int, after_ns: int) -> bool:
    """Returns whether a stamp is an outlier between two neighbours that are in order."""
    return before_ns < after_ns and not before_ns < stamp_ns <= after_ns + CLOCK_RESET_NS
