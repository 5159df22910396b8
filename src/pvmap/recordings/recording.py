"""The interfaces that recordings and their sources of frames share."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose
from pvmap.recordings.bags.image_frame import ImageFrame
from pvmap.settings import SlamSettings


class Recording(Protocol):
    """A sequence of frames that is ready to be mapped."""

    dropped: Counter[str]  # frames that were not given out, by reason
    notes: list[str]  # what was mended on the way
    fingerprint: str  # of the recording's first frame, whichever part of it is read

    @property
    def lost(self) -> float:
        """The number of dropped frames that leave a gap in the map."""

    def __len__(self) -> int:
        """Returns an estimate of the number of frames."""

    def __iter__(self) -> Iterator[Frame]:
        """Yields rectified frames in order of time, reading them one by one."""


class LazyFrame(NamedTuple):
    """A frame that has not been decoded yet."""

    stamp_ns: int
    logged_ns: int  # when it was recorded, which tells the passes of a looping bag apart
    read: Callable[[], Frame]


class PoseLog(NamedTuple):
    """Given poses, which are looked up frame by frame, and the time that they span."""

    pose_of: Callable[[LazyFrame], Pose | None]
    span_ns: tuple[int, int]
    invalid: int  # how many poses were left out as invalid
    is_by_tf: bool = False  # if so, poses are of the images' TF frame, which may not be optical

    def with_offset(self, T_body_camera: Pose | Callable[[LazyFrame], Pose | None]) -> "PoseLog":
        """Returns the poses of a camera that is mounted on the body which these poses describe."""

        def pose_of(frame: LazyFrame) -> Pose | None:
            offset = T_body_camera(frame) if callable(T_body_camera) else T_body_camera
            body = self.pose_of(frame)
            return None if body is None or offset is None else body @ offset

        return self._replace(pose_of=pose_of)


class Source(Protocol):
    """The raw frames of a folder or a bag, before `Playback` checks and filters them."""

    notes: list[str]
    usual_depth_m: tuple[float, float]  # a scene outside this means another depth scale

    @property
    def image_frame(self) -> ImageFrame | None:
        """The images' TF frame; None for a folder, or if a cloud's points show its axes."""

    def times_s(self) -> np.ndarray:
        """Returns the approximate time of each colour image, counted from the first."""

    def frames(self, dropped: Counter[str]) -> Iterator[LazyFrame]:
        """Yields each pair of colour and depth, undecoded, and counts losses in `dropped`."""

    def pose_log(self, settings: SlamSettings) -> PoseLog:
        """Returns the given poses that the settings name."""

    def describe(self) -> dict[str, str]:
        """Returns what was found, as labelled lines for `pvmap info`."""
