"""Decides which cells of one window are free, occupied or unknown, against the local ground."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from pvmap.mapping.layers.columns import BARRED, FLOOR, FROM_ABOVE, HIGH, LEVEL, LOW, VOXELS, WALL
from pvmap.mapping.layers.grid import FREE, OCCUPIED, UNKNOWN
from pvmap.mapping.layers.ground import MAX_SLOPE, SMOOTHING_M, ground_heights, places_of, square
from pvmap.mapping.layers.window import Window, cells_in
from pvmap.mapping.voxels.chunk import CELL_VOXELS
from pvmap.settings import GridSettings

GROUND_REACH_M = 1.0  # further from any ground, a cell's is taken to be at the storey's height
REACH_M = 2.5  # a cell's result depends on no cell further away, but for the keepout margin
STEP = 0.85  # of the least obstacle: the height that counts as one, since edges are rounded
SPECKLE_M, MIN_OBSTACLE_M2 = 0.1, 0.006  # less surface, so near around a cell, is noise
STANDING = 4  # times as much counts what stands on the ground, such as a thin leg
FRINGE = 0.05  # of a neighbour's surface: a cell with less has only that neighbour's noise
PATH_FRINGE = 0.25  # the same where the robot has passed
ROUGH_M, MIN_ROUGH = 0.2, 0.125  # floor is rough if this share of it, so near around, is raised
RAY_HEIGHT_M, RAY_BRIDGED_M = 0.15, 0.5  # rays so low vouch for ground so near to seen ground
OVERSHOOT_M = 0.1  # a fused surface may reach so far beyond the real one's edge
ROUNDED_M = 0.2  # so far on each side of a step, its edge may be rounded
RAY_BELOW_M, MAX_STEP_DOWN_M, MIN_BRINK_M = 0.1, 0.6, 0.24
EYES_M, WALLS_M = (1.1, 1.3), (0.3, 1.8)  # anything at those heights blocks a view; walls at these


class Scene(NamedTuple):
    """What is known of a window. All arrays but the spans have its shape."""

    window: Window
    spans: np.ndarray
    heights: np.ndarray  # of the level surfaces; NaN where there is none
    is_ground: np.ndarray
    is_path: np.ndarray
    is_free_at: Callable[[np.ndarray], np.ndarray]  # whether rays have crossed each cell's height
    is_erased_at: Callable[[np.ndarray], np.ndarray] | None  # likewise, if anything is erased


class Relief:
    """A scene measured from its local ground: each span's `low` and `high` are heights over it."""

    def __init__(self, scene: Scene, height_m: float, settings: GridSettings) -> None:
        self.scene, self.settings, self.step_m = scene, settings, STEP * settings.min_height_m
        ground, self.away_m = ground_heights(scene.heights, scene.is_ground, settings.resolution_m)
        self.is_near = self.away_m <= GROUND_REACH_M
        self.ground = np.where(self.is_near, ground, np.float32(height_m))
        self.rise_m = _largest_rise(self.ground, self.is_near)
        self.places = places_of(scene.spans, scene.window)
        self.low, self.high = scene.spans[:, [LOW, HIGH]].T - self.ground.take(self.places)
        is_ground = (self.low < self.step_m) & (self.high > -self.step_m)
        self.is_seen = (self.total(is_ground * scene.spans[:, LEVEL]) > 0) & self.is_near

    def cells(self, metres: float) -> int:
        return cells_in(metres, self.settings.resolution_m)

    def total(self, of_spans: np.ndarray) -> np.ndarray:
        """Returns the sum over each cell's spans."""
        sums = np.bincount(self.places, of_spans, self.ground.size)
        return sums.reshape(self.ground.shape).astype(np.float32)

    def is_crossed(self, above_m: float) -> np.ndarray:
        """Returns the cells that rays have crossed at this height over the ground."""
        return self.scene.is_free_at(self.ground + above_m)


def draw(
    scene: Scene, height_m: float, settings: GridSettings, voxel_size_m: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the window's occupancy, keepout mask and opaque cells, for a storey so high."""
    relief = Relief(scene, height_m, settings)
    is_obstacle, has_surface = _obstacles(relief, voxel_size_m)
    is_brink, is_void = _drops(relief, is_obstacle)
    occupancy = np.full(scene.window.shape, UNKNOWN, np.int8)
    occupancy[_drivable(relief, has_surface) & ~is_void & ~_erased(relief, voxel_size_m)] = FREE
    occupancy[is_obstacle | is_brink] = OCCUPIED
    keepout = np.where(_zones(relief, voxel_size_m), np.int8(OCCUPIED), np.int8(UNKNOWN))
    return occupancy, keepout, _opaque(relief, voxel_size_m)


def _obstacles(relief: Relief, voxel_size_m: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the cells with an obstacle, and those with a surface that may be one."""
    spans, low, high, step_m = relief.scene.spans, relief.low, relief.high, relief.step_m
    within_m = np.minimum(high, relief.settings.max_height_m) - np.maximum(low, step_m)
    share = (within_m >= 0) * (within_m + voxel_size_m) / (high - low + voxel_size_m)
    areas_m2 = ~_is_rough_floor(relief) * share * spans[:, VOXELS] * voxel_size_m**2
    stands = (low < 2 * step_m) & (high > 1.5 * step_m)
    area_m2 = relief.total(areas_m2)
    counted_m2 = relief.total(areas_m2 * np.where(stands, STANDING, 1))
    is_solid = _sum_around(counted_m2, relief.cells(SPECKLE_M)) >= MIN_OBSTACLE_M2
    fringe = np.where(relief.scene.is_path, PATH_FRINGE, FRINGE)
    is_fringe = relief.is_seen & (area_m2 < fringe * cv2.dilate(area_m2, square(1)))
    is_obstacle = (area_m2 > 0) & is_solid & ~is_fringe
    return is_obstacle, (area_m2 > 0) & (is_solid | ~(relief.is_seen | relief.scene.is_path))


def _is_rough_floor(relief: Relief) -> np.ndarray:
    """Returns the spans that are only floor, which noise and drift have thickened or doubled.

    That must be so on all sides, so a thing that is taken for floor keeps its outline.
    """
    step_m, reach, is_seen = relief.step_m, relief.cells(ROUGH_M), relief.is_seen
    spans = relief.scene.spans
    is_floor = (2 * spans[:, FLOOR] > spans[:, VOXELS]) & (relief.high < 2.5 * step_m)
    is_raised = is_seen & (relief.total(is_floor & (relief.high > step_m / 2)) > 0)
    excess = _sum_around((is_raised - MIN_ROUGH * is_seen).astype(np.float32), reach)
    is_rough = is_seen & ~_dilated(excess < -MIN_ROUGH / 2, reach + relief.cells(OVERSHOOT_M))
    return is_floor & is_rough.take(relief.places)


def _drops(relief: Relief, is_obstacle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the cells at the brink of a drop, and those that may have no ground under them.

    A drop is where two levels of ground meet, or where surfaces or rays lie below the ground. Its
    brink is where the ground was last seen, as that hides what lies between it and those.
    """
    step_m, speckle = relief.step_m, relief.cells(SPECKLE_M)
    resolution_m, is_unseen = relief.settings.resolution_m, ~relief.is_seen
    is_lower = (relief.low < -1.5 * step_m) & (relief.high > -MAX_STEP_DOWN_M)
    has_lower = relief.total(is_lower * relief.scene.spans[:, FROM_ABOVE]) > 0
    is_open = is_unseen & (has_lower | relief.is_crossed(-RAY_BELOW_M) & relief.is_crossed(0))
    unseen_rise_m = 2 * MAX_SLOPE * (relief.away_m - SMOOTHING_M).clip(0)  # as of a hidden ramp
    is_drop = (is_open & relief.is_near & ~is_obstacle) | (relief.rise_m > step_m + unseen_rise_m)
    is_drop |= _is_rounded_step(relief) & ~is_obstacle
    is_drop &= _sum_around(is_drop.astype(np.float32), speckle) * resolution_m >= MIN_BRINK_M
    reach = np.where(is_drop, relief.away_m / resolution_m + speckle + 1, 0).astype(np.uint8)
    is_hidden = _grown(reach, is_unseen & ~is_obstacle)
    is_brink = _dilated(is_hidden & is_unseen, relief.cells(OVERSHOOT_M)) & relief.is_seen
    return is_drop | is_brink, is_open | is_hidden


def _is_rounded_step(relief: Relief) -> np.ndarray:
    """Returns the cells between two levels of ground, where fusion has made a low step a slope."""
    scene, window = relief.scene, square(relief.cells(ROUNDED_M))
    is_known = scene.is_ground & ~np.isnan(scene.heights)
    counts = _sum_around(is_known.astype(np.float32), 1)
    heights = _sum_around(np.where(is_known, scene.heights, np.float32(0)), 1) / counts.clip(1)
    is_known &= counts > 4.5  # a mean of a few cells, as the extremes of noise would make steps
    highest = cv2.dilate(np.where(is_known, heights, np.float32(-1e9)), window)
    lowest = cv2.erode(np.where(is_known, heights, np.float32(1e9)), window)
    return ~scene.is_ground & (highest - lowest > relief.settings.min_height_m)


def _drivable(relief: Relief, has_surface: np.ndarray) -> np.ndarray:
    """Returns the seen ground, the robot's path, and gaps between those that low rays crossed."""
    is_known, bridged = relief.is_seen | relief.scene.is_path, relief.cells(RAY_BRIDGED_M)
    is_gap = ~_dilated(~_dilated(is_known, bridged) | (relief.rise_m > relief.step_m), bridged)
    is_crossed = relief.is_crossed(RAY_HEIGHT_M)
    is_free = is_known | (is_gap & is_crossed)
    # Ground at the rim of the unknown may lie under a thing that gives no depth.
    is_rim = _dilated(~_dilated(is_free | has_surface, 1), relief.cells(OVERSHOOT_M))
    return is_free & (~is_rim | is_crossed | relief.scene.is_path) & ~has_surface


def _erased(relief: Relief, voxel_size_m: float) -> np.ndarray:
    """Returns the cells where an erased obstacle may still be, such as a table over seen floor."""
    is_erased, cell_m = np.zeros(relief.ground.shape, bool), CELL_VOXELS * voxel_size_m
    if is_erased_at := relief.scene.is_erased_at:
        low_m, high_m = cell_m + relief.step_m, relief.settings.max_height_m
        for above_m in *np.arange(low_m, high_m, cell_m), max(low_m, high_m):
            is_erased |= is_erased_at(relief.ground + above_m)
        is_erased |= is_erased_at(relief.ground + relief.step_m) & ~relief.is_seen  # it hid that
    return is_erased  # also on the path, as a camera may have been held over the table


def _zones(relief: Relief, voxel_size_m: float) -> np.ndarray:
    """Returns the cells within the margin of a class to keep out of, but not of its speckles."""
    settings = relief.settings
    is_reachable = (relief.high > -relief.step_m) & (relief.low <= settings.max_height_m)
    area_m2 = relief.total(is_reachable * relief.scene.spans[:, BARRED]) * voxel_size_m**2
    is_barred = (area_m2 > 0) & (_sum_around(area_m2, relief.cells(SPECKLE_M)) >= MIN_OBSTACLE_M2)
    margin = int(np.ceil(settings.keepout_margin_m / settings.resolution_m))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, square(margin).shape)
    return cv2.dilate(is_barred.view(np.uint8), disc)


def _opaque(relief: Relief, voxel_size_m: float) -> np.ndarray:
    """Returns the cells that one cannot see over. A wall is one even if only its foot was seen."""
    spans, low, high = relief.scene.spans, relief.low, relief.high
    is_wall = (2 * spans[:, WALL] > spans[:, VOXELS]) & (high > WALLS_M[0]) & (low < WALLS_M[1])
    blocks = is_wall | (high > EYES_M[0]) & (low < EYES_M[1])
    area_m2 = relief.total(blocks * spans[:, VOXELS]) * voxel_size_m**2
    is_opaque = (area_m2 > 0) & (_sum_around(area_m2, relief.cells(SPECKLE_M)) >= MIN_OBSTACLE_M2)
    return ~_dilated(~_dilated(is_opaque, 1), 1)  # without the chinks that noise leaves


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
