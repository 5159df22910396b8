"""Making the stamps of a recording rise, through bad ones and through a clock that is set back."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise

from pvmap.geometry.trajectory import CLOCK_RESET_NS
from pvmap.recordings.recording import LazyFrame

PAUSE_NS = 1_000_000_000  # put between two rounds, so that no motion is assumed across them


def rising(shots: Iterable[LazyFrame], dropped: Counter[str]) -> Iterator[tuple[int, LazyFrame]]:
    """Each good shot with its stamp, which goes on counting when the clock has been set back."""
    last_ns, shift_ns = None, 0
    first = list(islice(shots := iter(shots), 3))
    steps_ns = [later.stamp_ns - earlier.stamp_ns for earlier, later in pairwise(first)]
    if len(first) == 3 and 0 < steps_ns[1] <= CLOCK_RESET_NS < abs(steps_ns[0]):
        dropped["stray stamp"] += 1
        del first[0]
    for shot, following in pairwise(chain(first, shots, [None])):
        assert shot
        if last_ns is not None:
            if 0 <= last_ns - shot.stamp_ns <= CLOCK_RESET_NS:
                dropped["repeated stamp" if last_ns == shot.stamp_ns else "backward stamp"] += 1
                continue
            if following and _is_stray(last_ns, shot.stamp_ns, following.stamp_ns):
                dropped["stray stamp"] += 1
                continue
            if shot.stamp_ns < last_ns:
                shift_ns += last_ns - shot.stamp_ns + PAUSE_NS
        last_ns = shot.stamp_ns
        yield shot.stamp_ns + shift_ns, shot


def _is_stray(before_ns: int, stamp_ns: int, after_ns: int) -> bool:
    return before_ns < after_ns and not before_ns < stamp_ns <= after_ns + CLOCK_RESET_NS
