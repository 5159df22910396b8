"""Takes off a map what would hide its rooms, and lights the rest."""

from dataclasses import replace

import numpy as np

from pvmap.export.dolls_house import TOWARDS_THE_SUN, opened
from pvmap.export.lighting import sky_light
from pvmap.export.splatting import looking, turned
from pvmap.export.surfels import Surfels
from pvmap.export.view.perspective import ELEVATION, Perspective
from pvmap.mapping.layers.storeys import LEVEL_M
from pvmap.mapping.voxels.arrays import Voxels
from pvmap.semantics.classes import ClassTable

ROOF_M = 2.0  # over a storey's floor
UPWARDS, SUNK_VOXELS = 0.7, 0.6  # the former is the z of a normal
AMBIENT, SKY, SUN = 0.12, 0.36, 0.26  # together well under 1, so that white names stand out


def evenly_spaced(voxels: Voxels, cube_m: float) -> Surfels:
    """Returns a surfel amid each voxel's cube, as those of a thinned map would leave gaps."""
    centres = (np.floor(voxels.centres / cube_m) + 0.5) * cube_m
    return Surfels.of(replace(voxels, centres=centres), cube_m, np.eye(3))


def indoor_floor(floors_m: list[float], storey: int, classes: ClassTable) -> float | None:
    """Returns a storey's height, unless the classes are those of a street, which has no roof."""
    is_indoors = "floor" in map(str.casefold, classes.names.values())
    return floors_m[storey] if floors_m and is_indoors else None


def unroofed(surfels: Surfels, floor_m: float | None) -> Surfels:
    """Drops the ceiling and the storeys over a floor. Without a floor, all stays."""
    is_kept = surfels.points[:, 2] < (np.inf if floor_m is None else floor_m + ROOF_M)
    return surfels.where(is_kept) if is_kept.any() else surfels


def cut_away(
    surfels: Surfels, classes: ClassTable, azimuth: float, floor_m: float | None
) -> Surfels:
    """Drops the near walls, and all else that is high and turns its back on the view."""
    if floor_m is None:
        floor_m = float(np.percentile(surfels.sample().points[:, 2], 2))
    return opened(surfels, classes, looking(azimuth, ELEVATION), floor_m)


def with_sunken_floor(surfels: Surfels, floor_m: float | None, voxel_m: float) -> np.ndarray:
    """Returns the points, with the floor's so low that they cover no grid or path on it."""
    points = surfels.points.copy()
    if floor_m is not None:
        is_floor = (np.abs(points[:, 2] - floor_m) < LEVEL_M) & (surfels.normals[:, 2] > UPWARDS)
        points[is_floor, 2] = floor_m - SUNK_VOXELS * voxel_m
    return points


def lit(surfels: Surfels, classes: ClassTable, view: Perspective, voxel_m: float) -> np.ndarray:
    """Returns the classes' colours with light and shade, as RViz draws points without either."""
    sun = np.abs(turned(view.rotation, surfels.normals) @ TOWARDS_THE_SUN)
    light = AMBIENT + SKY * sky_light(surfels, voxel_m) + SUN * sun
    return (classes.palette[surfels.labels] * light[:, None]).astype(np.uint8)
