"""Pairing colour with depth by time, as the two arrive."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

Content = TypeVar("Content")

UNPAIRED = "no depth image close in time"


class Stamped(NamedTuple, Generic[Content]):
    stamp_ns: int
    is_colour: bool
    content: Content


def paired(
    arrivals: Iterable[Stamped[Content]], max_gap_s: float, dropped: Counter[str], window: int = 60
) -> Iterator[tuple[int, Content, Content]]:
    """Each colour image's stamp and content, with the nearest depth if that is near enough.

    One kind may arrive up to `window` images behind the other, and time may step back.
    """
    colours: deque[Stamped[Content]] = deque()
    depths: deque[Stamped[Content]] = deque(maxlen=window)

    def nearest(colour: Stamped[Content]) -> int | None:
        gaps = [abs(depth.stamp_ns - colour.stamp_ns) for depth in depths]
        return gaps.index(min(gaps)) if gaps and min(gaps) <= max_gap_s * 1e9 else None

    def is_final(colour: Stamped[Content]) -> bool:
        """Once depth has caught up with it, nothing nearer can come."""
        return (
            bool(depths) and depths[-1].stamp_ns >= colour.stamp_ns and nearest(colour) is not None
        )

    def settle() -> Iterator[tuple[int, Content, Content]]:
        if (index := nearest(colour := colours.popleft())) is None:
            dropped[UNPAIRED] += 1
            return
        for _ in range(index):
            depths.popleft()
        yield colour.stamp_ns, colour.content, depths[0].content

    for arrival in arrivals:
        (colours if arrival.is_colour else depths).append(arrival)
        while len(colours) > window or any(map(is_final, colours)):
            yield from settle()
    while colours:
        yield from settle()
