"""The stage that decides which frames are worth labelling."""

from collections import deque

import numpy as np

from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose, motion_between, transform
from pvmap.keyframes.coverage import Coverage
from pvmap.keyframes.thumbnail import Thumbnail, sharpness
from pvmap.sensors.self_filter import SelfFilter
from pvmap.settings import KeyframeSettings

# Enough for the network and for centimetre voxels, and under 2 MB in every message.
MAX_COLOUR_PIXELS, MAX_POINTS = 960 * 540, 320 * 240
SPARSE_POINTS, SPARSE_RANGE_M = 120 * 90, 4.0
STILL = 0.1  # below this share of the motion that makes a keyframe, the camera counts as still
MAX_NOVELTY = 0.5  # the share of a view that may lie outside the last keyframe, or differ from it
CHANGE_PERIOD_NS = 400_000_000  # a busy scene gives a still camera keyframes no more often
PARKED_NS = 1_000_000_000  # a camera at rest this long takes a keyframe, to detect changes against
SHARP_ENOUGH = 0.8  # of the recent frames' upper quartile
RECENT_FRAMES = 15
MIN_PERIOD_NS = 50_000_000  # a frame that follows sooner, from about the same pose, adds nothing
OVERDUE = 2.0  # at this score, a blurred keyframe is better than a gap in the map


class KeyframeSelector:
    """Selects keyframes by camera motion, newly seen surface and scene change.

    A blurred frame is passed over, unless a keyframe is long overdue.
    """

    def __init__(
        self, settings: KeyframeSettings | None = None, self_filter: SelfFilter | None = None
    ) -> None:
        self._settings = settings or KeyframeSettings()
        self._self_filter = self_filter or SelfFilter()
        self.forget()
        self._still_since_ns, self._still_at = 0, np.full((4, 4), np.nan)
        self._stamp_ns, self._judged_at = 0, self._still_at  # of the last frame that was looked at
        self._look_again = False
        self._sharpness: deque[float] = deque(maxlen=RECENT_FRAMES)

    def forget(self) -> None:
        """Forgets the earlier keyframes, for when they have not reached the map."""
        self._last: Thumbnail | None = None
        self._covered = Coverage()

    @property
    def is_parked(self) -> bool:
        """Whether the camera is at rest, and only a change in the scene would make a keyframe."""
        has_rested = abs(self._stamp_ns - self._still_since_ns) >= PARKED_NS
        return has_rested and self._last is not None and not self._look_again

    def sparse_points(self, frame: Frame, pose: Pose) -> tuple[np.ndarray, np.ndarray]:
        """Returns a sample of a frame's nearby points in the odom frame, and their depths."""
        sparse = self._self_filter.applied_to(frame.thinned(SPARSE_POINTS))
        is_near = (sparse.depth > 0) & (sparse.depth < SPARSE_RANGE_M)
        return transform(pose, sparse.points[is_near]), sparse.depth[is_near]

    def select(self, frame: Frame, pose: Pose) -> Frame | None:
        """Returns the frame, shrunk and self-filtered, if it is a keyframe."""
        is_soon = 0 < frame.stamp_ns - self._stamp_ns < MIN_PERIOD_NS
        if self._last and is_soon and self._motion(self._judged_at, pose) <= STILL:
            return None
        self._stamp_ns, self._judged_at = frame.stamp_ns, pose
        small = self._self_filter.applied_to(frame.shrunk(MAX_COLOUR_PIXELS, MAX_POINTS))
        if not small.depth.any():
            return None
        self._sharpness.append(sharpness(small.grey))
        thumbnail = Thumbnail.of(small, pose)
        if not self._motion(self._still_at, pose) <= STILL:
            self._still_since_ns, self._still_at = frame.stamp_ns, pose
        coverage = Coverage.of(thumbnail)
        score, look_again = self._score(thumbnail, coverage.share_outside(self._covered))
        if score < 1 or (score < OVERDUE and self._is_blurred()):
            return None
        self._last, self._look_again = thumbnail, look_again
        self._covered = self._covered.updated_with(coverage)
        return small

    def state(self) -> dict[str, np.ndarray]:
        """Returns the arrays that `restore` needs to continue from this point."""
        own = {"sharpness": np.array(self._sharpness), "look_again": np.array([self._look_again])}
        own |= {"still_since_ns": np.array([self._still_since_ns]), "still_at": self._still_at}
        own |= {"judged_ns": np.array([self._stamp_ns]), "judged_at": self._judged_at}
        return own | vars(self._covered) | (self._last.arrays() if self._last else {})

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._sharpness.extend(state["sharpness"].tolist())
        self._look_again = bool(state["look_again"][0])
        self._last = Thumbnail.from_arrays(state) if "pose" in state else None
        if "judged_at" in state:
            self._stamp_ns, self._judged_at = state["judged_ns"].item(), state["judged_at"]
        if "cells" in state:
            self._covered = Coverage(state["cells"], state["ages"])
            self._still_since_ns, self._still_at = state["still_since_ns"].item(), state["still_at"]

    def _is_blurred(self) -> bool:
        return bool(self._sharpness[-1] < SHARP_ENOUGH * np.percentile(self._sharpness, 75))

    def _score(self, thumbnail: Thumbnail, unseen: float) -> tuple[float, bool]:
        """Returns a score that reaches 1 when a keyframe is due.

        The second value calls for a second look. Clearing a removed object from the map takes two
        views, and the network always labels the second of two keyframes from one pose.
        """
        if (last := self._last) is None:
            return OVERDUE, False
        settings = self._settings
        motion = self._motion(last.pose, thumbnail.pose)
        outside, changed, appeared = thumbnail.compared_with(last)
        score = max(motion, (outside + changed * (motion > STILL)) / MAX_NOVELTY)
        score = max(score, unseen * (motion > STILL) / settings.min_new_view)
        is_time = abs(thumbnail.stamp_ns - last.stamp_ns) >= CHANGE_PERIOD_NS
        has_parked = motion > STILL and abs(thumbnail.stamp_ns - self._still_since_ns) >= PARKED_NS
        # In motion, parallax and the camera's flaws look like changes, but not like obstacles.
        news = changed if motion <= STILL or has_parked else appeared
        has_changed = (is_time or has_parked) and news >= settings.min_change
        is_news = has_parked or has_changed
        return max(score, is_news or (is_time and self._look_again)), is_news

    def _motion(self, start: Pose, end: Pose) -> float:
        """Returns the motion between two poses, where 1 makes a keyframe."""
        distance_m, turn_deg = motion_between(start, end)
        settings = self._settings
        return max(distance_m / settings.min_distance_m, turn_deg / settings.min_turn_deg)
