"""Prepares a depth image for fusion: masks what is unsound, and measures each surface's slant."""

import cv2
import numpy as np

from pvmap.common.compiling import jit, loop_kernel
from pvmap.mapping.voxels.readings import (
    BLEED,
    FREE_ALL,
    FREE_SHIFT,
    MOVER,
    ONE,
    SLANT_ALL,
    SLANT_SHIFT,
    ZERO,
    Float,
    Readings,
)
from pvmap.mapping.voxels.thin_things import widen_thin_things

WINDOW = np.ones((5, 5), np.uint8)  # of pixels, all of which must reach past a voxel to clear it
PINHOLE = np.ones((3, 3), np.uint8)
LABEL_BLEED = np.ones((7, 7), np.uint8)
AROUND_MOVERS = np.ones((3, 3), np.uint8)  # a label's outline is not exact
STEEP, CLIFF = np.float32(0.012), np.float32(0.05)  # steps between pixels, as shares of the depth
REACH, HALF = 6, 3  # in pixels, over which a surface's slope is measured
STRAIGHT = np.float32(0.5)  # how far the slopes over those two distances may differ, as a share
OUTLINE = np.float32(0.75)  # a reading at this share of the depth is of another thing
MIN_SLANT = np.float32(0.12)


def readings_of(
    depth_mm: np.ndarray,
    pinhole: np.ndarray,
    movers: np.ndarray,
    max_range_m: float,
    voxel_size_m: float,
) -> Readings:
    """Returns the readings of a depth image. `movers` is a mask of any size over the picture."""
    far_holes = depth_mm - np.uint16(1)  # holes wrap around to far away
    known = cv2.morphologyEx((depth_mm > 0).view(np.uint8), cv2.MORPH_CLOSE, PINHOLE)
    free_mm = (cv2.erode(far_holes, WINDOW) + np.uint16(1)) * cv2.erode(known, WINDOW)
    levels = movers.view(np.uint8) + cv2.dilate(movers.view(np.uint8), AROUND_MOVERS)
    moving = cv2.resize(levels, depth_mm.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    padded = cv2.copyMakeBorder(depth_mm, REACH, REACH, REACH, REACH, cv2.BORDER_CONSTANT)
    depths, lens = padded.astype(np.float32), tuple(pinhole.astype(np.float32))
    slants = _slants(depths, lens)
    _drop_unsound(slants, depths, np.float32(1000 * max_range_m))
    pixels = _packed(depth_mm, free_mm, cv2.erode(far_holes, LABEL_BLEED), slants, moving)
    sources, voxel_mm = np.zeros(pixels.shape, np.int32), 1000 * voxel_size_m
    widen_thin_things(pixels, sources, pinhole[:2] * voxel_mm)
    per_mm, max_depth = np.float32(1 / voxel_mm), np.float32(max_range_m / voxel_size_m)
    return Readings(pixels, sources, lens, per_mm, max_depth)


@jit(fastmath=True, error_model="numpy")
def _packed(
    depth_mm: np.ndarray,
    free_mm: np.ndarray,
    nearest_mm: np.ndarray,
    slants: np.ndarray,
    moving: np.ndarray,
) -> np.ndarray:
    """`moving` is 2 on a mover, and 1 in the margin around it."""
    pixels = np.empty(depth_mm.shape, np.uint32)
    for v in range(depth_mm.shape[0]):
        for u in range(depth_mm.shape[1]):
            free = np.float32(free_mm[v, u])
            depth = max(np.float32(depth_mm[v, u]), free)  # a pinhole takes its neighbours' depth
            share = np.int32(np.float32(FREE_ALL) * free / max(depth, ONE))
            slant = np.int32(slants[v, u] * np.float32(SLANT_ALL) + np.float32(0.5))
            pixels[v, u] = (
                np.int32(depth)
                | share << FREE_SHIFT
                | (slant << SLANT_SHIFT if moving[v, u] == 0 else 0)
                | (MOVER if moving[v, u] == 2 else 0)
                | (BLEED if np.float32(nearest_mm[v, u]) < OUTLINE * depth else 0)
            )
    return pixels


@jit(fastmath=True, error_model="numpy")
def _slants(padded: np.ndarray, lens: tuple[Float, ...]) -> np.ndarray:
    """Returns by how much a gap in depth shrinks when it is measured along the surface's normal.

    Without this, a floor seen at a low angle would lie between two layers of voxels that are both
    beyond the truncation. A plane is linear in inverse depth, so the slopes of that give it.
    """
    (fx, fy, cx, cy), inverses = lens, np.minimum(padded, ONE) / np.maximum(padded, ONE)
    slants = np.empty((padded.shape[0] - 2 * REACH, padded.shape[1] - 2 * REACH), np.float32)
    for v in range(slants.shape[0]):
        r, y = v + REACH, (np.float32(v) - cy) / fy
        row, out = inverses[r], slants[v]
        up, half_up = inverses[r - REACH, REACH:], inverses[r - HALF, REACH:]
        down, half_down = inverses[r + REACH, REACH:], inverses[r + HALF, REACH:]
        for u in range(slants.shape[1]):
            own, x = row[u + REACH], (np.float32(np.int32(u)) - cx) / fx
            a = fx * _slope(row[u], row[u + HALF], own, row[u + REACH + HALF], row[u + 2 * REACH])
            b = fy * _slope(up[u], half_up[u], own, half_down[u], down[u])
            c = own - a * x - b * y
            out[u] = min(max(own / np.sqrt(a * a + b * b + c * c), MIN_SLANT), ONE)
    return slants


@jit(inline="always", fastmath=True, error_model="numpy")
def _slope(first: Float, before: Float, own: Float, after: Float, last: Float) -> Float:
    """Returns the slope at the middle of five inverse depths, of which holes are 0.

    It is the gentler side's, if both agree in sign: the minmod rule, which ignores outlines. Beside
    a hole, the other side counts alone if it is straight.
    """
    left, right = own - first, last - own
    gentler = (left if abs(left) < abs(right) else right) if left * right > 0 else ZERO
    whole, half = (left, own - before) if first > 0 else (right, after - own)
    is_straight = (first + last > 0) & (abs(whole - half - half) < STRAIGHT * abs(whole))
    alone = whole if is_straight else ZERO
    return (gentler if first * last > 0 else alone) / np.float32(REACH)


@loop_kernel
def _drop_unsound(slants: np.ndarray, padded: np.ndarray, max_depth_mm: Float) -> None:
    """Zeroes the slants of holes, of readings that are too far, and of flying pixels."""
    for v in range(slants.shape[0]):
        row, out = padded[v + REACH, REACH - 3 :], slants[v]
        a, b, c, e, f, g = (
            padded[v + REACH - 3, REACH:], padded[v + REACH - 2, REACH:],
            padded[v + REACH - 1, REACH:], padded[v + REACH + 1, REACH:],
            padded[v + REACH + 2, REACH:], padded[v + REACH + 3, REACH:],
        )  # fmt: skip
        for u in range(slants.shape[1]):
            depth = row[u + 3]
            flies = _is_flying(
                row[u], row[u + 1], row[u + 2], depth, row[u + 4], row[u + 5], row[u + 6]
            )
            flies |= _is_flying(a[u], b[u], c[u], depth, e[u], f[u], g[u])
            out[u] = out[u] if (depth > 0) & (depth <= max_depth_mm) & ~flies else ZERO


@jit(inline="always", fastmath=True, error_model="numpy")
def _is_flying(a: float, b: float, c: float, depth: float, e: float, f: float, g: float) -> bool:
    """Tells whether the middle of seven pixels floats between two surfaces at an outline.

    A floor seen at a low angle is steep too, but stays so beyond those pixels.
    """
    between = (c > 0) & (e > 0) & ((depth - c) * (e - depth) > 0)
    step, beyond = min(abs(depth - c), abs(e - depth)), min(abs(b - a), abs(g - f))
    ramp = (step > STEEP * depth) & (step > beyond + beyond)
    return bool(between & (ramp | (step > CLIFF * depth)))
