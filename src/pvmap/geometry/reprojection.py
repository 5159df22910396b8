"""Registers depth to colour by reprojecting it into the colour camera."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from pvmap.common.compiling import jit
from pvmap.geometry.camera import Camera
from pvmap.geometry.poses import Pose

OVERLAP = 1.3  # splats are enlarged by this, so that rotation and distortion open no cracks


@dataclass(frozen=True, eq=False)
class Reprojection:
    """A depth camera's rays and position, expressed in the colour camera's optical frame.

    A reading z lies at `z * ray + offset_m` in that frame.
    """

    rays: np.ndarray  # (height, width, 3); NaN where the lens model has no ray
    offset_m: np.ndarray
    focal_length: float  # of the depth lens, in pixels

    @classmethod
    def of(cls, lens: Camera, T_colour_depth: Pose) -> Self:
        return cls(valid_rays(lens) @ T_colour_depth[:3, :3].T, T_colour_depth[:3, 3], lens.fx)

    def onto(self, pinhole: Camera, depth: np.ndarray) -> np.ndarray:
        """Returns the depth image as `pinhole` sees it, by splatting into a z-buffer.

        The nearest surface wins, and pixels that the depth camera could not see are 0.
        """
        z_buffer = np.zeros((pinhole.height, pinhole.width), np.float32)
        half = OVERLAP * pinhole.fx / self.focal_length / 2
        depth = np.ascontiguousarray(depth, np.float32)
        _splat(depth, self.rays, self.offset_m.copy(), pinhole.pinhole, half, z_buffer)
        return z_buffer


def valid_rays(lens: Camera) -> np.ndarray:
    """Returns each pixel's ray, or NaN where the distortion model cannot be inverted.

    A distortion polynomial often folds over in the image's corners.
    """
    rays = lens.back_project(np.ones((lens.height, lens.width)))
    pixels = np.dstack(np.meshgrid(np.arange(lens.width), np.arange(lens.height)))
    return np.where(np.abs(lens.project(rays) - pixels).max(-1, keepdims=True) < 0.5, rays, np.nan)


@jit()
def _splat(
    depth: np.ndarray,
    rays: np.ndarray,
    offset: np.ndarray,
    pinhole: np.ndarray,
    half: float,
    z_buffer: np.ndarray,
) -> None:
    """Draws each reading into the z-buffer as a square that extends `half` pixels each way."""
    (fx, fy, cx, cy), (height, width) = pinhole, z_buffer.shape
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            reading = depth[row, column]
            z = reading * rays[row, column, 2] + offset[2]
            if not (reading > 0 and z > 0):
                continue
            u = fx * (reading * rays[row, column, 0] + offset[0]) / z + cx
            v = fy * (reading * rays[row, column, 1] + offset[1]) / z + cy
            if not (-half < u < width + half and -half < v < height + half):
                continue
            for y in range(max(math.ceil(v - half), 0), min(math.floor(v + half) + 1, height)):
                for x in range(max(math.ceil(u - half), 0), min(math.floor(u + half) + 1, width)):
                    if z_buffer[y, x] == 0 or z < z_buffer[y, x]:
                        z_buffer[y, x] = z
