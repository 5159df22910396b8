"""What every source of frames offers."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose
from pvmap.recordings.bags.image_frame import ImageFrame
from pvmap.settings import SlamSettings


class Recording(Protocol):
    dropped: Counter[str]  # frames that were not given out, by reason
    notes: list[str]  # what was mended on the way
    fingerprint: str  # that of its first frame, whichever part of it is read

    @property
    def lost(self) -> float:
        """How many of the dropped frames leave a gap in the map."""

    def __len__(self) -> int:
        """About so many frames will come."""

    def __iter__(self) -> Iterator[Frame]:
        """Rectified frames in order of time, read one by one."""


class LazyFrame(NamedTuple):
    """A frame that has not been decoded yet."""

    stamp_ns: int
    logged_ns: int  # when it was recorded, which tells the rounds of a looping bag apart
    read: Callable[[], Frame]


class PoseLog(NamedTuple):
    pose_of: Callable[[LazyFrame], Pose | None]
    span_ns: tuple[int, int]
    invalid: int
    is_by_tf: bool = False  # of the frame that the images name, which may not be optical

    def carrying(self, T_body_camera: Pose | Callable[[LazyFrame], Pose | None]) -> "PoseLog":
        """From the poses of a body to those of a camera on it."""

        def pose_of(shot: LazyFrame) -> Pose | None:
            offset = T_body_camera(shot) if callable(T_body_camera) else T_body_camera
            body = self.pose_of(shot)
            return None if body is None or offset is None else body @ offset

        return self._replace(pose_of=pose_of)


class Source(Protocol):
    """A folder or a bag, as it is."""

    notes: list[str]
    usual_depth_m: tuple[float, float]  # a scene outside this means another depth scale

    @property
    def image_frame(self) -> ImageFrame | None:
        """None if the images name none, or if a cloud shows its own axes."""

    def times_s(self) -> np.ndarray:
        """About when each colour image was taken, counted from the first."""

    def shots(self, dropped: Counter[str]) -> Iterator[LazyFrame]: ...

    def pose_log(self, settings: SlamSettings) -> PoseLog: ...

    def describe(self) -> dict[str, str]:
        """What was found, for people to read."""
