"""Decides which cells of one window are free, occupied or unknown, against the local ground."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from pvmap.mapping.layers.columns import BARRED, FROM_ABOVE, HIGH, LOW, VOXELS
from pvmap.mapping.layers.grid import FREE, OCCUPIED, UNKNOWN
from pvmap.mapping.layers.ground import SMOOTHING_M, cells_in, ground_heights, places_of, square
from pvmap.mapping.layers.window import Window
from pvmap.settings import GridSettings

GROUND_REACH_M = 1.0  # further from any ground, a cell's is taken to be at the storey's height
REACH_M = 2.5  # a cell's result depends on no cell further away, but for the keepout margin
STEP = 0.85  # of the least obstacle: the height that counts as one, since edges are rounded
SPECKLE_M, MIN_OBSTACLE_M2, STANDING = 0.1, 0.006, 4  # what stands on the ground counts more
FRINGE = 0.1  # of a neighbour's surface: a cell with less has only that neighbour's noise
RAY_HEIGHT_M, RAY_BRIDGED_M = 0.15, 0.5
RAY_BELOW_M, MAX_STEP_DOWN_M, MIN_BRINK_M = 0.1, 0.6, 0.24
MAX_SLOPE = 0.1


class Scene(NamedTuple):
    """What is known of a window. All arrays but the spans have its shape."""

    window: Window
    spans: np.ndarray
    heights: np.ndarray  # of the level surfaces; NaN where there is none
    is_ground: np.ndarray
    is_path: np.ndarray
    is_free_at: Callable[[np.ndarray], np.ndarray]  # whether rays have crossed each cell's height


def draw(
    scene: Scene, height_m: float, settings: GridSettings, voxel_size_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the window's occupancy and keepout mask, for a storey at this height."""
    resolution_m, step_m = settings.resolution_m, STEP * settings.min_height_m
    ground, away_m = ground_heights(scene.heights, scene.is_ground, resolution_m)
    is_near = away_m <= GROUND_REACH_M
    ground[~is_near] = height_m
    is_seen, speckle = np.abs(scene.heights - ground) < step_m, cells_in(SPECKLE_M, resolution_m)
    places = places_of(scene.spans, scene.window)
    low, high = (scene.spans[:, each] - ground.ravel()[places] for each in (LOW, HIGH))

    def total(of_spans: np.ndarray) -> np.ndarray:
        return np.bincount(places, of_spans, ground.size).reshape(ground.shape).astype(np.float32)

    # Obstacles: surfaces between the step and the robot's height. A few voxels alone are noise.
    within_m = np.minimum(high, settings.max_height_m) - np.maximum(low, step_m)
    share = (within_m >= 0) * (within_m + voxel_size_m) / (high - low + voxel_size_m)
    areas_m2 = share * scene.spans[:, VOXELS] * voxel_size_m**2
    area_m2, stands = total(areas_m2), (low < 2 * step_m) & (high > 1.5 * step_m)
    around_m2 = _sum_around(total(areas_m2 * np.where(stands, STANDING, 1)), speckle)
    is_solid = (area_m2 > 0) & (around_m2 >= MIN_OBSTACLE_M2)
    is_obstacle = is_solid & ~(is_seen & (area_m2 < FRINGE * cv2.dilate(area_m2, square(1))))

    # Drops: where two levels of ground meet, or surfaces or rays lie below the ground. The brink
    # is where the ground was last seen, as it hides what lies between it and those.
    rise_m = _largest_rise(ground, is_near)
    is_lower = (low < -1.5 * step_m) & (high > -MAX_STEP_DOWN_M) & (scene.spans[:, FROM_ABOVE] > 0)
    is_void = scene.is_free_at(ground - RAY_BELOW_M) & scene.is_free_at(ground)
    is_below = ((total(is_lower) > 0) | is_void) & is_near & ~is_seen & ~is_obstacle
    is_drop = is_below | (rise_m > step_m + 2 * MAX_SLOPE * (away_m - SMOOTHING_M).clip(0))
    is_drop &= _sum_around(is_drop.astype(np.float32), speckle) * resolution_m >= MIN_BRINK_M
    reach = np.where(is_drop, away_m / resolution_m + speckle + 1, 0).astype(np.uint8)
    is_hidden = _grown(reach, ~is_seen & ~is_obstacle)
    is_brink = is_drop | (is_hidden & _dilated(is_seen, 1))

    # Free: seen ground, the robot's path, and gaps between those that low rays have crossed.
    is_free, bridged = is_seen | scene.is_path, cells_in(RAY_BRIDGED_M, resolution_m)
    is_gap = cv2.erode(_dilated(is_free, bridged).view(np.uint8), square(bridged)).view(bool)
    is_gap &= ~_dilated(rise_m > step_m, bridged) & (area_m2 == 0)
    is_free |= is_gap & scene.is_free_at(ground + RAY_HEIGHT_M)

    occupancy = np.full(ground.shape, UNKNOWN, np.int8)
    occupancy[is_free & ~is_hidden & ~is_solid], occupancy[is_obstacle | is_brink] = FREE, OCCUPIED
    is_reachable = (high > -step_m) & (low <= settings.max_height_m)
    is_barred = total(is_reachable * scene.spans[:, BARRED]) > 0
    margin = int(np.ceil(settings.keepout_margin_m / resolution_m))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, square(margin).shape)
    zones = cv2.dilate(is_barred.view(np.uint8), disc)
    return occupancy, np.where(zones, np.int8(OCCUPIED), np.int8(UNKNOWN))


def _dilated(mask: np.ndarray, reach: int) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), square(reach)).view(bool)


def _sum_around(values: np.ndarray, reach: int) -> np.ndarray:
    return cv2.boxFilter(values, -1, square(reach).shape, normalize=False)


def _largest_rise(ground: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Returns how far each cell's ground is above its lowest neighbour's, where both are known."""
    lowest = cv2.erode(np.where(is_known, ground, np.float32(1e9)), square(1))
    return np.where(is_known, ground - lowest, 0)


def _grown(reach: np.ndarray, through: np.ndarray) -> np.ndarray:
    """Returns the cells that are within some cell's reach, by ways that stay within a mask."""
    for _ in range(reach.max()):
        reach = np.maximum(reach, (cv2.dilate(reach, square(1)).clip(1) - 1) * through)
    return reach > 0
