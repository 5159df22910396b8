"""Finds the voxels on the distance field's zero crossing: a sheet that is one voxel thick."""

import numpy as np

from pvmap.common.compiling import jit, loop_kernel
from pvmap.mapping.voxels.chunk import (
    AXIS_BITS,
    DISTANCE_UNITS,
    FINE_BITS,
    SIDE,
    SIDE_BITS,
    UNIT,
    cell_of_index,
)
from pvmap.mapping.voxels.tsdf import READ, SEEN_THROUGH, SHOWN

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
INSIDE = 0.75 * DISTANCE_UNITS  # a surface so near to a voxel's centre needs no change of sign
FLAT = 0.3 * DISTANCE_UNITS  # a lesser step between voxels runs along the surface


@jit()
def extract(
    distances: np.ndarray,
    around: tuple[np.ndarray, ...],
    rows: np.ndarray,
    touched: np.ndarray,
    camera_at: tuple[float, float, float],
) -> tuple[np.ndarray, np.ndarray, int]:
    """Sorts the voxels that `tsdf.integrate` touched into those on the surface and those off it.

    `around` has the distances of the six chunks that touch this one, in the order -x, +x, -y and
    so on. Returns samples of the surface, the cells that have left it, and how many are new to it.
    """
    samples, left = np.empty(len(touched), SAMPLE), np.empty(len(touched), np.uint16)
    sampled, gone, fresh = _sort(distances, around, rows, touched, camera_at, samples, left)
    return samples[:sampled], left[:gone], fresh


@loop_kernel
def _sort(
    distances: np.ndarray,
    around: tuple[np.ndarray, ...],
    rows: np.ndarray,
    touched: np.ndarray,
    camera_at: tuple[float, float, float],
    samples: np.ndarray,
    left: np.ndarray,
) -> tuple[int, int, int]:
    sampled, gone, fresh = 0, 0, 0
    for t in range(len(touched)):
        index, pixel, touch = touched[t, 0], touched[t, 1], touched[t, 2]
        cell, d = cell_of_index(index), distances[np.uint32(index)]
        has_row, left[gone] = rows[np.uint32(cell)] != 0, cell
        if abs(d) >= DISTANCE_UNITS:
            gone += has_row
            continue

        # The surface is in the voxel that is nearest to it along the field's steepest axis.
        x0, x1 = _neighbours(distances, around[0], around[1], index, AXIS_BITS[0])
        y0, y1 = _neighbours(distances, around[2], around[3], index, AXIS_BITS[1])
        z0, z1 = _neighbours(distances, around[4], around[5], index, AXIS_BITS[2])
        gx, gy, gz = _gradient(x0, d, x1), _gradient(y0, d, y1), _gradient(z0, d, z1)
        axis, step, slope, before, after = 0, _step(x0, d, x1), gx, x0, x1
        if _step(y0, d, y1) > step:
            axis, step, slope, before, after = 1, _step(y0, d, y1), gy, y0, y1
        if _step(z0, d, z1) > step:
            axis, step, slope, before, after = 2, _step(z0, d, z1), gz, z0, z1
        at = cell >> 2 * SIDE_BITS, cell >> SIDE_BITS & SIDE - 1, cell & SIDE - 1
        is_beaten = (0 < abs(before) <= abs(d)) | (0 < abs(after) < abs(d))
        is_outside = (abs(d) > INSIDE) & (before * d >= 0) & (after * d >= 0)
        if is_outside | (is_beaten & (step >= FLAT)):  # a thin leg's neighbours are flat
            # A view of a thin wall's back does not reach the neighbour that would take over.
            is_behind = slope * (camera_at[axis] - _position(at[axis], 0.0)) < 0
            gone += has_row and not (is_behind and touch == READ)
        elif touch != SEEN_THROUGH:
            sample, scale = samples[sampled], UNIT / np.sqrt(gx * gx + gy * gy + gz * gz + 1)
            sample.pixel, sample.cell, sample.is_shown = pixel, cell, touch == SHOWN
            sample.normal_x, sample.normal_y, sample.normal_z = gx * scale, gy * scale, gz * scale
            shift = min(max(-2 * d / slope, -0.49), 0.49) if slope else 0.0
            sample.x = _position(at[0], shift * (axis == 0))
            sample.y = _position(at[1], shift * (axis == 1))
            sample.z = _position(at[2], shift * (axis == 2))
            sample.steep_axis = axis
            sampled, fresh = sampled + 1, fresh + (not has_row)
    return sampled, gone, fresh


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
    return own[before] if along else lower[before], own[after] if along != bits else upper[after]


@jit(inline="always")
def _step(before: int, own: int, after: int) -> int:
    """Returns the larger step to an observed neighbour. Unlike a gradient, it finds thin sheets."""
    return max(abs(before - own) if before else 0, abs(after - own) if after else 0)


@jit(inline="always")
def _gradient(before: int, own: int, after: int) -> int:
    """Returns the change over two voxels, from whichever neighbours have been observed."""
    change = (after if after else own) - (before if before else own)
    return change if before and after else 2 * change


@jit(inline="always")
def _position(voxel: int, shift: float) -> int:
    return (voxel << FINE_BITS) + int((0.5 + shift) * (1 << FINE_BITS))
