"""How far a recording has been mapped, so that a resumed run goes on as if it had never stopped."""

import zlib

from pvmap.geometry.frame import Frame
from pvmap.mapping.map_file import MapFile
from pvmap.mapping.packing import pack, unpack
from pvmap.slam.keyframes import KeyframeSelector


class Bookmark:
    def __init__(self, file: MapFile, selector: KeyframeSelector) -> None:
        self._file, self._selector = file, selector
        self._name = ""  # a recording is known by its first frame
        self._stamp_ns = self._mapped_until_ns = -1
        if state := file.fact("selector"):
            selector.restore(unpack(state))

    def move_to(self, frame: Frame, has_pose: bool) -> bool:
        """False for a frame that an earlier run has mapped."""
        if not self._name:
            self._name = f"bookmark {frame.stamp_ns} {zlib.crc32(frame.depth.tobytes())}"
            self._mapped_until_ns = int(self._file.fact(self._name) or -1)
        if has_pose:
            self._stamp_ns = frame.stamp_ns
        return frame.stamp_ns > self._mapped_until_ns

    def place(self) -> dict[str, bytes]:
        """To be written once the map has taken in all that came so far."""
        if self._stamp_ns <= self._mapped_until_ns:
            return {}
        return {self._name: b"%d" % self._stamp_ns, "selector": pack(**self._selector.state())}

    def write(self, place: dict[str, bytes]) -> None:
        for name, value in place.items():
            self._file.put_fact(name, value)
