"""A noise model of a structured-light camera like the first Kinect."""

import cv2
import numpy as np

from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame
from pvmap.simulation.renderer import Rendering

CAMERA = Camera(width=320, height=240, fx=262.5, fy=262.5, cx=159.5, cy=119.5)
DISPARITY_STEP_PER_M = 0.0028  # of inverse depth: steps of 11 mm at 2 m, and 45 mm at 4 m
DISPARITY_NOISE_PER_M = 0.0012
GRAZING_COSINE = 0.15
OUTLINE_JUMP = 0.08  # of the depth, between neighbouring pixels
COLOUR_NOISE = 1.5  # of 255


def measured(exact: Rendering, stamp_ns: int) -> Frame:
    """Returns the frame that the camera gives. Its noise is seeded by its stamp."""
    random = np.random.default_rng(stamp_ns)
    rgb = measured_colour(exact.colour, random)
    return Frame(stamp_ns, rgb, measured_depth(exact.depth, exact.incidence, random), CAMERA)


def measured_depth(
    depth: np.ndarray, incidence: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Adds noise and quantisation, and holes at grazing angles and behind outlines.

    The noise level is constant in disparity, so in depth it grows with the square of the range.
    """
    disparity = 1 / np.maximum(depth, 1e-3) + DISPARITY_NOISE_PER_M * _speckle(depth, random)
    measured = 1 / (np.round(disparity / DISPARITY_STEP_PER_M) * DISPARITY_STEP_PER_M)
    jitter = _speckle(depth, random)
    grazing = incidence < GRAZING_COSINE * (1 + 0.3 * jitter)
    behind_outline = depth - cv2.erode(depth, np.ones((3, 3))) > OUTLINE_JUMP * depth
    measured[grazing | (behind_outline & (jitter > -0.3)) | (depth == 0)] = 0
    return measured


def measured_colour(colour: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Adds lens blur and grain, and converts to uint8."""
    grain = COLOUR_NOISE * random.standard_normal((*colour.shape[:2], 1), np.float32)
    through_lens = cv2.GaussianBlur(colour, (3, 3), 0.45)
    return np.clip(255 * through_lens + grain, 0, 255).astype(np.uint8)


def _speckle(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Returns noise of about unit variance, correlated between neighbours as in block matching."""
    height, width = image.shape
    coarse = random.standard_normal((height // 2, width // 2), np.float32)
    return 1.6 * cv2.resize(coarse, (width, height))
