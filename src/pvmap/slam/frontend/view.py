"""A frame as tracking reads it: small, and the same under any exposure."""

from functools import cached_property

import cv2
import numpy as np

from pvmap.geometry.frame import Frame
from pvmap.sensors.self_filter import SelfFilter
from pvmap.slam.frontend.features import Features, detect_features

MAX_PIXELS = 320 * 256
LEVELS = 4
DARK_GREY = 20  # added before the logarithm, which would magnify the noise in shadows
LOG_OF_GREY = np.log(np.arange(256, dtype=np.float32) + DARK_GREY)
SURROUND_PIXELS = 11
SURROUND = np.ones((SURROUND_PIXELS, SURROUND_PIXELS), np.uint8)
MIN_MEASURED_SHARE = 0.05
BLOCKED = -1  # in place of a depth: here the colour says nothing either


class View:
    def __init__(self, frame: Frame, self_filter: SelfFilter) -> None:
        small = frame.shrunk(MAX_PIXELS, MAX_PIXELS).rectified()
        self.stamp_ns, self.frame = frame.stamp_ns, self_filter.applied_to(small)
        self.grey = cv2.cvtColor(self.frame.rgb, cv2.COLOR_RGB2GRAY)
        # Contrast reaches beyond the outline that causes it.
        blocked = cv2.dilate(self_filter.blocked(small).view(np.uint8), SURROUND)
        self.depth = np.where(blocked, np.float32(BLOCKED), self.frame.depth)
        self.measured_share = np.count_nonzero(self.depth > 0) / self.depth.size
        self.has_depth = self.measured_share >= MIN_MEASURED_SHARE
        readings = np.sort(self.depth[self.depth > 0][::16] if self.has_depth else [1.0])
        self.range_m, self.backdrop_m = (
            float(readings[int(q * len(readings))]) for q in (0.5, 0.85)
        )
        self.depth_pinhole = self.frame.depth_camera.pinhole
        self.pinholes = [self.frame.camera.pinhole / 2**level for level in range(LEVELS)]
        self.contrasts = _contrast_pyramid(self.grey)

    @cached_property
    def features(self) -> Features:
        """Detected on demand, as most frames are tracked without them."""
        return detect_features(self.grey, self.frame)


def _contrast_pyramid(grey: np.ndarray) -> list[np.ndarray]:
    """Log brightness against its surroundings, in which a change of exposure cancels."""
    levels = [cv2.GaussianBlur(cv2.LUT(grey, LOG_OF_GREY), (3, 3), 0)]
    while len(levels) < LEVELS:
        levels.append(cv2.pyrDown(levels[-1]))
    return [level - cv2.blur(level, (SURROUND_PIXELS, SURROUND_PIXELS)) for level in levels]
