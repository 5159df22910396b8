"""A depth image as the fusion kernels read it: all that a voxel needs of a pixel, in 32 bits."""

from typing import Any, NamedTuple

import numpy as np

from pvmap.common.compiling import jit, loop_kernel

Float = Any  # a float32 in a kernel, where a Python float would widen the loop to 64 bits

# The fields of a pixel, above its 16 bits of depth in millimetres.
FREE_SHIFT, FREE_ALL = 16, 255  # the share of the depth over which nearby rays are empty too
SLANT_SHIFT, SLANT_ALL = 24, 63  # turns a gap in depth into a distance; 0 if not to be fused
IS_FUSED = SLANT_ALL << SLANT_SHIFT
MOVER = 1 << 30  # it shows a moving class
BLEED = 1 << 31  # it lies just behind an outline, and may have the foreground's label
ZERO, ONE = np.float32(0), np.float32(1)


class Readings(NamedTuple):
    """A prepared depth image, with its lens and the size of a voxel."""

    pixels: np.ndarray  # uint32, packed as above
    sources: np.ndarray  # int32: how far away, in the flat image, the pixel's reading was made
    lens: tuple[Float, ...]  # fx, fy, cx, cy
    voxels_per_mm: Float
    max_depth: Float  # in voxels


@loop_kernel
def look_up(
    readings: Readings,
    origin: tuple[float, float, float],
    offsets: np.ndarray,
    depths: np.ndarray,
    places: np.ndarray,
    pixels: np.ndarray,
) -> None:
    """Projects the points `origin + offsets`, given in voxels in the camera's frame.

    Fills in each one's depth, its place in the flat image, and its pixel, which is 0 if it is
    out of view.
    """
    (fx, fy, cx, cy), (height, width) = readings.lens, readings.pixels.shape
    right, bottom, half = np.float32(width), np.float32(height), np.float32(0.5)
    xs, ys, zs, image = offsets[0], offsets[1], offsets[2], readings.pixels.reshape(-1)
    for i in range(len(depths)):
        depths[i] = z = origin[2] + zs[i]
        inverse = ONE / z
        u = fx * (origin[0] + xs[i]) * inverse + (cx + half)
        v = fy * (origin[1] + ys[i]) * inverse + (cy + half)
        in_view = (z > 0) & (u >= 0) & (u < right) & (v >= 0) & (v < bottom)
        places[i] = np.int32(np.int32(v) * np.int32(width) + np.int32(u)) if in_view else -1
    for i in range(len(depths)):
        place = places[i]
        pixels[i] = image[np.uint32(max(place, 0))] * (place >= 0)


@jit(inline="always", fastmath=True, error_model="numpy")
def unpacked(pixel: int, voxels_per_mm: Float) -> tuple[Float, Float, Float]:
    """Returns a pixel's depth and the depth up to which it is surely free, in voxels; and slant."""
    depth = np.float32(np.int32(pixel & 0xFFFF)) * voxels_per_mm
    share = np.float32(np.int32(pixel >> FREE_SHIFT & FREE_ALL)) * np.float32(1 / FREE_ALL)
    slant = np.float32(np.int32(pixel >> SLANT_SHIFT & SLANT_ALL)) * np.float32(1 / SLANT_ALL)
    return depth, depth * share, slant
