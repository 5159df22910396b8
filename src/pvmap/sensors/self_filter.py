"""Removes the robot's own body, and readings that are out of range, from a frame."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from pvmap.errors import InputError
from pvmap.geometry.frame import Frame
from pvmap.io.images import AS_TAKEN, read_image
from pvmap.settings import SensorSettings


class SelfFilter:
    """Clears the depth readings that are too near, too far, or under the robot's mask."""

    def __init__(self, settings: SensorSettings | None = None) -> None:
        self._settings = settings or SensorSettings()
        self._mask = _read_mask(Path(self._settings.mask)) if self._settings.mask else None

    def blocked(self, frame: Frame) -> np.ndarray:
        """Returns which depth pixels are masked or too near to be part of the scene."""
        blocked = (frame.depth > 0) & (frame.depth < self._settings.min_depth_m)
        if self._mask is None:
            return blocked
        (rows, columns), (height, width) = self._mask.shape, frame.depth.shape
        if abs(columns / rows - width / height) > 0.02:
            raise InputError(
                f"The mask {self._settings.mask} is {columns}x{rows}, another shape than the "
                "camera's pictures. Paint it over one of them."
            )
        return blocked | (cv2.resize(self._mask, (width, height), interpolation=cv2.INTER_AREA) > 0)

    def applied_to(self, frame: Frame) -> Frame:
        """Returns the frame with blocked and too distant readings set to 0."""
        unwanted = self.blocked(frame) | (frame.depth > self._settings.max_depth_m)
        return replace(frame, depth=frame.depth * ~unwanted)


def _read_mask(path: Path) -> np.ndarray:
    grey = read_image(path, cv2.IMREAD_GRAYSCALE | AS_TAKEN)
    if np.mean((grey > 32) & (grey < 224)) > 0.05 or grey.max() < 128:
        raise InputError(f"The mask {path} must be white, with black where the robot is in view.")
    return (grey < 128).astype(np.uint8) * 255
