"""The stage that decides which frames are worth labelling."""

from collections import deque

import cv2
import numpy as np

from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose, motion_between
from pvmap.settings import KeyframeSettings
from pvmap.slam.blinkers import Blinkers
from pvmap.slam.footprint import Footprint
from pvmap.slam.glimpse import Glimpse, sharpness

# Enough for the network and for centimetre voxels, and under 2 MB in every message.
MAX_COLOUR_PIXELS, MAX_POINTS = 960 * 540, 320 * 240
STILL = 0.1  # of the motion that makes a keyframe
OTHER_VIEW = 0.5  # so much of a view may lie outside the last keyframe, or differ from it
CHANGE_PERIOD_NS = 400_000_000  # a busy scene gives a still camera keyframes no more often
SHARP_ENOUGH = 0.8  # of the recent frames' upper quartile
RECENT_FRAMES = 15
OVERDUE = 2.0  # by now, a blurred keyframe is better than a gap in the map


class KeyframeSelector:
    def __init__(
        self, settings: KeyframeSettings | None = None, blinkers: Blinkers | None = None
    ) -> None:
        self._settings, self._blinkers = settings or KeyframeSettings(), blinkers or Blinkers()
        self._last: Glimpse | None = None
        self._shown = Footprint()
        self._look_again = False  # it takes two views through a thing to clear it from the map
        self._sharpness: deque[float] = deque(maxlen=RECENT_FRAMES)

    def select(self, frame: Frame, pose: Pose) -> Frame | None:
        """The frame at keyframe size, if it shows enough that is new, and is sharp."""
        small = self._blinkers.applied_to(frame.shrunk(MAX_COLOUR_PIXELS, MAX_POINTS))
        if not small.depth.any():
            return None
        grey = cv2.cvtColor(small.colours, cv2.COLOR_RGB2GRAY)
        self._sharpness.append(sharpness(grey))
        glimpse = Glimpse.of(small, grey, pose)
        footprint = Footprint.of(glimpse)
        need, changed = self._need_for(glimpse, footprint.share_outside(self._shown))
        blurred = self._sharpness[-1] < SHARP_ENOUGH * np.percentile(self._sharpness, 75)
        if need < (OVERDUE if blurred else 1):
            return None
        self._last, self._look_again = glimpse, changed
        self._shown = self._shown.followed_by(footprint)
        return small

    def state(self) -> dict[str, np.ndarray]:
        own = {"sharpness": np.array(self._sharpness), "look_again": np.array([self._look_again])}
        return own | vars(self._shown) | (self._last.arrays() if self._last else {})

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._sharpness.extend(state["sharpness"].tolist())
        self._look_again = bool(state["look_again"][0])
        self._last = Glimpse.from_arrays(state) if "pose" in state else None
        self._shown = Footprint(*(state[name] for name in ("cells", "ages") if name in state))

    def _need_for(self, glimpse: Glimpse, unseen: float) -> tuple[float, bool]:
        """1 when a keyframe is due; and whether the scene has changed before a still camera."""
        if (last := self._last) is None:
            return OVERDUE, False
        settings = self._settings
        distance_m, turn_deg = motion_between(last.pose, glimpse.pose)
        motion = max(distance_m / settings.min_distance_m, turn_deg / settings.min_turn_deg)
        outside, changed = glimpse.news_since(last)
        need = max(motion, (outside + changed * (motion > STILL)) / OTHER_VIEW)
        need = max(need, unseen * (motion > STILL) / settings.min_new_view)
        # In motion, parallax and the camera's flaws look like small changes.
        settled = motion <= STILL and abs(glimpse.stamp_ns - last.stamp_ns) >= CHANGE_PERIOD_NS
        has_changed = settled and changed >= settings.min_change
        return max(need, has_changed or (settled and self._look_again)), has_changed
