"""Detects and corrects colour images that have another focal length than their depth images.

Some data sets store the two images as each sensor saw them, with one calibration. Outlines in
depth then miss their edges in colour, more so towards the borders.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from pvmap.geometry.frame import Frame

PIXELS = 320 * 256
SCALES = np.arange(0.84, 1.17, 0.02)
REACH_PIXELS = 16
OUTLINE_STEP = 0.06  # of the depth
# Colour that merely lags depth is shifted, one way or the other, but is never scaled.
MIN_RESCALING = 0.03
MIN_VIEWS = 3


@dataclass(frozen=True)
class Registration:
    """The scale and shift that take a depth pixel to its place in the colour image.

    The scale is about the image's centre, and the shift is in image widths.
    """

    scale: float
    shift: tuple[float, float]

    def __str__(self) -> str:
        return f"Colour was not registered to depth, and was scaled by {1 / self.scale:.2f} to fit."

    def applied_to(self, frame: Frame) -> Frame:
        """Returns the frame with its colour image warped to fit the depth."""
        size = frame.rgb.shape[1::-1]
        warp = _affine(size, self.scale, np.multiply(self.shift, size[0]))
        return replace(frame, rgb=_warped(frame.rgb, warp, size))


def find_registration(frames: Sequence[Frame]) -> Registration | None:
    """Searches a grid of scales and shifts to align colour edges with depth edges.

    Returns None unless the edges fit badly as they are, and most frames agree on the correction.
    """
    small = [frame.shrunk(PIXELS, PIXELS) for frame in frames]
    if len(small) < MIN_VIEWS:
        return None
    fits = np.array([_outline_fits(frame) for frame in small])
    total = fits.sum(axis=0)
    best = np.unravel_index(total.argmax(), total.shape)
    unscaled = total[np.abs(SCALES - 1) < MIN_RESCALING].max()
    agreeing = fits[:, *best] > 0.5 * fits.max(axis=(1, 2, 3))
    if unscaled >= 0.75 * total.max() or agreeing.mean() <= 0.5:
        return None
    down, right = (np.array(best[1:]) - REACH_PIXELS) * SCALES[best[0]] / small[0].depth.shape[1]
    return Registration(round(float(SCALES[best[0]]), 2), (float(right), float(down)))


def _outline_fits(frame: Frame) -> np.ndarray:
    """Scores each scale and shift by the strength of colour edges at the depth edges."""
    # A hole beside an outline is the shadow of the nearer surface, so it belongs to the further.
    depth = np.where(frame.depth > 0, frame.depth, cv2.dilate(frame.depth, np.ones((7, 7))))
    known, log_depth = cv2.erode(depth, np.ones((3, 3))) > 0, np.log(np.maximum(depth, 0.1))
    log_grey = np.log(cv2.cvtColor(frame.colours, cv2.COLOR_RGB2GRAY) + np.float32(20))
    width, height = size = depth.shape[::-1]
    padded = (width + 2 * REACH_PIXELS, height + 2 * REACH_PIXELS)
    fits = np.zeros((len(SCALES), 2 * REACH_PIXELS + 1, 2 * REACH_PIXELS + 1))
    for along in ((1, 0), (0, 1)):
        v, u = np.nonzero(known & (np.abs(cv2.Sobel(log_depth, -1, *along)) > 4 * OUTLINE_STEP))
        edges = np.sqrt(np.abs(cv2.Sobel(cv2.GaussianBlur(log_grey, (3, 3), 0), -1, *along)))
        edges -= cv2.blur(edges, (15, 15))
        for fit, scale in zip(fits, SCALES, strict=True):
            scaled = _warped(edges, _affine(size, scale, -scale * REACH_PIXELS), padded)
            windows = np.lib.stride_tricks.sliding_window_view(scaled, fit.shape)
            fit += windows[v[:: len(v) // 400 + 1], u[:: len(v) // 400 + 1]].sum(axis=0)
    return fits


def _affine(size: Sequence[int], scale: float, shift: np.ndarray | float) -> np.ndarray:
    return np.column_stack([scale * np.eye(2), (1 - scale) * np.divide(size, 2) + shift])


def _warped(image: np.ndarray, affine: np.ndarray, size: Sequence[int]) -> np.ndarray:
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    return cv2.warpAffine(image, affine, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
