"""A truncated signed distance field, or TSDF (Curless and Levoy, 1996), which averages depth.

Distances are in voxels, and positive in front of a surface. Averaging follows a change in the scene
too slowly, so a voxel that two views in a row contradict starts afresh.
"""

import numpy as np

from pvmap.common.compiling import jit
from pvmap.mapping.voxels.chunk import BLOCK_VOXELS, DISTANCE_UNITS, SIDE
from pvmap.mapping.voxels.readings import ONE, ZERO, Readings, look_up, unpacked

TRUNCATION = np.float32(2.5)  # in voxels; the noise of a reading is added to it
NOISE_PER_MM = np.float32(4e-6)  # how far a reading may be off, over the square of its depth
MAX_NOISE_MM, MAX_NOISE = np.float32(150), np.float32(8)  # the latter in voxels
NEAR_SURFACE = np.float32(1.5)  # in voxels
CONTRADICTION = np.float32(0.85)  # of the truncation: a reading further off shows another surface
FULL_WEIGHT, HALF_WEIGHT_MM = np.float32(64), np.float32(2000)  # noise grows with depth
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
def noise_at(depth: float, voxels_per_mm: float) -> float:
    """Returns how far a reading may be off along its ray. Both are in voxels."""
    most = min(MAX_NOISE, MAX_NOISE_MM * voxels_per_mm)
    return min(NOISE_PER_MM / voxels_per_mm * depth * depth, most)


@jit(fastmath=True, error_model="numpy")
def mark_blocks(readings: Readings, T_box_camera: np.ndarray, marks: np.ndarray) -> None:
    """Sets, in a box of blocks, those that are near a reading. The pose is in voxels."""
    (fx, fy, cx, cy), (height, width) = readings.lens, readings.pixels.shape
    per_mm, corners = readings.voxels_per_mm, np.empty((6, width), np.int32)
    depths, changes = np.empty((2, width), np.float32), np.empty(width, np.int32)
    for v in range(height):
        row, y = readings.pixels[v], (np.float32(v) - cy) / fy
        for u in range(width):
            depth, _, slant = unpacked(row[u], per_mm)
            depths[0, u] = depth if slant > 0 else ZERO
            depths[1, u] = noise_at(depth, per_mm)
        for axis in range(3):
            m, last = T_box_camera[axis], np.float32(BLOCK * marks.shape[axis] - 1)
            step, first, origin = m[0] / fx, m[1] * y + m[2] - m[0] * cx / fx, m[3]
            lows, highs = corners[axis], corners[axis + 3]
            for u in range(width):
                ray = first + step * np.float32(u)
                at, reach = origin + ray * depths[0, u], NEAR_SURFACE + abs(ray) * depths[1, u]
                lows[u] = np.int32(max(at - reach, ZERO)) >> 3
                highs[u] = np.int32(min(at + reach, last)) >> 3 if depths[0, u] > 0 else -1
        count = 1  # most pixels are near the same blocks as the last
        changes[0] = 0
        for u in range(1, width):
            differs = 0
            for side in range(6):
                differs |= corners[side, u] ^ corners[side, u - 1]
            changes[count] = u
            count += differs != 0
        for u in changes[:count]:
            for x in range(corners[0, u], corners[3, u] + 1):
                for j in range(corners[1, u], corners[4, u] + 1):
                    for z in range(corners[2, u], corners[5, u] + 1):
                        marks[np.uint32(x), np.uint32(j), np.uint32(z)] = True


@jit(fastmath=True, error_model="numpy")
def integrate(
    tsdf: np.ndarray,
    near_readings: np.ndarray,
    cells: np.ndarray,
    corners: np.ndarray,
    offsets: np.ndarray,
    readings: Readings,
) -> np.ndarray:
    """Adds the readings to the blocks of one chunk that are near them, or observed and in view.

    `corners` are those of the blocks, and `offsets` those of a block's voxels, in the camera's
    frame. `cells` are the chunk's from `free_space.observe`. Returns a row for each touched voxel
    that is or was near a surface: its index, its place in the image, and how it was touched.
    """
    depths, places = np.empty(BLOCK_VOXELS, np.float32), np.empty(BLOCK_VOXELS, np.int32)
    pixels, touches = np.empty(BLOCK_VOXELS, np.uint32), np.empty(BLOCK_VOXELS, np.int32)
    touched, count = np.empty((tsdf.shape[1] + 1, 3), np.int32), 0
    for block in range(len(near_readings)):
        start, end = block * BLOCK_VOXELS, (block + 1) * BLOCK_VOXELS
        distances, weights, corner = tsdf[0, start:end], tsdf[1, start:end], corners[block]
        if near_readings[block] or (_is_in_view(cells, block) and _holds_surface(distances)):
            look_up(readings, (corner[0], corner[1], corner[2]), offsets, depths, places, pixels)
            _update(distances, weights, depths, pixels, readings, touches)
            for i in range(BLOCK_VOXELS):
                row = np.uint32(count)
                touched[row, 0], touched[row, 1], touched[row, 2] = start + i, places[i], touches[i]
                count += touches[i] != UNTOUCHED
    return touched[:count].copy()


@jit(inline="always", fastmath=True, error_model="numpy")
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
    for i in range(BLOCK_VOXELS):
        depth, free, slant = unpacked(pixels[i], per_mm)
        z, state, noise = depths[i], np.float32(weights[i]), noise_at(depth, per_mm)
        old, old_weight = np.float32(distances[i]) * (ONE / DISTANCE_UNITS), abs(state)
        new, band = (depth - z) * slant, TRUNCATION + noise * slant
        ratio = z * (ONE / (HALF_WEIGHT_MM * per_mm))
        weight = FULL_WEIGHT / (ONE + ratio * ratio)

        is_read = (slant > 0) & (abs(new) <= band)
        is_clear = (depth > 0) & (free - z > TRUNCATION + noise)  # for the nearby pixels too
        is_through = ~is_read & (is_clear | (new > band)) & (z < readings.max_depth)
        is_through &= (z < sharp_depth) | (old_weight < MORE_WEIGHT * weight)
        is_seen = is_read | is_through
        fade = min(ONE, (band + new) / (band - ONE))  # behind a surface, a reading is only a guess
        weight = max(weight * (fade * fade * slant if is_read else ONE), ONE)
        new = min(new, TRUNCATION) if is_read else TRUNCATION

        has_gone = is_through & is_clear & (old < NEAR_SURFACE)
        has_moved = is_read & (new > -NEAR_SURFACE) & (abs(new - old) > CONTRADICTION * band)
        contradicts = (has_gone | has_moved) & (state != 0)
        kept = ZERO if contradicts & (state < 0) else old_weight
        mean, total = old + (new - old) * weight / (kept + weight), min(kept + weight, MAX_WEIGHT)
        total = -total if contradicts & (state > 0) else total
        distances[i] = np.int16(np.int32(mean * DISTANCE_UNITS) | 1) if is_seen else distances[i]
        weights[i] = np.int16(np.int32(total if is_seen else state))

        is_near = (abs(mean) < ONE) | ((state != 0) & (abs(old) < ONE))
        touch = SEEN_THROUGH if is_through else SHOWN if abs(new) < HALF * band else READ
        touches[i] = touch if is_seen & is_near else UNTOUCHED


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
