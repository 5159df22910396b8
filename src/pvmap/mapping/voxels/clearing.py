"""Free-space carving: removes the voxels of a chunk that a keyframe sees through."""

import cv2
import numpy as np

from pvmap.common.compiling import jit
from pvmap.mapping.voxels.chunk import cell_at
from pvmap.mapping.voxels.integration import UNIT

WINDOW = np.ones((5, 5), np.uint8)  # of pixels, all of which must reach past a voxel
SPECKLE = np.ones((3, 3), np.uint8)
NOISE = 0.008e-3  # three standard deviations of depth, in mm for each square mm of range
# A thin leg vanishes from the depth image long before a wall does.
SHARP_PIXELS, FARTHER = 2, 1.5
SAME_SIDE = 0.5  # the cosine between two directions of view


def free_depth(depth_mm: np.ndarray) -> np.ndarray:
    """Returns how far each pixel's ray and its neighbours are known to be free, in mm.

    Near a hole in the depth image this is zero, unless the hole is only a speckle.
    """
    nearest = cv2.erode(depth_mm - np.uint16(1), WINDOW) + np.uint16(1)  # holes wrap to far away
    known = cv2.morphologyEx((depth_mm > 0).view(np.uint8), cv2.MORPH_CLOSE, SPECKLE)
    return nearest * cv2.erode(known, WINDOW)


@jit(fastmath=True, error_model="numpy")
def clear(
    voxels: np.ndarray,
    costs: np.ndarray,
    rows: np.ndarray,
    size: int,
    camera_at: tuple[float, float, float],
    R_mm_fine: np.ndarray,
    free_mm: np.ndarray,
    pinhole: np.ndarray,
    seen_costs: np.ndarray,
    keyframe: int,
    voxel_mm: float,
    jump: tuple[int, float],
) -> tuple[np.ndarray, bool]:
    """Carves a chunk in place, and returns the emptied cells and whether anything changed.

    `jump` is the first keyframe after the poses last jumped, and the jump's size in mm. A wall's
    old copy may then be hidden behind its new one, where no ray would reach it, so it is removed
    too.
    """
    (fx, fy, cx, cy), (height, width), r = pinhole, free_mm.shape, R_mm_fine
    emptied, count, changed = np.empty(size, np.uint16), 0, False
    for row in range(size - 1, -1, -1):
        voxel = voxels[row]
        if voxel.keyframe == keyframe:
            continue
        x, y, z = voxel.x - camera_at[0], voxel.y - camera_at[1], voxel.z - camera_at[2]
        depth = r[2, 0] * x + r[2, 1] * y + r[2, 2] * z
        if depth <= 0:
            continue
        u = fx * (r[0, 0] * x + r[0, 1] * y + r[0, 2] * z) / depth + cx + 0.5
        v = fy * (r[1, 0] * x + r[1, 1] * y + r[1, 2] * z) / depth + cy + 0.5
        if not (0 <= u < width and 0 <= v < height):
            continue
        free, margin = free_mm[int(v), int(u)], voxel_mm + NOISE * depth * depth
        if free > depth + margin:
            if depth > max(fx * voxel_mm / SHARP_PIXELS, FARTHER * 100 * voxel.nearest_dm):
                continue
            voxel.lives -= 1
        elif voxel.keyframe < jump[0] and free > 0 and margin < depth - free < margin + 2 * jump[1]:
            along = x * voxel.seen_along_x + y * voxel.seen_along_y + z * voxel.seen_along_z
            seen = seen_costs[
                int(v / height * len(seen_costs)), int(u / width * seen_costs.shape[1])
            ]
            if seen.argmin() != voxel.channel or along < SAME_SIDE * UNIT * np.sqrt(
                x * x + y * y + z * z
            ):
                continue
            voxel.lives = 0
        else:
            continue
        changed = True
        if voxel.lives == 0:
            emptied[count], last = cell_at(voxel.x, voxel.y, voxel.z), size - 1 - count
            voxels[row], costs[row] = voxels[last], costs[last]
            rows[cell_at(voxel.x, voxel.y, voxel.z)] = row + 1
            rows[emptied[count]] = 0
            count += 1
    return emptied[:count], changed
