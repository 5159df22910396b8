"""Finds the voxels on the distance field's zero crossing: a sheet that is one voxel thick."""

import numpy as np

from pvmap.common.compiling import jit
from pvmap.mapping.voxels.chunk import (
    AXIS_BITS,
    DISTANCE_UNITS,
    FINE_BITS,
    SIDE,
    SIDE_BITS,
    UNIT,
    cell_of_index,
)
from pvmap.mapping.voxels.tsdf import SEEN_THROUGH, SHOWN

# A surface voxel as one view finds it. `steep_axis` is the axis that is nearest to its normal.
SAMPLE = np.dtype(
    [
        ("pixel", "i4"),
        *((name, "u2") for name in ("x", "y", "z", "cell")),
        *((f"normal_{axis}", "i1") for axis in "xyz"),
        ("steep_axis", "u1"),
        ("is_shown", "?"),
    ],
    align=True,
)
INSIDE = 0.75 * DISTANCE_UNITS  # so near to a voxel's centre, a surface may pass through it
FLAT = 0.5 * DISTANCE_UNITS  # a lesser change over two voxels runs along the surface


@jit(fastmath=True, error_model="numpy")
def extract(
    distances: np.ndarray, around: tuple[np.ndarray, ...], rows: np.ndarray, touched: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """Sorts the voxels that `tsdf.integrate` touched into those on the surface and those off it.

    `around` has the distances of the six chunks that touch this one, in the order -x, +x, -y and
    so on. Returns samples of the surface, the cells that have left it, and how many are new to it.
    """
    samples, left = np.empty(len(touched), SAMPLE), np.empty(len(touched), np.uint16)
    sampled, gone, fresh = 0, 0, 0
    for t in range(len(touched)):
        index, pixel, touch = np.int64(touched[t, 0]), touched[t, 1], touched[t, 2]
        cell, d = cell_of_index(index), np.int64(distances[np.uint32(index)])
        is_surface = False
        if d != 0 and abs(d) <= INSIDE:
            x0, x1 = _neighbours(distances, around[0], around[1], index, AXIS_BITS[0])
            y0, y1 = _neighbours(distances, around[2], around[3], index, AXIS_BITS[1])
            z0, z1 = _neighbours(distances, around[4], around[5], index, AXIS_BITS[2])
            gx, gy, gz = _gradient(x0, d, x1), _gradient(y0, d, y1), _gradient(z0, d, z1)
            axis, slope, before, after = 0, gx, x0, x1
            if abs(gy) > abs(slope):
                axis, slope, before, after = 1, gy, y0, y1
            if abs(gz) > abs(slope):
                axis, slope, before, after = 2, gz, z0, z1
            is_nearest = ((before == 0) | (abs(d) < abs(before))) & (
                (after == 0) | (abs(d) <= abs(after))
            )
            is_surface = is_nearest | (abs(slope) < FLAT)  # a thin leg has no other neighbours
        has_row = rows[np.uint32(cell)] != 0
        if not is_surface:
            left[gone] = cell
            gone += has_row
        elif touch != SEEN_THROUGH:
            sample, scale = (
                samples[sampled],
                UNIT / np.sqrt(np.float32(gx * gx + gy * gy + gz * gz + 1)),
            )
            sample.pixel, sample.cell, sample.is_shown = pixel, cell, touch == SHOWN
            sample.normal_x, sample.normal_y, sample.normal_z = gx * scale, gy * scale, gz * scale
            shift = min(max(np.float32(-2 * d) / np.float32(slope), -0.49), 0.49) if slope else 0.0
            sample.x = _position(cell >> 2 * SIDE_BITS, shift * (axis == 0))
            sample.y = _position(cell >> SIDE_BITS & SIDE - 1, shift * (axis == 1))
            sample.z = _position(cell & SIDE - 1, shift * (axis == 2))
            sample.steep_axis = axis
            sampled, fresh = sampled + 1, fresh + (not has_row)
    return samples[:sampled], left[:gone], fresh


@jit(inline="always")
def _neighbours(
    own: np.ndarray, lower: np.ndarray, upper: np.ndarray, index: int, bits: int
) -> tuple[int, int]:
    """Returns the distances before and after a voxel along the axis whose index bits are given."""
    along, rest = index & bits, index & ~bits
    before, after = (
        np.uint32((along - 1) & bits | rest),
        np.uint32((index | ~bits) + 1 & bits | rest),
    )
    return (
        np.int64(own[before] if along else lower[before]),
        np.int64(own[after] if along != bits else upper[after]),
    )


@jit(inline="always")
def _gradient(before: int, own: int, after: int) -> int:
    """Returns the change over two voxels, from whichever neighbours have been observed."""
    change = (after if after else own) - (before if before else own)
    return change if before and after else 2 * change


@jit(inline="always")
def _position(voxel: int, shift: float) -> int:
    return (voxel << FINE_BITS) + int((0.5 + shift) * (1 << FINE_BITS))
