"""Records which frames of a recording are mapped, so that a resumed run fuses none twice."""

from collections.abc import Iterable

import numpy as np

from pvmap.common.packing import pack, unpack
from pvmap.geometry.frame import Frame
from pvmap.mapping.store.map_file import MapFile

ALREADY_MAPPED = "already in the map"
BLOCK_NS = 60 * 10**9  # a save rewrites only the stamps of the last minute
KEPT_BLOCKS = 600  # of other recordings, which a run is ever less likely to resume
FRAMES, BOOKMARK = "frames ", "bookmark "


class MappedFrames:
    """The stamps of all frames of one recording that have reached the keyframe selector."""

    def __init__(self, file: MapFile, recording: str) -> None:
        self._file, self._prefix = file, f"{FRAMES}{recording} "
        self._earlier = {n: _stamps(each) for n, each in file.metadata_under(self._prefix).items()}
        # Maps from before stamps were kept hold only each run's first frame and last stamp.
        spans = file.metadata_under(BOOKMARK).items()
        self._last_ns = {name.removeprefix(BOOKMARK): int(last) for name, last in spans}
        self._firsts_ns = {int(fingerprint.split()[0]) for fingerprint in self._last_ns}
        self._until_ns = self._last_ns.get(recording, -1)
        self._dropped = _dropped_spans(file) if self._earlier else []

    def __contains__(self, stamp_ns: int) -> bool:
        """Returns whether an earlier run has mapped the frame with this stamp."""
        if any(first_ns <= stamp_ns <= last_ns for first_ns, last_ns in self._dropped):
            return False
        block = self._earlier.get(f"{self._prefix}{stamp_ns // BLOCK_NS}", ())
        return stamp_ns in block or stamp_ns <= self._until_ns

    def notice(self, frame: Frame) -> None:
        """Marks a run's span as mapped if it began at this frame. Only older maps store spans."""
        if frame.stamp_ns in self._firsts_ns:
            self._until_ns = max(self._until_ns, self._last_ns.get(frame.fingerprint, -1))

    def add(self, stamps_ns: Iterable[int]) -> None:
        """Adds stamps, which are committed together with the keyframes fused so far."""
        new = np.fromiter(stamps_ns, np.int64)
        for block in np.unique(new // BLOCK_NS):
            name, ours = f"{self._prefix}{block}", new[new // BLOCK_NS == block]
            if not self._file.metadata(name):
                self._forget_oldest()
            _add_to_block(self._file, name, ours)

    def _forget_oldest(self) -> None:
        others = [n for n in self._file.names_under(FRAMES) if not n.startswith(self._prefix)]
        for name in others[:-KEPT_BLOCKS]:
            self._file.delete_metadata(name)


def copy_mapped_frames(source: MapFile, to: MapFile) -> None:
    """Adds one map's mapped frames to those of another."""
    for name, packed in source.metadata_under(FRAMES).items():
        _add_to_block(to, name, _stamps(packed))
    for name, last_ns in source.metadata_under(BOOKMARK).items():
        to.put_metadata(name, max(last_ns, to.metadata(name) or last_ns, key=int))


def _dropped_spans(file: MapFile) -> list[tuple[int, int]]:
    """Returns the first and last stamps of the dropped sessions that no later one has repeated."""
    spans: dict[int, tuple[int, int]] = {}
    for keyframe in file.keyframes():
        at_ns = keyframe.stamp_ns
        if keyframe.is_dropped:
            first_ns, last_ns = spans.get(keyframe.session, (at_ns, at_ns))
            spans[keyframe.session] = min(first_ns, at_ns), max(last_ns, at_ns)
        else:
            spans = {each: span for each, span in spans.items() if not span[0] <= at_ns <= span[1]}
    return list(spans.values())


def _add_to_block(file: MapFile, name: str, stamps_ns: np.ndarray) -> None:
    file.put_metadata(name, pack(stamps_ns=np.union1d(_stamps(file.metadata(name)), stamps_ns)))


def _stamps(packed: bytes) -> np.ndarray:
    return unpack(packed)["stamps_ns"] if packed else np.empty(0, np.int64)
