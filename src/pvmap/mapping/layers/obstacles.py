"""Marks new obstacles on a grid straight from depth, until keyframes have brought them."""

from dataclasses import replace

import numpy as np

from pvmap.mapping.layers.grid import FREE, OCCUPIED, Grid
from pvmap.settings import GridSettings

LIFE_S = 1.0
MIN_POINTS = 3  # in a cell; fewer may be flying pixels
HEIGHT_ERROR = 0.02  # of the range, from a camera's pitch
KNOWN_WITHIN_M = 0.1  # so near an occupied cell, a point may be of the same thing


class NewObstacles:
    """The cells that a grid has as free, and in which the camera has lately seen something."""

    def __init__(self) -> None:
        self._seen_s: dict[tuple[int, int], float] = {}  # by a cell's x and y in the map

    def add(
        self,
        points: np.ndarray,
        heights_m: np.ndarray,
        ranges_m: np.ndarray,
        grid: Grid,
        settings: GridSettings,
        now_s: float,
    ) -> bool:
        """Takes points in the map, with their heights above ground. Tells if a cell is new."""
        margins_m = HEIGHT_ERROR * ranges_m
        is_in_way = heights_m > settings.min_height_m + margins_m
        is_in_way &= heights_m < settings.max_height_m - margins_m
        cells = np.floor(points[is_in_way, :2] / grid.resolution_m).astype(int)
        cells = cells[_states(grid, cells) == FREE]
        reach = np.arange(-(steps := round(KNOWN_WITHIN_M / grid.resolution_m)), steps + 1)
        cells, counts = np.unique(cells, axis=0, return_counts=True)
        cells = cells[counts >= MIN_POINTS]
        around = cells[:, None] + np.dstack(np.meshgrid(reach, reach)).reshape(-1, 2)
        cells = cells[(_states(grid, around) != OCCUPIED).all(axis=1)]
        count = len(self._seen_s)
        self._seen_s |= dict.fromkeys(map(tuple, cells.tolist()), now_s)
        return len(self._seen_s) > count

    def expire(self, now_s: float) -> bool:
        """Forgets what has not been seen lately, and tells if there was any."""
        count = len(self._seen_s)
        self._seen_s = {cell: at_s for cell, at_s in self._seen_s.items() if now_s - at_s < LIFE_S}
        return len(self._seen_s) < count

    def drawn_on(self, grid: Grid) -> Grid:
        cells = np.array(list(self._seen_s), int).reshape(-1, 2)
        if not len(cells := cells[_states(grid, cells) == FREE]):
            return grid
        occupancy = grid.occupancy.copy()
        occupancy[_indices(grid, cells)] = OCCUPIED
        return replace(grid, occupancy=occupancy)


def _states(grid: Grid, cells: np.ndarray) -> np.ndarray:
    return grid.occupancy[_indices(grid, cells)]


def _indices(grid: Grid, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the cells' rows and columns. Outside, they are the border's, which is unknown."""
    first = np.rint(np.divide(grid.origin[:2], grid.resolution_m)).astype(int)
    inside = (cells - first).clip(0, np.subtract(grid.occupancy.shape[::-1], 1))
    return inside[..., 1], inside[..., 0]
