"""Ambient occlusion, from a shadow map for each of some directions of the sky."""

import numpy as np

from pvmap.common.compiling import jit
from pvmap.export.splatting import looking, turned
from pvmap.export.surfels import Surfels

RAYS, CELL_VOXELS, MAX_CELLS = 20, 2.0, 1000
REACH_CELLS = np.float32(30)  # shadows fade over this distance, so that no single ray's shows
GOLDEN_ANGLE = np.pi * (3 - 5**0.5)  # a spiral with it spreads the rays evenly


def sky_light(surfels: Surfels, voxel_m: float) -> np.ndarray:
    """Returns the share of the sky before each surfel that no other one hides."""
    low, high = np.array([(each.min(), each.max()) for each in surfels.points.T]).T
    span_m = float(np.linalg.norm(high - low))
    cell_m = max(CELL_VOXELS * voxel_m, span_m / MAX_CELLS)
    cells, side = (surfels.points - low - (high - low) / 2) / cell_m, int(span_m / cell_m) + 8
    lit, total = np.full((2, len(cells)), 0.1, np.float32)
    for ray in range(RAYS):
        rotation = looking(ray * GOLDEN_ANGLE, np.arcsin((ray + 0.5) / RAYS))
        _shine(turned(rotation, cells), turned(rotation, surfels.normals), side, lit, total)
    return lit / total


@jit(fastmath=True)
def _shine(
    points: np.ndarray, normals: np.ndarray, side: int, lit: np.ndarray, total: np.ndarray
) -> None:
    """Adds the light that falls along z, with a shadow map around the origin, of unit cells."""
    depths, middle = np.full((side, side), np.float32(side)), np.float32(side / 2)
    for i in range(len(points)):
        u, v = np.uint32(points[i, 0] + middle), np.uint32(points[i, 1] + middle)
        depths[u, v] = min(depths[u, v], points[i, 2])
    for i in range(len(points)):
        # Looking from a little above the surface keeps it from shadowing itself.
        u = np.uint32(points[i, 0] + normals[i, 0] + middle)
        v = np.uint32(points[i, 1] + normals[i, 1] + middle)
        light = max(-normals[i, 2], np.float32(0))
        behind = points[i, 2] + normals[i, 2] - depths[u, v]
        shadow = max(1 - behind / REACH_CELLS, 0) * (behind > 1)
        total[i] += light
        lit[i] += light * (1 - shadow)
