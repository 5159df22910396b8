"""Pairs colour and depth images by their stamps, as they arrive."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

Content = TypeVar("Content")

UNPAIRED = "no depth image close in time"
GAP_RANGE_S = (0.02, 0.1)
PERIOD_SHARE = 0.6  # the nearest image is at most half a period away; the rest is for jitter
UNSYNCHRONISED = (
    f"Colour and depth are not synchronised: some pairs are over {GAP_RANGE_S[0]:g} s apart, which "
    "shifts colours and labels while the camera moves."
)


class Stamped(NamedTuple, Generic[Content]):
    """A colour or depth image, in any form, with its stamp."""

    stamp_ns: int
    is_colour: bool
    content: Content


class PairGap:
    """The largest time gap allowed in a pair: as given, or from the faster stream's rate."""

    def __init__(self, max_gap_s: float) -> None:
        self.seconds = max_gap_s or GAP_RANGE_S[0]
        self._is_given = bool(max_gap_s)
        self._stamps_ns: tuple[deque[int], ...] = deque(maxlen=16), deque(maxlen=16)

    def add(self, stamp_ns: int, is_colour: bool) -> None:
        if self._is_given:
            return
        self._stamps_ns[is_colour].append(stamp_ns)
        if periods_ns := [period for each in self._stamps_ns if (period := _period_ns(each))]:
            least_s, most_s = GAP_RANGE_S
            self.seconds = min(max(PERIOD_SHARE * min(periods_ns) / 1e9, least_s), most_s)


def _period_ns(stamps_ns: Iterable[int]) -> int:
    """Estimates a stream's period as the lower quartile of its steps, which ignores drops."""
    steps_ns = sorted(later - earlier for earlier, later in pairwise(stamps_ns) if later > earlier)
    return steps_ns[len(steps_ns) // 4] if steps_ns else 0


def paired(
    arrivals: Iterable[Stamped[Content]],
    max_gap_s: float,
    dropped: Counter[str],
    window: int = 60,
    notes: list[str] | None = None,
) -> Iterator[tuple[int, Content, Content]]:
    """Yields (stamp, colour, depth) for each colour image that has a depth image near in time.

    One stream may arrive up to `window` images behind the other, and time may step back.
    """
    colours: deque[Stamped[Content]] = deque()
    depths: deque[Stamped[Content]] = deque(maxlen=window)
    gap = PairGap(max_gap_s)

    def nearest(colour: Stamped[Content]) -> int | None:
        gaps = [abs(depth.stamp_ns - colour.stamp_ns) for depth in depths]
        return gaps.index(min(gaps)) if gaps and min(gaps) <= gap.seconds * 1e9 else None

    def is_final(colour: Stamped[Content]) -> bool:
        """Returns whether it has a match and depth has caught up, so none nearer can come."""
        is_passed = bool(depths) and depths[-1].stamp_ns >= colour.stamp_ns
        return is_passed and nearest(colour) is not None

    def pair_oldest() -> Iterator[tuple[int, Content, Content]]:
        if (index := nearest(colour := colours.popleft())) is None:
            dropped[UNPAIRED] += 1
            return
        for _ in range(index):
            depths.popleft()
        is_far = abs(depths[0].stamp_ns - colour.stamp_ns) > GAP_RANGE_S[0] * 1e9
        if is_far and not max_gap_s and notes is not None and UNSYNCHRONISED not in notes:
            notes.append(UNSYNCHRONISED)
        yield colour.stamp_ns, colour.content, depths[0].content

    for arrival in arrivals:
        (colours if arrival.is_colour else depths).append(arrival)
        gap.add(arrival.stamp_ns, arrival.is_colour)
        while len(colours) > window or any(map(is_final, colours)):
            yield from pair_oldest()
    while colours:
        yield from pair_oldest()
