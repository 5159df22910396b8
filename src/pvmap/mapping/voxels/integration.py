"""Integrates a keyframe's samples into the voxels of one chunk."""

import numpy as np

from pvmap.common.compiling import jit
from pvmap.mapping.voxels import bayes
from pvmap.mapping.voxels.chunk import CERTAIN

NEW_VIEWPOINT = np.cos(np.radians(12))
UNIT = 127  # the length of a stored direction
LIVES = 2  # so that one faulty view clears nothing that two have seen


@jit(fastmath=True, error_model="numpy")
def integrate(
    voxels: np.ndarray,
    costs: np.ndarray,
    rows: np.ndarray,
    size: int,
    samples: np.ndarray,
    camera_at: tuple[float, float, float],
    depth_mm: np.ndarray,
    colours: np.ndarray,
    seen_costs: np.ndarray,
    keyframe: int,
    plain: bool,
) -> int:
    """Updates each sampled voxel's classes, position and colour, and returns the chunk's size.

    `camera_at` is the camera's position relative to the chunk, in fixed-point units.
    """
    (height, width), (grid_rows, grid_columns, classes) = depth_mm.shape, seen_costs.shape
    per_row, per_column, seen = (
        grid_rows / height,
        grid_columns / width,
        seen_costs.reshape(-1, classes),
    )
    for sample in samples:
        if rows[sample.cell] == 0:
            rows[sample.cell], costs[size], fresh = size + 1, 0, voxels[size]
            fresh.weight, fresh.viewpoints, fresh.lives, fresh.nearest_dm = 0, 0, 0, 255
            size += 1
        row, u, v = rows[sample.cell] - 1, sample.u, sample.v
        voxel = voxels[row]
        x, y, z = sample.x - camera_at[0], sample.y - camera_at[1], sample.z - camera_at[2]
        scale = UNIT / np.sqrt(x * x + y * y + z * z)
        along = x * voxel.seen_along_x + y * voxel.seen_along_y + z * voxel.seen_along_z
        weight, viewpoints = bayes.SAME_VIEW_WEIGHT, int(voxel.viewpoints)
        if viewpoints == 0 or along * scale < NEW_VIEWPOINT * UNIT**2:
            weight, viewpoints = bayes.NEW_VIEW_WEIGHT, min(viewpoints + 1, 255)
            voxel.seen_along_x, voxel.seen_along_y = np.rint(x * scale), np.rint(y * scale)
            voxel.seen_along_z = np.rint(z * scale)

        keep, gain = 1.0, 1.0
        if not plain:
            keep, gain = bayes.calibrated_exponents(
                voxel.weight, voxel.viewpoints, weight, viewpoints
            )
        cell = int((v + 0.5) * per_row) * grid_columns + int((u + 0.5) * per_column)
        voxel.channel, confidence = bayes.update(costs, row, seen, cell, keep, gain)
        voxel.confidence = confidence * CERTAIN + 0.5

        share = weight / (voxel.weight + weight)
        voxel.x = _blend(voxel.x, sample.x, share)
        voxel.y = _blend(voxel.y, sample.y, share)
        voxel.z = _blend(voxel.z, sample.z, share)
        voxel.red = _blend(voxel.red, colours[v, u, 0], share)
        voxel.green = _blend(voxel.green, colours[v, u, 1], share)
        voxel.blue = _blend(voxel.blue, colours[v, u, 2], share)
        voxel.weight, voxel.viewpoints = min(voxel.weight + weight, bayes.MAX_WEIGHT), viewpoints
        voxel.nearest_dm = min(voxel.nearest_dm, depth_mm[v, u] // 100 + 1)
        voxel.keyframe, voxel.lives = keyframe, min(voxel.lives + 1, LIVES)
    return size


@jit(inline="always")
def _blend(old: int, new: int, share: float) -> int:
    return int(old + share * (float(new) - old) + 0.5)
