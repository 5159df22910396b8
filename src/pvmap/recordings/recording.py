"""What every source of frames offers."""

from collections import Counter
from collections.abc import Iterator
from typing import Protocol

from pvmap.geometry.frame import Frame


class Recording(Protocol):
    dropped: Counter[str]  # frames that were not given out, by reason
    notes: list[str]  # what was mended on the way

    def __len__(self) -> int:
        """At most this many frames will come."""

    def __iter__(self) -> Iterator[Frame]:
        """Rectified frames in order of time, read one by one."""
