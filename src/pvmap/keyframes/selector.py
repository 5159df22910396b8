"""The stage that decides which frames are worth labelling."""

from collections import deque

import cv2
import numpy as np

from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose, motion_between
from pvmap.keyframes.coverage import Coverage
from pvmap.keyframes.thumbnail import Thumbnail, sharpness
from pvmap.sensors.self_filter import SelfFilter
from pvmap.settings import KeyframeSettings

# Enough for the network and for centimetre voxels, and under 2 MB in every message.
MAX_COLOUR_PIXELS, MAX_POINTS = 960 * 540, 320 * 240
STILL = 0.1  # of the motion that makes a keyframe
OTHER_VIEW = 0.5  # so much of a view may lie outside the last keyframe, or differ from it
CHANGE_PERIOD_NS = 400_000_000  # a busy scene gives a still camera keyframes no more often
PARKED_NS = 1_000_000_000  # then it takes a keyframe, to notice changes by
SHARP_ENOUGH = 0.8  # of the recent frames' upper quartile
RECENT_FRAMES = 15
OVERDUE = 2.0  # by now, a blurred keyframe is better than a gap in the map


class KeyframeSelector:
    def __init__(
        self, settings: KeyframeSettings | None = None, self_filter: SelfFilter | None = None
    ) -> None:
        self._settings, self._self_filter = (
            settings or KeyframeSettings(),
            self_filter or SelfFilter(),
        )
        self.forget()
        self._still_since_ns, self._still_at = 0, np.full((4, 4), np.nan)
        self._look_again = False  # it takes two views through a thing to clear it from the map
        self._sharpness: deque[float] = deque(maxlen=RECENT_FRAMES)

    def forget(self) -> None:
        """Earlier keyframes have not reached the map, so the next frame is one."""
        self._last: Thumbnail | None = None
        self._shown = Coverage()

    def select(self, frame: Frame, pose: Pose) -> Frame | None:
        """The frame at keyframe size, if it shows enough that is new, and is sharp."""
        small = self._self_filter.applied_to(frame.shrunk(MAX_COLOUR_PIXELS, MAX_POINTS))
        if not small.depth.any():
            return None
        grey = cv2.cvtColor(small.colours, cv2.COLOR_RGB2GRAY)
        self._sharpness.append(sharpness(grey))
        thumbnail = Thumbnail.of(small, grey, pose)
        if not self._motion(self._still_at, pose) <= STILL:
            self._still_since_ns, self._still_at = frame.stamp_ns, pose
        coverage = Coverage.of(thumbnail)
        need, changed = self._need_for(thumbnail, coverage.share_outside(self._shown))
        blurred = self._sharpness[-1] < SHARP_ENOUGH * np.percentile(self._sharpness, 75)
        if need < (OVERDUE if blurred else 1):
            return None
        self._last, self._look_again = thumbnail, changed
        self._shown = self._shown.followed_by(coverage)
        return small

    def state(self) -> dict[str, np.ndarray]:
        own = {"sharpness": np.array(self._sharpness), "look_again": np.array([self._look_again])}
        own |= {"still_since_ns": np.array([self._still_since_ns]), "still_at": self._still_at}
        return own | vars(self._shown) | (self._last.arrays() if self._last else {})

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._sharpness.extend(state["sharpness"].tolist())
        self._look_again = bool(state["look_again"][0])
        self._last = Thumbnail.from_arrays(state) if "pose" in state else None
        if "cells" in state:
            self._shown = Coverage(state["cells"], state["ages"])
            self._still_since_ns, self._still_at = state["still_since_ns"].item(), state["still_at"]

    def _need_for(self, thumbnail: Thumbnail, unseen: float) -> tuple[float, bool]:
        """1 when a keyframe is due; and whether the scene has changed before a still camera."""
        if (last := self._last) is None:
            return OVERDUE, False
        settings = self._settings
        motion = self._motion(last.pose, thumbnail.pose)
        outside, changed = thumbnail.news_since(last)
        need = max(motion, (outside + changed * (motion > STILL)) / OTHER_VIEW)
        need = max(need, unseen * (motion > STILL) / settings.min_new_view)
        # In motion, parallax and the camera's flaws look like small changes.
        is_still = motion <= STILL and abs(thumbnail.stamp_ns - last.stamp_ns) >= CHANGE_PERIOD_NS
        has_parked = motion > STILL and abs(thumbnail.stamp_ns - self._still_since_ns) >= PARKED_NS
        has_changed = (is_still or has_parked) and changed >= settings.min_change
        return max(need, has_parked or has_changed or (is_still and self._look_again)), has_changed

    def _motion(self, start: Pose, end: Pose) -> float:
        """As a share of the motion that makes a keyframe."""
        distance_m, turn_deg = motion_between(start, end)
        return max(
            distance_m / self._settings.min_distance_m, turn_deg / self._settings.min_turn_deg
        )
