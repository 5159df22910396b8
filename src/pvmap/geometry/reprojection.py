"""Depth from one lens, as a camera beside it would have measured it."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from pvmap.common.compiling import jit
from pvmap.geometry.camera import Camera
from pvmap.geometry.poses import Pose

OVERLAP = 1.3  # of the readings' footprints, so that turn and distortion open no cracks


@dataclass(frozen=True, eq=False)
class Reprojection:
    """A reading z lies at `z * ray + offset_m` in the colour camera's optical frame."""

    rays: np.ndarray  # (height, width, 3); NaN where the lens model has no ray
    offset_m: np.ndarray
    focal_length: float  # of the depth lens, in pixels

    @classmethod
    def of(cls, lens: Camera, T_colour_depth: Pose) -> Self:
        return cls(true_rays(lens) @ T_colour_depth[:3, :3].T, T_colour_depth[:3, 3], lens.fx)

    def onto(self, pinhole: Camera, depth: np.ndarray) -> np.ndarray:
        """The nearest surface wins, and what the depth lens could not see is 0."""
        seen = np.zeros((pinhole.height, pinhole.width), np.float32)
        reach = OVERLAP * pinhole.fx / self.focal_length / 2
        depth = np.ascontiguousarray(depth, np.float32)
        _splat(depth, self.rays, self.offset_m.copy(), pinhole.pinhole, reach, seen)
        return seen


def true_rays(lens: Camera) -> np.ndarray:
    """A distortion polynomial often folds over in the corners, which then have no ray."""
    rays = lens.back_project(np.ones((lens.height, lens.width)))
    pixels = np.dstack(np.meshgrid(np.arange(lens.width), np.arange(lens.height)))
    return np.where(np.abs(lens.project(rays) - pixels).max(-1, keepdims=True) < 0.5, rays, np.nan)


@jit()
def _splat(
    depth: np.ndarray,
    rays: np.ndarray,
    offset: np.ndarray,
    pinhole: np.ndarray,
    reach: float,
    seen: np.ndarray,
) -> None:
    (fx, fy, cx, cy), (height, width) = pinhole, seen.shape
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            reading = depth[row, column]
            z = reading * rays[row, column, 2] + offset[2]
            if not (reading > 0 and z > 0):
                continue
            u = fx * (reading * rays[row, column, 0] + offset[0]) / z + cx
            v = fy * (reading * rays[row, column, 1] + offset[1]) / z + cy
            if not (-reach < u < width + reach and -reach < v < height + reach):
                continue
            for y in range(max(math.ceil(v - reach), 0), min(math.floor(v + reach) + 1, height)):
                for x in range(max(math.ceil(u - reach), 0), min(math.floor(u + reach) + 1, width)):
                    if seen[y, x] == 0 or z < seen[y, x]:
                        seen[y, x] = z
