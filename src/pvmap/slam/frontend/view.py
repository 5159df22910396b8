"""Preprocessing of a frame for tracking."""

from collections.abc import Callable
from dataclasses import replace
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
SURROUND = (11, 11)  # the window, in pixels, against which contrast is measured
MOVER_MARGIN = np.ones((5, 5), np.uint8)  # for the error of a mask's outline
MIN_MEASURED_SHARE = 0.05
SAMPLE_STRIDE = 31  # a prime, so that it picks no columns
BLOCKED = -1  # the depth of a self-filtered pixel, whose colour is ignored too


class View:
    """A frame prepared for tracking: shrunk, rectified, self-filtered, with a contrast pyramid."""

    def __init__(
        self,
        frame: Frame,
        self_filter: SelfFilter,
        movers: Callable[[Frame], np.ndarray | None] = lambda _: None,
    ) -> None:
        """`movers` gives the mask of what moves in the shrunk frame, which is blocked too."""
        small = frame.shrunk(MAX_PIXELS, MAX_PIXELS).rectified()
        self.stamp_ns, self.up, self.frame = frame.stamp_ns, frame.up, self_filter.applied_to(small)
        self.grey = cv2.cvtColor(self.frame.rgb, cv2.COLOR_RGB2GRAY)
        blocked, moving = self_filter.blocked(small), movers(self.frame)
        self.has_movers = moving is not None
        # The robot's outline affects the contrast of the pixels around it, so block those too.
        margin = cv2.dilate(blocked.view(np.uint8), np.ones(SURROUND, np.uint8))
        if moving is not None:
            self.frame = replace(self.frame, depth=self.frame.depth * ~moving)
            moving = cv2.dilate(moving.view(np.uint8), MOVER_MARGIN)
            margin = np.maximum(margin, moving)
        self.depth = self.frame.depth.copy()
        self.depth[margin > 0] = BLOCKED
        self.measured_share = np.count_nonzero(self.depth > 0) / self.depth.size
        self.has_depth = self.measured_share >= MIN_MEASURED_SHARE
        sample = self.depth.ravel()[::SAMPLE_STRIDE]
        readings = np.sort(sample[sample > 0]) if sample.max() > 0 else np.ones(1)
        self.range_m = float(readings[len(readings) // 2])
        self.background_m = float(readings[int(0.85 * len(readings))])
        self.depth_pinhole = self.frame.depth_camera.pinhole
        self.pinholes = [self.frame.camera.pinhole / 2**level for level in range(LEVELS)]
        self.contrasts = _contrast_pyramid(self.grey, moving)

    @cached_property
    def features(self) -> Features:
        """The features. They are detected on demand, as most frames are tracked without."""
        return detect_features(self.grey, self.depth, self.frame, LOG_OF_GREY)


def _contrast_pyramid(grey: np.ndarray, ignored: np.ndarray | None) -> list[np.ndarray]:
    """Returns each level's contrast: log brightness minus its local mean, so exposure cancels.

    Normalised convolution leaves out the ignored pixels, whose outline would fill a coarse level.
    """
    brightness = cv2.LUT(grey, LOG_OF_GREY)
    if ignored is None:
        return [level - cv2.blur(level, SURROUND) for level in _pyramid(brightness)]
    weights = np.where(cv2.resize(ignored, grey.shape[::-1]), np.float32(1e-4), np.float32(1))
    return [
        level / weight - cv2.blur(level, SURROUND) / cv2.blur(weight, SURROUND)
        for level, weight in zip(_pyramid(brightness * weights), _pyramid(weights), strict=True)
    ]


def _pyramid(image: np.ndarray) -> list[np.ndarray]:
    levels = [cv2.GaussianBlur(image, (3, 3), 0)]
    while len(levels) < LEVELS:
        levels.append(cv2.pyrDown(levels[-1]))
    return levels
