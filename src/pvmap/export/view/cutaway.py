"""Takes off a map what would hide its rooms, and lights the rest."""

import numpy as np

from pvmap.export.dolls_house import TOWARDS_THE_SUN, opened
from pvmap.export.lighting import sky_light
from pvmap.export.splatting import looking, turned
from pvmap.export.surfels import Surfels
from pvmap.export.view.perspective import ELEVATION, Perspective
from pvmap.semantics.classes import ClassTable

ROOF_M = 2.0  # over a storey's floor
AMBIENT, SKY, SUN = 0.12, 0.36, 0.26  # together well under 1, so that white names stand out


def unroofed(surfels: Surfels, floor_m: float | None) -> Surfels:
    """Drops the ceiling and the storeys over a floor. Without one, as outdoors, all stays."""
    is_kept = surfels.points[:, 2] < (np.inf if floor_m is None else floor_m + ROOF_M)
    return surfels.where(is_kept) if is_kept.any() else surfels


def cut_away(
    surfels: Surfels, classes: ClassTable, azimuth: float, floor_m: float | None
) -> Surfels:
    """Drops the near walls, and all else that is high and turns its back on the view."""
    if floor_m is None:
        floor_m = float(np.percentile(surfels.sample().points[:, 2], 2))
    return opened(surfels, classes, looking(azimuth, ELEVATION), floor_m)


def lit(surfels: Surfels, classes: ClassTable, view: Perspective, voxel_m: float) -> np.ndarray:
    """Returns the classes' colours with light and shade, as RViz draws points without either."""
    sun = np.abs(turned(view.rotation, surfels.normals) @ TOWARDS_THE_SUN)
    light = AMBIENT + SKY * sky_light(surfels, voxel_m) + SUN * sun
    return (classes.palette[surfels.labels] * light[:, None]).astype(np.uint8)
