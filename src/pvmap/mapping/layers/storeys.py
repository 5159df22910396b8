"""Whether a map can have grids, and the heights of the storeys that they stand on."""

from collections.abc import Mapping

import numpy as np
from scipy.ndimage import convolve1d, maximum_filter1d

from pvmap.errors import InputError
from pvmap.geometry.up import UNSURE, Up, Z, degrees_between, in_words
from pvmap.mapping.voxels.chunk import SIDE

MAX_TILT_DEGREES, MAX_SLOPE_DEGREES = 5, 15  # the latter if the user says where the floor is
LEVEL_M = 0.08  # a floor lies within so much of its height
MIN_FLOOR_M2, MIN_STOREY_M2 = 0.1, 1.5
STOREY_M = 1.9  # the least height from one floor to the next
RAMP = 0.5  # less floor than this share of a storey's lies at some height between it and the next
SURE_FLOOR_M2, MAX_BELOW_FLOOR = 4.0, 0.1  # a smaller one above more of the voxels is furniture


class NoGridError(InputError):
    """The map has no level floor to draw a grid on."""


class NoFloorError(NoGridError):
    """No floor has been seen."""


def check_upright(up: Up, is_told: bool = False) -> None:
    """Raises NoGridError unless z is up, as Nav2's grid lies in the map's xy plane.

    `is_told` means that the user vouches for z being up, so only clear evidence overrules that.
    """
    remedy = " If z is up, and the floor at zero, set grid.find_floor to false."
    if is_told and up.odds <= UNSURE:
        return
    if up.odds < UNSURE:
        raise NoGridError(f"Which way is up is only a guess, so the map has no grid.{remedy}")
    if degrees_between(up.direction, Z) > (MAX_SLOPE_DEGREES if is_told else MAX_TILT_DEGREES):
        raise NoGridError(
            f"The map's frame is not level: up is {in_words(up.direction)}, so it has no grid for "
            f"Nav2. For one, map with poses whose z is up, or without --poses."
            f"{remedy if up.odds <= UNSURE else ''}"
        )


def find_storeys(layers: Mapping[int, np.ndarray], voxel_size_m: float) -> list[float]:
    """Returns the heights, ascending, at which the floor's area peaks. Raises if there are none.

    `layers` has the sum of `Columns.layers` for each z of the chunks' keys.
    """
    levels = range(min(layers, default=0), max(layers, default=0) + 1)
    voxels, floor, floor_z = np.hstack([layers.get(z, np.zeros((3, SIDE))) for z in levels])
    reach, apart = max(round(LEVEL_M / voxel_size_m), 1), round(STOREY_M / voxel_size_m)
    near, near_z = convolve1d([floor, floor_z], np.ones(2 * reach + 1), mode="constant")
    area_m2, peaks = near * voxel_size_m**2, list[int]()
    is_peak = (area_m2 == maximum_filter1d(area_m2, 2 * reach + 1)) & (area_m2 >= MIN_FLOOR_M2)
    for peak in sorted(np.flatnonzero(is_peak).tolist(), key=lambda peak: -area_m2[peak]):
        betweens = [area_m2[min(peak, other) : max(peak, other)] for other in peaks]
        is_apart = all(len(b) >= apart and b.min() < RAMP * area_m2[peak] for b in betweens)
        if is_apart and (not peaks or area_m2[peak] >= MIN_STOREY_M2):
            peaks.append(peak)
    below = voxels[: max(int(is_peak.argmax()) - 2 * reach, 0)].sum()
    if not peaks or (area_m2.max() < SURE_FLOOR_M2 and below > MAX_BELOW_FLOOR * voxels.sum()):
        raise NoFloorError(
            "No floor has been seen at the bottom of the map, so its height is unknown, and the "
            "map has no grid. Let the camera see the floor. If the plane z = 0 is the floor, set "
            "grid.find_floor to false."
        )
    return [float(near_z[peak] / near[peak]) for peak in sorted(peaks)]
