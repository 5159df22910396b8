"""Free space: a coarse grid of the cells that rays have crossed, or the camera has been in."""

from typing import Literal

import numpy as np

from pvmap.common.compiling import jit
from pvmap.mapping.voxels.chunk import CELL_VOXELS, SIDE, SPACE_SIDE, Chunk
from pvmap.mapping.voxels.readings import MOVER, Readings, look_up, unpacked
from pvmap.mapping.voxels.tsdf import noise_at

CAMERA_RADIUS_MM = np.float32(150)
MARGIN = np.float32(CELL_VOXELS / 2)  # in voxels, by which a ray must pass a cell's centre
MOVER_DEPTH = np.float32(CELL_VOXELS * 0.75)  # in voxels, on both sides of what is seen of one
CELL_OFFSETS = CELL_VOXELS * (np.indices((SPACE_SIDE,) * 3, np.float32).reshape(3, -1) + 0.5)

# What a cell may hold. Surfaces are not among it, since the voxels have those. HOLDS_MOVER means
# that a person, or another moving class, was there when the cell was last seen.
UNKNOWN, FREE, HOLDS_MOVER = np.arange(3, dtype=np.uint8)
REACHED = np.uint8(3)  # by a ray that ends near it, on something else than a mover
ERASED = np.uint8(4)  # the user has erased a surface there, and no ray has reached it since

Occupancy = Literal["free", "occupied", "unknown"]


def occupancy_at(chunk: Chunk, x: int, y: int, z: int) -> Occupancy:
    """Returns what is known of one voxel of a chunk. Near a surface, the distance field decides."""
    cell = chunk.space.reshape((SPACE_SIDE,) * 3)[
        x // CELL_VOXELS, y // CELL_VOXELS, z // CELL_VOXELS
    ]
    distance = chunk.distance_cube()[x, y, z]
    is_surface = chunk.size and chunk.rows.reshape((SIDE,) * 3)[x, y, z]
    if is_surface or distance < 0 or cell == HOLDS_MOVER:
        return "occupied"
    return "free" if distance > 0 or cell == FREE else "unknown"


@jit(fastmath=True, error_model="numpy")
def observe(corners: np.ndarray, offsets: np.ndarray, readings: Readings) -> np.ndarray:
    """Returns what the readings say of each cell of the chunks at these camera-frame corners."""
    count, per_mm = offsets.shape[1], readings.voxels_per_mm
    depths, places = np.empty(count, np.float32), np.empty(count, np.int32)
    pixels, found = np.empty(count, np.uint32), np.empty((len(corners), count), np.uint8)
    radius = CAMERA_RADIUS_MM * per_mm
    for chunk in range(len(corners)):
        (x, y, z), cells = corners[chunk], found[chunk]
        look_up(readings, (x, y, z), offsets, depths, places, pixels)
        for i in range(count):
            depth, free, _ = unpacked(pixels[i], per_mm)
            at = depths[i]
            right, down = x + offsets[0, i], y + offsets[1, i]
            is_seen = (depth > 0) & (at < readings.max_depth)
            is_free = is_seen & (free - at > MARGIN + 2 * noise_at(at, per_mm))
            is_free |= right * right + down * down + at * at < radius * radius
            is_reached = is_seen & (depth > at - MOVER_DEPTH)
            is_mover = is_reached & (depth < at + MOVER_DEPTH) & (pixels[i] & MOVER != 0)
            cells[i] = (
                HOLDS_MOVER if is_mover else FREE if is_free else REACHED if is_reached else UNKNOWN
            )
    return found


@jit()
def update(spaces: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Takes what `observe` found into the cells of each chunk, and tells which chunks changed."""
    changed = np.zeros(len(spaces), np.bool_)
    for chunk in range(len(spaces)):
        cells, news, differs = spaces[chunk], found[chunk], False
        for i in range(len(cells)):
            old, new = cells[i], news[i]
            if_reached = UNKNOWN if (old == HOLDS_MOVER) | (old == ERASED) else old
            cells[i] = new = old if new == UNKNOWN else if_reached if new == REACHED else new
            differs |= new != old
        changed[chunk] = differs
    return changed
