"""Rotating an image upright for the network, and rotating the network's output back."""

from dataclasses import replace

import cv2
import numpy as np

from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame

STEP_DEGREES = 15  # the network tolerates this much roll, and a rotated picture loses resolution
STEEPEST = 0.96  # the sine of the pitch beyond which roll is ill-defined


def roll_of(up: np.ndarray) -> int:
    """Returns the camera's roll in degrees, in steps of STEP_DEGREES, from up in its own frame."""
    if abs(up[2]) > STEEPEST:
        return 0
    degrees = np.degrees(np.arctan2(up[0], -up[1]))
    quarter = 90 * round(degrees / 90)
    is_square = abs(degrees - quarter) < STEP_DEGREES
    return (quarter if is_square else STEP_DEGREES * round(degrees / STEP_DEGREES)) % 360


class UprightView:
    """A frame rotated to remove the camera's roll, on a canvas large enough to hold all of it."""

    def __init__(self, frame: Frame, degrees: int) -> None:
        self.frame, self._original, self.degrees = frame, frame.camera, degrees
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        self.turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]).round(12)
        if not degrees:
            return
        camera = self._turned(frame.camera)
        depth_camera = self._turned(frame.depth_camera)
        rgb = self._warped(frame.rgb, frame.camera, camera, cv2.INTER_LINEAR)
        depth = self._warped(frame.depth, frame.depth_camera, depth_camera, cv2.INTER_NEAREST)
        turned_up = frame.up and frame.up.turned(self.turn)
        self.frame = Frame(frame.stamp_ns, rgb, depth, camera, up=turned_up)

    @property
    def growth(self) -> float:
        """The canvas's area divided by the original image's."""
        new, old = self.frame.camera, self._original
        return new.width * new.height / (old.width * old.height)

    def turned_back(self, grid: np.ndarray) -> np.ndarray:
        """Resamples a grid over the canvas to a grid of the same size over the original image."""
        if not self.degrees:
            return grid
        rows, columns = grid.shape[:2]
        rays = self._original.resized(columns, rows).back_project(np.ones((rows, columns)))
        pixels = self.frame.camera.resized(columns, rows).project(rays @ self.turn.T)
        u, v = np.moveaxis(np.rint(pixels).astype(int).clip(0, (columns - 1, rows - 1)), -1, 0)
        return grid[v, u]

    def _turned(self, camera: Camera) -> Camera:
        """Returns the camera whose image is the bounding box of the rotated one."""
        fx, fy = self.turn[:2, :2] ** 2 @ (camera.fx, camera.fy)
        corners = np.array(
            [(u, v, 1) for u in (0, camera.width - 1) for v in (0, camera.height - 1)]
        )
        places = (corners @ np.linalg.inv(camera.matrix).T @ self.turn.T)[:, :2] * (fx, fy)
        width, height = (np.rint(np.ptp(places, axis=0)).astype(int) + 1).tolist()
        cx, cy = (-places.min(axis=0)).tolist()
        return replace(camera, width=width, height=height, fx=fx, fy=fy, cx=cx, cy=cy)

    def _warped(self, image: np.ndarray, old: Camera, new: Camera, flags: int) -> np.ndarray:
        """Rotates an image. The corners stay black, as mirroring misleads the network more."""
        affine = (new.matrix @ self.turn @ np.linalg.inv(old.matrix))[:2]
        return cv2.warpAffine(image, affine, (new.width, new.height), flags=flags)
