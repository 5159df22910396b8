"""Finds the ground: the level surfaces that a robot on the floor can roll onto.

A slope filter (Vosselman, 2000) takes away the rim of all that is raised. The surfaces that stay
connected are ground if enough of them is labelled as floor, so a ramp needs no label of its own.
"""

import cv2
import numpy as np

from pvmap.mapping.layers.columns import FLOOR, LEVEL, LEVEL_Z, VOXELS, X, Y
from pvmap.mapping.layers.window import Window, cells_in

MIN_LEVEL = 0.3  # of a span's voxels must face up, since noise turns a few of a wall's too
BRIDGED_M = 0.1  # from each side of a gap in the floor
# How much higher than any cell within a distance ground may be, as a share of the least obstacle.
RISES = ((0.05, 0.55), (0.2, 0.85))
MAX_SLOPE = 0.1  # is allowed on top of that where cells are coarse
FILTER_REACH_M = 0.5  # a cell's result depends on no cell further away
SMOOTHING_M, MIN_SUPPORT = 0.2, 0.15  # the share of the cells so near that must be ground too
# A surface off the storey's height needs this much floor, and more for each metre that it is off.
MIN_FLOOR_M2, MORE_FLOOR_M2_PER_M = 0.4, 3.0
JOINED_M = 4.0  # from a change, ground is looked for anew, and further only if it has spread there
NOT_SMOOTH, SMOOTH, SMOOTH_FLOOR = 0, 1, 2


def square(reach: int) -> np.ndarray:
    return np.ones((2 * reach + 1, 2 * reach + 1), np.uint8)


def places_of(spans: np.ndarray, window: Window) -> np.ndarray:
    """Returns the index of each span's cell in a flat array over the window."""
    x, y = spans[:, X].astype(int) - window.left, spans[:, Y].astype(int) - window.bottom
    return y * window.shape[1] + x


def level_surfaces(
    spans: np.ndarray, window: Window, height_m: float, band_m: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the z of each cell's level surface nearest to the storey's, and if it is floor.

    Only those in the storey's band count. The height is NaN where there is none.
    """
    spans = spans.compress(spans[:, LEVEL] > MIN_LEVEL * spans[:, VOXELS], axis=0)
    z = spans[:, LEVEL_Z] / spans[:, LEVEL]
    rows = np.flatnonzero((z >= band_m[0]) & (z < band_m[1]))
    # The nearest is written last, and stays.
    rows = rows[np.argsort(-np.abs(z[rows] - height_m), kind="stable")]
    heights, is_floor = np.full(window.shape, np.nan, np.float32), np.zeros(window.shape, bool)
    places = places_of(spans[rows], window)
    heights.ravel()[places] = z[rows]
    is_floor.ravel()[places] = 2 * spans[rows, FLOOR] > spans[rows, VOXELS]
    return heights, is_floor


def nearest(values: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each cell's nearest known value, and how many cells away that is."""
    distances, sources = cv2.distanceTransformWithLabels(
        (~known).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    by_source = np.zeros(np.count_nonzero(known) + 1, np.float32)
    by_source[sources[known]] = values[known]
    return by_source[np.asarray(sources, np.int32)], distances


def slope_filter(
    heights: np.ndarray, is_floor: np.ndarray, step_m: float, resolution_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the heights without outliers, and which are NOT_SMOOTH, SMOOTH or SMOOTH_FLOOR."""
    is_known = ~np.isnan(heights)
    filled, distances = nearest(heights, is_known)
    is_smooth = distances <= cells_in(BRIDGED_M, resolution_m)
    filled = cv2.medianBlur(filled, 5 if resolution_m < BRIDGED_M else 3)
    filled[~is_smooth] = np.finfo(np.float32).max
    for distance_m, share in RISES:
        reach = cells_in(distance_m, resolution_m)
        rise_m = share * step_m + MAX_SLOPE * max(reach * resolution_m - distance_m, 0)
        is_smooth &= filled - cv2.erode(filled, square(reach)) <= rise_m
    return np.where(is_known, filled, heights), is_smooth.view(np.uint8) + (is_smooth & is_floor)


def connected_ground(
    smooth: np.ndarray,
    offsets: np.ndarray,
    is_known: np.ndarray,
    step_m: float,
    resolution_m: float,
    by_labels: bool,
) -> np.ndarray:
    """Returns a mask of the smooth surfaces that are ground, or are joined to known ground.

    `offsets` are heights over the storey's. Without labels, ground is what reaches that height.
    """
    count, parts = cv2.connectedComponents(smooth, connectivity=4)
    seeds = (smooth == SMOOTH_FLOOR) if by_labels else (smooth > 0) & ~np.isnan(offsets)
    seed_parts, off_m = parts[seeds], np.abs(offsets[seeds])
    is_ground = np.bincount(seed_parts[off_m < step_m], minlength=count) > 0
    is_ground[parts[is_known & (smooth > 0)]] = True
    if by_labels:
        cells = np.bincount(seed_parts, minlength=count)
        mean_off_m = np.bincount(seed_parts, off_m, count) / cells.clip(1)
        is_ground |= cells * resolution_m**2 > MIN_FLOOR_M2 + MORE_FLOOR_M2_PER_M * mean_off_m
    return is_ground.take(np.asarray(parts, np.int32))


def ground_heights(
    heights: np.ndarray, is_ground: np.ndarray, resolution_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the smoothed height of each cell's nearest ground, and its distance in metres."""
    known = is_ground & ~np.isnan(heights)
    # The outermost cells may already climb the foot of a thing.
    weights = known * (np.float32(0.02) + cv2.erode(is_ground.view(np.uint8), square(1)))
    size = square(cells_in(SMOOTHING_M, resolution_m)).shape
    sums, totals = (cv2.blur(each, size) for each in (weights * np.nan_to_num(heights), weights))
    smoothed, distances = nearest(sums / totals.clip(1e-6), known & (totals > MIN_SUPPORT))
    return smoothed, distances * resolution_m
