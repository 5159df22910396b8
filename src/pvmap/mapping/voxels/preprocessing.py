"""Prepares a depth image for fusion: masks what is unsound, and measures each surface's slant."""

import cv2
import numpy as np

from pvmap.common.compiling import jit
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
STRAIGHT = np.float32(0.5)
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
    lens, nearest_mm = tuple(pinhole.astype(np.float32)), cv2.erode(far_holes, LABEL_BLEED)
    pixels = _packed(padded.astype("f4"), free_mm, nearest_mm, moving, lens, 1000 * max_range_m)
    sources, voxel_mm = np.zeros(pixels.shape, np.int32), 1000 * voxel_size_m
    widen_thin_things(pixels, sources, pinhole[:2] * voxel_mm)
    per_mm, max_depth = np.float32(1 / voxel_mm), np.float32(max_range_m / voxel_size_m)
    return Readings(pixels, sources, lens, per_mm, max_depth)


@jit(fastmath=True, error_model="numpy")
def _packed(
    padded: np.ndarray,
    free_mm: np.ndarray,
    nearest_mm: np.ndarray,
    moving: np.ndarray,
    lens: tuple[Float, ...],
    max_depth_mm: float,
) -> np.ndarray:
    (fx, fy, cx, cy), (height, width), d = lens, free_mm.shape, padded
    pixels, slants = np.empty((height, width), np.uint32), np.empty(width, np.float32)
    limit, inverses = np.float32(max_depth_mm), np.minimum(d, ONE) / np.maximum(d, ONE)
    for v in range(height):
        r, y = v + REACH, (np.float32(v) - cy) / fy
        row, across = d[r], inverses[r]
        up, half_up = inverses[r - REACH, REACH:], inverses[r - HALF, REACH:]
        down, half_down = inverses[r + REACH, REACH:], inverses[r + HALF, REACH:]
        for u in range(width):  # a plane is linear in inverse depth
            inverse, left, right = across[u + REACH], across[u], across[u + 2 * REACH]
            a = fx * _slope(left, across[u + HALF], inverse, across[u + REACH + HALF], right)
            b = fy * _slope(up[u], half_up[u], inverse, half_down[u], down[u])
            c = inverse - a * (np.float32(u) - cx) / fx - b * y
            slants[u] = min(max(inverse / np.sqrt(a * a + b * b + c * c), MIN_SLANT), ONE)
        p, q, s, t = d[r - 3, REACH:], d[r - 2, REACH:], d[r - 1, REACH:], d[r + 1, REACH:]
        w, x, line = d[r + 2, REACH:], d[r + 3, REACH:], row[REACH - 3 :]
        for u in range(width):
            depth = line[u + 3]
            in_row = _is_flying(
                line[u], line[u + 1], line[u + 2], depth, line[u + 4], line[u + 5], line[u + 6]
            )
            in_column = _is_flying(p[u], q[u], s[u], depth, t[u], w[u], x[u])
            usable = (depth > 0) & (depth <= limit) & ~in_row & ~in_column
            slants[u] = slants[u] if usable else ZERO
        frees, nearests, moves, out = free_mm[v], nearest_mm[v], moving[v], pixels[v]
        for u in range(width):
            free = np.float32(frees[u])
            depth = max(line[u + 3], free)  # a pinhole takes its neighbours' depth
            share = np.int32(np.float32(FREE_ALL) * free / max(depth, ONE))
            slant = np.int32(slants[u] * np.float32(SLANT_ALL) + np.float32(0.5))
            bleeds = np.float32(nearests[u]) < np.float32(0.75) * depth
            out[u] = (
                np.int32(depth)
                | share << FREE_SHIFT
                | (slant << SLANT_SHIFT if moves[u] == 0 else 0)
                | (MOVER if moves[u] == 2 else 0)
                | (BLEED if bleeds else 0)
            )
    return pixels


@jit(inline="always", fastmath=True, error_model="numpy")
def _slope(first: Float, before: Float, own: Float, after: Float, last: Float) -> Float:
    """Returns the slope at the middle of five inverse depths, of which holes are 0.

    It is the gentler side's, if both agree in sign: the minmod rule, which ignores outlines. Beside
    a hole, the other side counts alone if it is straight.
    """
    left, right = own - first, last - own
    is_left_straight = abs(left - (own - before) - (own - before)) < STRAIGHT * abs(left)
    is_right_straight = abs(right - (after - own) - (after - own)) < STRAIGHT * abs(right)
    both = (left if abs(left) < abs(right) else right) if left * right > 0 else ZERO
    alone = (
        left
        if (first > 0) & is_left_straight
        else right
        if (last > 0) & is_right_straight
        else ZERO
    )
    return (both if (first > 0) & (last > 0) else alone) / np.float32(REACH)


@jit(inline="always", fastmath=True, error_model="numpy")
def _is_flying(a: float, b: float, c: float, depth: float, e: float, f: float, g: float) -> bool:
    """Tells whether the middle of seven pixels floats between two surfaces at an outline.

    A floor seen at a low angle is steep too, but stays so beyond those pixels.
    """
    between = (c > 0) & (e > 0) & ((depth - c) * (e - depth) > 0)
    step, beyond = min(abs(depth - c), abs(e - depth)), min(abs(b - a), abs(g - f))
    ramp = (step > STEEP * depth) & (step > beyond + beyond)
    return bool(between & (ramp | (step > CLIFF * depth)))
