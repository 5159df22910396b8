"""A storey's grid as rooms are found on it: square to the walls, with furniture taken for floor."""

from collections import Counter

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes

from pvmap.mapping.layers.grid import FREE, UNKNOWN, Grid

CELL_M, MAX_CELLS = 0.05, 2_000_000
MARGIN_M = 1.0
UNSEEN_M = 1.0  # a narrower gap in what was seen is taken for floor that furniture hides
MAX_HIDDEN_M2 = 6.0  # and so is a smaller hole
CHINK_M = 0.3  # a narrower gap in a wall is closed
MIN_WALL_M = 0.8  # what is tall but shorter than this, and stands alone, is a lamp or a pillar


class Plan:
    """Masks of a storey's cells. Rows and columns run along its main walls."""

    def __init__(self, grid: Grid) -> None:
        """The grid must have a cell that is known."""
        is_opaque = np.zeros(grid.occupancy.shape, bool) if grid.opaque is None else grid.opaque
        is_known = (grid.occupancy != UNKNOWN) | is_opaque
        cos, sin = np.cos(heading := _along_the_walls(is_opaque)), np.sin(heading)
        self._axes = np.array([[cos, sin], [-sin, cos]])
        hull = cv2.convexHull(cv2.findNonZero(is_known.view(np.uint8))).reshape(-1, 2)
        corners_m = ((hull + 0.5) * grid.resolution_m + grid.origin[:2]) @ self._axes.T
        self._first_m = corners_m.min(axis=0) - MARGIN_M
        size_m = corners_m.max(axis=0) + MARGIN_M - self._first_m
        self.cell_m = max(CELL_M, grid.resolution_m, float(np.sqrt(size_m.prod() / MAX_CELLS)))
        self.floor_z, self._size = grid.origin[2], (size_m / self.cell_m + 2).astype(int).tolist()
        self.is_free = self._resampled(grid.occupancy == FREE, grid)
        self.is_wall = self._without_islands(
            self._closed(self._resampled(is_opaque, grid), CHINK_M)
        )
        self.is_seen = self._resampled(is_known, grid)
        self.is_floor = self._with_hidden(self.is_seen) & ~self.is_wall

    def cells(self, points: np.ndarray) -> np.ndarray:
        """Returns the column and row of each point (..., 2 or 3), or those of the plan's rim."""
        places = (points[..., :2] @ self._axes.T - self._first_m) / self.cell_m
        return np.rint(places).clip(0, np.subtract(self._size, 1)).astype(int)

    def points(self, cells: np.ndarray) -> np.ndarray:
        """Returns the x and y of cells that are given by column and row."""
        return (cells * self.cell_m + self._first_m) @ self._axes

    def square(self, side_m: float) -> np.ndarray:
        """Returns a structuring element with an odd number of cells a side."""
        return np.ones((2 * round(side_m / self.cell_m / 2) + 1,) * 2, np.uint8)

    def _resampled(self, mask: np.ndarray, grid: Grid) -> np.ndarray:
        """Returns a mask of the grid in the plan's cells, in which thin lines stay unbroken."""
        first = (self.points(np.zeros(2)) - grid.origin[:2]) / grid.resolution_m - 0.5
        scale = self.cell_m / grid.resolution_m
        pooled = cv2.dilate(mask * np.uint8(255), np.ones((round(scale),) * 2, np.uint8))
        to_grid = np.column_stack([scale * self._axes.T, first])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(pooled, to_grid, self._size, flags=flags) > 100

    def _closed(self, mask: np.ndarray, side_m: float) -> np.ndarray:
        return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, self.square(side_m)) > 0

    def _without_islands(self, mask: np.ndarray) -> np.ndarray:
        _, parts, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
        lengths = stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1)
        return mask & (lengths * self.cell_m >= MIN_WALL_M)[parts]

    def _with_hidden(self, is_seen: np.ndarray) -> np.ndarray:
        closed = self._closed(is_seen, UNSEEN_M)
        is_hole = binary_fill_holes(closed) & ~closed
        _, holes, stats, _ = cv2.connectedComponentsWithStats(is_hole.view(np.uint8))
        is_small = stats[:, cv2.CC_STAT_AREA] * self.cell_m**2 < MAX_HIDDEN_M2
        return closed | (is_hole & is_small[holes])


def distances(mask: np.ndarray) -> np.ndarray:
    """Returns how many cells inside a mask each cell lies. The array's rim ends the mask."""
    padded = np.pad(mask, 1).view(np.uint8)
    return cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]


def grown(labels: np.ndarray, into: np.ndarray, steps: int = 1) -> np.ndarray:
    """Spreads labels into the cells of a mask that have none, across edges but not corners."""
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    for _ in range(steps):
        around = cv2.dilate(labels.astype(np.float32), cross)
        labels = np.where(into & (labels == 0), around.astype(np.int32), labels)
    return labels


def contacts(labels: np.ndarray) -> Counter[tuple[int, int]]:
    """Counts the cell edges that each two labels share, with the lower label first. 0 is none."""
    found: Counter[tuple[int, int]] = Counter()
    for first, second in (labels[:-1], labels[1:]), (labels[:, :-1], labels[:, 1:]):
        meet = (first != second) & (first > 0) & (second > 0)
        low, high = np.sort([first[meet], second[meet]], axis=0).tolist()
        found.update(zip(low, high, strict=True))
    return found


def openings(labels: np.ndarray, label: int) -> Counter[int]:
    """Counts the cell edges that one label shares with each other."""
    return Counter({sum(pair) - label: n for pair, n in contacts(labels).items() if label in pair})


def _along_the_walls(is_wall: np.ndarray) -> float:
    """Returns the heading that most edges of walls run along or across, in radians."""
    x, y, width, height = cv2.boundingRect(is_wall.view(np.uint8))
    walls = np.pad(is_wall[y : y + height, x : x + width], 8).astype(np.float32)
    down, across = np.gradient(cv2.GaussianBlur(walls, (0, 0), 2))
    slopes = (across + 1j * down)[(across != 0) | (down != 0)]
    return float(np.angle(np.sum(np.abs(slopes) ** 2 * np.exp(4j * np.angle(slopes)))) / 4)
