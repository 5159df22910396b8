"""A truncated signed distance field, or TSDF (Curless and Levoy, 1996), which averages depth.

Distances are in voxels, and positive in front of a surface. Averaging follows a change in the scene
too slowly, so a voxel that two views in a row contradict starts afresh.
"""

from typing import Any

import numpy as np

from pvmap.common.compiling import jit, loop_kernel
from pvmap.mapping.voxels.chunk import BLOCK_VOXELS, DISTANCE_UNITS, SIDE
from pvmap.mapping.voxels.readings import IS_FUSED, ONE, ZERO, Float, Readings, look_up, unpacked

Triple = tuple[Float, Float, Float]

TRUNCATION = np.float32(2.5)  # in voxels; the noise of a reading is added to it
NOISE_PER_MM = np.float32(4e-6)  # how far a reading may be off, over the square of its depth
MAX_NOISE_MM, MAX_NOISE = np.float32(150), np.float32(8)  # the latter in voxels
NEAR_SURFACE = np.float32(1.5)  # in voxels
CONTRADICTION = np.float32(0.85)  # of the truncation: a reading further off shows another surface
FULL_WEIGHT, HALF_WEIGHT_MM = np.float32(64), np.float32(2000)  # noise grows with depth
MIN_FADE = np.float32(0.1)  # so that stray voxels just behind a surface go in time
MAX_WEIGHT = np.float32(512)  # beyond this the past fades
# A thin leg vanishes from the depth image long before a wall does. So a view in which a voxel is
# narrower than this cannot see through one that has a good deal more weight.
SHARP_PIXELS, MORE_WEIGHT = np.float32(2), np.float32(4)
BLOCK, HALF = 8, np.float32(0.5)
# How a view touched a voxel near a surface, from not at all to showing that very surface.
UNTOUCHED, SEEN_THROUGH, READ, SHOWN = np.arange(4, dtype=np.int32)

# Where the voxels of a block are from its corner, and the blocks of a chunk from its corner.
VOXEL_OFFSETS = np.indices((BLOCK,) * 3, np.float32).reshape(3, -1) + HALF
BLOCK_OFFSETS = BLOCK * np.indices((SIDE // BLOCK,) * 3, np.float32).reshape(3, -1)


@jit(inline="always", fastmath=True, error_model="numpy")
def noise_at(depth: Float, voxels_per_mm: Float) -> Float:
    """Returns how far a reading may be off along its ray. Both are in voxels."""
    most = min(MAX_NOISE, MAX_NOISE_MM * voxels_per_mm)
    return min(NOISE_PER_MM / voxels_per_mm * depth * depth, most)


@jit(fastmath=True, error_model="numpy")
def mark_blocks(readings: Readings, T_box_camera: np.ndarray, marks: np.ndarray) -> None:
    """Sets, in a box of blocks, those that are near a reading. The pose is in voxels."""
    (fx, fy, cx, cy), (height, width), m = readings.lens, readings.pixels.shape, T_box_camera
    codes = np.full((2, width + 1), -1, np.int32)  # equal for pixels that are near the same blocks
    steps, origin = (m[0, 0] / fx, m[1, 0] / fx, m[2, 0] / fx), (m[0, 3], m[1, 3], m[2, 3])
    # A block reaches beyond its readings, so rows that are much closer than voxels add nothing.
    skip = 2 if readings.max_depth <= fy else 1
    for turn, v in enumerate(range(0, height, skip)):
        row, x, y = readings.pixels[v], -cx / fx, (np.float32(v) - cy) / fy
        firsts = (
            m[0, 0] * x + m[0, 1] * y + m[0, 2],
            m[1, 0] * x + m[1, 1] * y + m[1, 2],
            m[2, 0] * x + m[2, 1] * y + m[2, 2],
        )
        before, code, above = codes[turn & 1], codes[turn & 1, 1:], codes[~turn & 1, 1:]
        for u in range(width):
            box = _blocks_near(row[u], u, firsts, steps, origin, readings.voxels_per_mm)
            (x0, x1), (y0, y1), (z0, z1) = box
            code[u] = (x0 + x1 << 20) + (y0 + y1 << 10) + z0 + z1 if row[u] & IS_FUSED else -1
        for u in range(width):
            if (code[u] != before[u]) & (code[u] != above[u]) & (code[u] != -1):
                box = _blocks_near(row[u], u, firsts, steps, origin, readings.voxels_per_mm)
                (x0, x1), (y0, y1), (z0, z1) = box
                for i in range(x0, min(x1 + 1, marks.shape[0])):
                    for j in range(y0, min(y1 + 1, marks.shape[1])):
                        for k in range(z0, min(z1 + 1, marks.shape[2])):
                            marks[i, j, k] = True


@jit(inline="always", fastmath=True, error_model="numpy")
def _blocks_near(
    pixel: int, u: int, firsts: Triple, steps: Triple, origin: Triple, voxels_per_mm: Float
) -> tuple[tuple[int, int], ...]:
    """Returns the first and last block along each axis. The ray of column u is first + u * step."""
    depth, _, _ = unpacked(pixel, voxels_per_mm)
    noise, column = noise_at(depth, voxels_per_mm), np.float32(np.int32(u))
    return (
        _span(origin[0], firsts[0] + steps[0] * column, depth, noise),
        _span(origin[1], firsts[1] + steps[1] * column, depth, noise),
        _span(origin[2], firsts[2] + steps[2] * column, depth, noise),
    )


@jit(inline="always", fastmath=True, error_model="numpy")
def _span(origin: Float, ray: Float, depth: Float, noise: Float) -> tuple[Any, Any]:
    at, reach = origin + ray * depth, NEAR_SURFACE + abs(ray) * noise
    low, high = max(at - reach, ZERO) / np.float32(BLOCK), (at + reach) / np.float32(BLOCK)
    return np.int32(low), np.int32(high)


@jit()
def integrate(
    tsdf: np.ndarray,
    near_readings: np.ndarray,
    cells: np.ndarray,
    corners: np.ndarray,
    offsets: np.ndarray,
    readings: Readings,
) -> tuple[np.ndarray, bool]:
    """Adds the readings to the blocks of one chunk that are near them, or observed and in view.

    `corners` are those of the blocks, and `offsets` those of a block's voxels, in the camera's
    frame. `cells` are the chunk's from `free_space.observe`. Returns a row for each touched voxel
    that is or was near a surface: its index, its place in the image, and how it was touched. Also
    tells whether any block was updated.
    """
    blocks = np.flatnonzero(_wanted(tsdf[0], near_readings, cells))
    touched = np.empty((len(blocks) * BLOCK_VOXELS, 3), np.int32)
    scratch = np.empty((5, BLOCK_VOXELS), np.int32)
    count = _integrate(tsdf, blocks, corners, offsets, readings, touched, scratch)
    return touched[:count].copy(), len(blocks) > 0


@loop_kernel
def _integrate(
    tsdf: np.ndarray,
    blocks: np.ndarray,
    corners: np.ndarray,
    offsets: np.ndarray,
    readings: Readings,
    touched: np.ndarray,
    scratch: np.ndarray,
) -> int:
    depths, pixels = scratch[0].view(np.float32), scratch[1].view(np.uint32)
    places, touches, listed, count = scratch[2], scratch[3], scratch[4], 0
    for block in blocks:
        start, end = block * BLOCK_VOXELS, (block + 1) * BLOCK_VOXELS
        corner = corners[block, 0], corners[block, 1], corners[block, 2]
        look_up(readings, corner, offsets, depths, places, pixels)
        _update(tsdf[0, start:end], tsdf[1, start:end], depths, pixels, readings, touches)
        found = np.uint32(0)
        for i in range(BLOCK_VOXELS):
            listed[found] = i
            found = np.uint32(found + (touches[i] != UNTOUCHED))
        for k in range(found):
            at = np.uint32(listed[k])
            touched[count, 0], touched[count, 1] = start + at, places[at]
            touched[count, 2], count = touches[at], count + 1
    return count


@loop_kernel
def _update(
    distances: np.ndarray,
    weights: np.ndarray,
    depths: np.ndarray,
    pixels: np.ndarray,
    readings: Readings,
    touches: np.ndarray,
) -> None:
    """Updates a block, without branches so that the loop is vectorised.

    A negative weight marks a voxel that the last view contradicted.
    """
    per_mm, sharp_depth = readings.voxels_per_mm, readings.lens[0] / SHARP_PIXELS
    middle = HALF * (depths[0] + depths[-1])  # a block is small enough to have one noise
    ratio, noise = middle / (HALF_WEIGHT_MM * per_mm), noise_at(middle, per_mm)
    full_weight = FULL_WEIGHT / (ONE + ratio * ratio)
    most_weight = MAX_WEIGHT if middle < sharp_depth else MORE_WEIGHT * full_weight
    most_weight = most_weight if middle < readings.max_depth else -ONE  # that rays can see through
    fading = ONE / (TRUNCATION - ONE + HALF * noise)
    for i in range(BLOCK_VOXELS):
        depth, free, slant = unpacked(pixels[i], per_mm)
        z, state = depths[i], np.float32(weights[i])
        old, old_weight = np.float32(distances[i]) * (ONE / DISTANCE_UNITS), abs(state)
        new, band = (depth - z) * slant, TRUNCATION + noise * slant

        is_read = (slant > 0) & (abs(new) <= band)
        is_clear = (depth > 0) & (free - z > TRUNCATION + noise)  # for the nearby pixels too
        is_through = ~is_read & (is_clear | (new > band)) & (old_weight <= most_weight)
        is_seen = is_read | is_through
        fade = min(ONE, (band + new) * fading)  # behind a surface, a reading is only a guess
        weight = max(full_weight * (max(fade * fade, MIN_FADE) * slant if is_read else ONE), ONE)
        new = min(new, TRUNCATION) if is_read else TRUNCATION

        has_gone = is_through & is_clear & (old < NEAR_SURFACE)
        limit = HALF if state < 0 else CONTRADICTION * band  # the last view has moved the mean
        has_moved = is_read & (new > -NEAR_SURFACE) & (abs(new - old) > limit)
        contradicts = (has_gone | has_moved) & (state != 0)
        is_outvoted = (state < 0) | (has_gone & (old_weight <= weight))
        kept = ZERO if contradicts & is_outvoted else old_weight
        mean, total = old + (new - old) * weight / (kept + weight), min(kept + weight, MAX_WEIGHT)
        total = -total if contradicts & ~is_outvoted else total
        distances[i] = np.int16(np.int32(mean * DISTANCE_UNITS) | 1) if is_seen else distances[i]
        weights[i] = np.int16(np.int32(total if is_seen else state))

        is_near = (abs(mean) < ONE) | ((state != 0) & (abs(old) < ONE))
        touch = SEEN_THROUGH if is_through else SHOWN if abs(new) < HALF * band else READ
        touches[i] = touch if is_seen & is_near else UNTOUCHED


@jit()
def _wanted(distances: np.ndarray, near_readings: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Returns a mask of the blocks that are near a reading, or that rays may clear."""
    wanted = near_readings.copy()
    for block in range(len(wanted)):
        if not wanted[block] and _is_in_view(cells, block):
            wanted[block] = _holds_surface(distances[block * BLOCK_VOXELS :][:BLOCK_VOXELS])
    return wanted


@jit(inline="always")
def _is_in_view(cells: np.ndarray, block: int) -> bool:
    """Tells whether a ray reaches any of the eight cells of free space that a block covers."""
    first, found = (block >> 4) * 128 + (block >> 2 & 3) * 16 + (block & 3) * 2, 0
    for step in (0, 1, 8, 9, 64, 65, 72, 73):
        found |= cells[first + step]
    return found != 0


@jit(inline="always")
def _holds_surface(distances: np.ndarray) -> bool:
    found = False
    for i in range(len(distances)):
        found |= (distances[i] != 0) & (distances[i] < np.int16(DISTANCE_UNITS))
    return found
