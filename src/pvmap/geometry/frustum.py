"""The pyramid of space that a camera sees."""

from typing import NamedTuple, Self

import numpy as np

from pvmap.geometry.poses import Pose, transform


class Frustum(NamedTuple):
    """A view frustum in the optical frame: the slopes of its four sides, and its depth."""

    left: float
    right: float
    top: float
    bottom: float
    far_m: float

    @classmethod
    def of(cls, pinhole: np.ndarray, shape: tuple[int, ...], far_m: float) -> Self:
        """Returns that of an image with this shape and these fx, fy, cx and cy."""
        (fx, fy, cx, cy), (height, width) = pinhole.tolist(), shape
        x, y = cx + 0.5, cy + 0.5
        return cls(-x / fx, (width - x) / fx, -y / fy, (height - y) / fy, far_m)

    def cubes(self, pose: Pose, side_m: float, margin_m: float) -> np.ndarray:
        """Returns the integer coordinates of a grid's cubes that may be within the margin of it."""
        left, right, top, bottom, far_m = self
        corners = [(0, 0, 0), *((x, y, 1) for x in (left, right) for y in (top, bottom))]
        corners_m = transform(pose, far_m * np.array(corners))
        low = np.floor((corners_m.min(axis=0) - margin_m) / side_m).astype(int)
        high = np.floor((corners_m.max(axis=0) + margin_m) / side_m).astype(int)
        cubes = np.indices(high - low + 1).reshape(3, -1).T + low
        return cubes[self.meets(pose, cubes, side_m, margin_m)]

    def meets(self, pose: Pose, cubes: np.ndarray, side_m: float, margin_m: float) -> np.ndarray:
        """Tells for each of a grid's cubes whether it may be within the margin of the frustum."""
        left, right, top, bottom, far_m = self
        sides = [(1, 0, -left), (-1, 0, right), (0, 1, -top), (0, -1, bottom), (0, 0, -1)]
        inwards = np.array(sides) @ pose[:3, :3].T
        inside = ((cubes + 0.5) * side_m - pose[:3, 3]) @ inwards.T + (0, 0, 0, 0, far_m)
        return (inside > -(side_m / 2 + margin_m) * np.abs(inwards).sum(axis=1)).all(axis=1)
