"""Finds the old copies of walls that a jump in the poses has left behind the new ones."""

import numpy as np

from pvmap.common.compiling import jit
from pvmap.mapping.voxels.chunk import FINE_BITS, UNIT, cell_at
from pvmap.mapping.voxels.readings import Readings, unpacked
from pvmap.mapping.voxels.tsdf import noise_at

SAME_SIDE = 0.5  # the cosine between two directions of view


@jit(fastmath=True, error_model="numpy")
def hidden_copies(
    voxels: np.ndarray,
    camera_at: tuple[float, float, float],
    R_camera_map: np.ndarray,
    readings: Readings,
    seen_costs: np.ndarray,
    jumped_at: int,
    jump_voxels: float,
) -> np.ndarray:
    """Returns the cells of voxels from before a jump that no ray would ever reach.

    They lie just behind a surface of the same class, and were seen from the same side.
    """
    (fx, fy, cx, cy), (height, width), r = readings.lens, readings.pixels.shape, R_camera_map
    cells, count = np.empty(len(voxels), np.uint16), 0
    for voxel in voxels:
        x, y, z = voxel.x - camera_at[0], voxel.y - camera_at[1], voxel.z - camera_at[2]
        ahead = r[2, 0] * x + r[2, 1] * y + r[2, 2] * z
        u = fx * (r[0, 0] * x + r[0, 1] * y + r[0, 2] * z) / ahead + cx + 0.5
        v = fy * (r[1, 0] * x + r[1, 1] * y + r[1, 2] * z) / ahead + cy + 0.5
        if not (voxel.keyframe < jumped_at and ahead > 0 and 0 <= u < width and 0 <= v < height):
            continue
        _, free, _ = unpacked(readings.pixels[int(v), int(u)], readings.voxels_per_mm)
        depth = ahead / (1 << FINE_BITS)
        margin = 1 + 2 * noise_at(depth, readings.voxels_per_mm)
        along = x * voxel.seen_along_x + y * voxel.seen_along_y + z * voxel.seen_along_z
        seen = seen_costs[int(v / height * len(seen_costs)), int(u / width * seen_costs.shape[1])]
        if (
            free > 0
            and margin < depth - free < margin + 2 * jump_voxels
            and along >= SAME_SIDE * UNIT * np.sqrt(x * x + y * y + z * z)
            and seen.argmin() == voxel.channel
        ):
            cells[count], count = cell_at(voxel.x, voxel.y, voxel.z), count + 1
    return cells[:count]
