"""Records which frames of a recording are mapped, so that a resumed run fuses none twice."""

from collections.abc import Iterable

import numpy as np

from pvmap.common.packing import pack, unpack
from pvmap.geometry.frame import Frame
from pvmap.mapping.store.map_file import MapFile

ALREADY_MAPPED = "already in the map"
BLOCK_NS = 60 * 10**9  # a save rewrites only the stamps of the last minute


class MappedFrames:
    """The stamps of all frames of one recording that have reached the keyframe selector."""

    def __init__(self, file: MapFile, recording: str) -> None:
        self._file, self._prefix = file, f"frames {recording} "
        self._earlier = {
            stamp_ns
            for packed in file.metadata_under(self._prefix).values()
            for stamp_ns in _stamps(packed)
        }
        # Maps from before stamps were kept hold only each run's first frame and last stamp.
        spans = file.metadata_under("bookmark ").items()
        self._last_ns = {name.removeprefix("bookmark "): int(last) for name, last in spans}
        self._firsts_ns = {int(fingerprint.split()[0]) for fingerprint in self._last_ns}
        self._until_ns = self._last_ns.get(recording, -1)

    def __contains__(self, stamp_ns: int) -> bool:
        """Returns whether an earlier run has mapped the frame with this stamp."""
        return stamp_ns in self._earlier or stamp_ns <= self._until_ns

    def notice(self, frame: Frame) -> None:
        """Marks a run's span as mapped if it began at this frame. Only older maps store spans."""
        if frame.stamp_ns in self._firsts_ns:
            self._until_ns = max(self._until_ns, self._last_ns.get(frame.fingerprint, -1))

    def add(self, stamps_ns: Iterable[int]) -> None:
        """Adds stamps, which are committed together with the keyframes fused so far."""
        new = np.fromiter(stamps_ns, np.int64)
        for block in np.unique(new // BLOCK_NS):
            name, ours = f"{self._prefix}{block}", new[new // BLOCK_NS == block]
            stamps = np.union1d(np.array(_stamps(self._file.metadata(name)), np.int64), ours)
            self._file.put_metadata(name, pack(stamps_ns=stamps))


def _stamps(packed: bytes) -> list[int]:
    return unpack(packed)["stamps_ns"].tolist() if packed else []
