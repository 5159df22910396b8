"""Widens what is thinner than a voxel in a depth image, so that it covers some voxel's centre.

A distance field is sampled at the centres, and would otherwise miss a chair's leg or a cable.
"""

import numpy as np

from pvmap.common.compiling import jit
from pvmap.mapping.voxels.readings import IS_FUSED

WIDTH = 1.4  # in voxels: enough for views with slightly different poses to agree on one
FAR = np.int32(1 << 20)  # the depth of a pixel that is not fused


def widen_thin_things(pixels: np.ndarray, sources: np.ndarray, voxel_at_1mm: np.ndarray) -> None:
    """Widens `Readings` in place. `voxel_at_1mm` is a voxel's width and height in pixels."""
    for axis, size in zip((1, 0), voxel_at_1mm.tolist(), strict=True):
        depths, is_last = _outlines(pixels, axis)
        _widen(pixels, sources, depths, np.flatnonzero(is_last), axis, size)


@jit()
def _outlines(pixels: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the fused depths, and where a foreground ends along the axis."""
    flat, step = pixels.reshape(-1), 1 if axis else pixels.shape[1]
    depths, is_last = np.empty(len(flat) + step, np.int32), np.empty(len(flat), np.bool_)
    for i in range(len(flat)):
        depths[i] = np.int32(flat[i] & 0xFFFF) if np.int32(flat[i] & IS_FUSED) else FAR
    following, depths[len(flat) :] = depths[step:], FAR
    for i in range(len(flat)):
        is_last[i] = _is_before(depths[i], following[i])
    return depths, is_last


@jit(error_model="numpy")
def _widen(
    pixels: np.ndarray,
    sources: np.ndarray,
    depths: np.ndarray,
    lasts: np.ndarray,
    axis: int,
    voxel_at_1mm: float,
) -> None:
    flat, offsets, width = pixels.reshape(-1), sources.reshape(-1), pixels.shape[1]
    step, length = (1, width) if axis else (width, len(pixels))
    for last in lasts:
        depth, along = depths[last], last % width if axis else last // width
        wanted, thickness = min(int(WIDTH * voxel_at_1mm / depth + 0.7), length), 1
        while thickness < min(wanted, along + 1):
            if _is_before(depth, depths[last - thickness * step]):
                break
            thickness += 1
        if thickness > along and along:  # it goes on beyond the picture
            continue
        for count in range(wanted - thickness):  # to the two sides in turn
            edge, by = (1 - thickness, -1 - count // 2) if count & 1 else (0, 1 + count // 2)
            source, to = last + edge * step, last + (edge + by) * step
            if 0 <= along + edge + by < length and _is_before(depths[source], depths[to]):
                flat[to], offsets[to] = flat[source], offsets[source] + source - to


@jit(inline="always")
def _is_before(depth: int, other: int) -> np.bool_:
    """Tells whether a reading is well in front of another, or of a hole."""
    return np.int32(depth + (depth >> 4)) < other
