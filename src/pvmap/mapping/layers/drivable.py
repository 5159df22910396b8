"""Where a round robot can drive on a grid, what it sees from there, and its shortest paths."""

from collections.abc import Sequence
from typing import Self

import cv2
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from pvmap.common.compiling import jit
from pvmap.mapping.layers.grid import FREE, OCCUPIED, Grid
from pvmap.mapping.layers.grid_layer import storey_under

HELD_OUT_M = 0.5  # a hand-held camera is often so far from the ground that its bearer stands on
MAX_START_M = 1.5  # and at times so far


class DrivableArea:
    """The free cells that are clear by a robot's radius, and that it can drive between.

    A hand-held camera passes over furniture, and so visits pockets that no robot can enter. Only
    the largest connected area that the camera has visited counts.
    """

    def __init__(self, grid: Grid, radius_m: float, path: np.ndarray) -> None:
        """`path` has the camera's positions on this grid's storey."""
        self.grid, self.is_free = grid, grid.occupancy == FREE
        self.is_opaque = np.zeros_like(self.is_free) if grid.opaque is None else grid.opaque
        is_barred = (grid.occupancy == OCCUPIED) | (grid.keepout == OCCUPIED)
        is_clear = self.is_free & (self.metres_to(is_barred) > radius_m + 1e-4)
        # No area hangs together by a corner, which not every planner would pass.
        _, areas = cv2.connectedComponents(is_clear.view(np.uint8), connectivity=4)
        sizes = np.bincount(areas[is_clear], minlength=2)
        reach = round((radius_m + HELD_OUT_M) / grid.resolution_m)
        found = (_nearest_in_view(is_clear, self.is_opaque, at, reach) for at in self.cells(path))
        visited = {areas[y, x] for x, y in found if x >= 0} or range(1, len(sizes))
        self.mask = areas == max(sorted(visited), key=lambda area: sizes[area])
        self.radius_m = radius_m

    @classmethod
    def of_storey(
        cls, storey: int, grids: Sequence[Grid], path: np.ndarray, radius_m: float
    ) -> Self:
        """`path` has the camera's positions on all storeys."""
        is_here = storey_under([grid.origin[2] for grid in grids], path[:, 2]) == storey
        return cls(grids[storey], radius_m, path[is_here])

    def cells(self, points: np.ndarray) -> np.ndarray:
        """Returns the column and row of each point (..., 2 or 3), which may be off the grid."""
        places = (points[..., :2] - self.grid.origin[:2]) / self.grid.resolution_m
        return np.floor(places).astype(np.int64)

    def centres(self, cells: np.ndarray) -> np.ndarray:
        """Returns the x and y of cells that are given by column and row."""
        return (cells + 0.5) * self.grid.resolution_m + self.grid.origin[:2]

    def metres_to(self, mask: np.ndarray) -> np.ndarray:
        """Returns each cell's distance to the nearest one of a mask."""
        cells = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        return cells * np.float32(self.grid.resolution_m)

    def path_lengths_m(self, start: np.ndarray, ends: np.ndarray) -> np.ndarray | None:
        """Returns the shortest path's length to each end, or infinity for one off the area.

        A start off the area joins it by a straight line. Returns None if it is too far for that.
        """
        if (first := self._entry(start)) is None:
            return None
        nodes, lengths, _ = self._search(first)
        joining_m = np.linalg.norm(self.centres(first) - start[:2])
        at = tuple(self.cells(ends).clip(0, np.array(self.mask.shape[::-1]) - 1).T[::-1])
        lengths_m = lengths[nodes[at]] * self.grid.resolution_m + joining_m
        return np.where(self.mask[at], lengths_m, np.inf)

    def route(self, start: np.ndarray, end: np.ndarray) -> np.ndarray | None:
        """Returns the corners (n, 2) of the path that `path_lengths_m` measures, pulled straight.

        From a start off the area, it begins where the path joins it, because the line to there may
        cross furniture. Returns None if there is no such path.
        """
        first, cells = self._entry(start), np.argwhere(self.mask)[:, ::-1]  # in the nodes' order
        path = np.flatnonzero((cells == self.cells(end)).all(axis=1)).tolist()
        if first is None or not path:
            return None
        *_, predecessors = self._search(first)
        while (node := predecessors[path[-1]]) >= 0:
            path.append(node)
        corners = self.centres(_straightened(cells[path[::-1]], ~self.mask))
        beginning = start[:2] if np.array_equal(first, self.cells(start)) else corners[0]
        return np.vstack([beginning, corners[1:-1], end[:2]])

    def _entry(self, start: np.ndarray) -> np.ndarray | None:
        """Returns the cell at which a path from this point joins the area, if it is near enough."""
        reach = round((self.radius_m + MAX_START_M) / self.grid.resolution_m)
        x, y = _nearest_in_view(self.mask, self.is_opaque, self.cells(start), reach)
        return np.array([x, y]) if x >= 0 else None

    def _search(self, first: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns each cell's node, and each node's distance from `first` and its predecessor."""
        nodes = np.cumsum(self.mask, dtype=np.int32).reshape(self.mask.shape) - 1
        graph, source = _graph(self.mask, nodes), nodes[first[1], first[0]]
        lengths, predecessors = dijkstra(graph, False, source, return_predecessors=True)
        return nodes, lengths, predecessors


def _straightened(cells: np.ndarray, is_barred: np.ndarray) -> np.ndarray:
    """Keeps of a path's cells the first, and from each kept one the last that is in plain reach."""
    kept = [0]
    while (here := kept[-1]) < len(cells) - 1:
        later = range(len(cells) - 1, here + 1, -1)
        clear = (i for i in later if not count_along(is_barred, *cells[here], *cells[i]))
        kept.append(next(clear, here + 1))
    return cells[kept]


def _graph(mask: np.ndarray, nodes: np.ndarray) -> csr_array:
    """Joins each cell to its eight neighbours, without cutting corners."""
    is_block = mask[:-1, :-1] & mask[:-1, 1:] & mask[1:, :-1] & mask[1:, 1:]
    steps = (
        (nodes[:, :-1], nodes[:, 1:], mask[:, :-1] & mask[:, 1:], 1.0),
        (nodes[:-1], nodes[1:], mask[:-1] & mask[1:], 1.0),
        (nodes[:-1, :-1], nodes[1:, 1:], is_block, 2**0.5),
        (nodes[:-1, 1:], nodes[1:, :-1], is_block, 2**0.5),
    )
    edges = [(a[used], b[used], np.full(used.sum(), length)) for a, b, used, length in steps]
    firsts, seconds, lengths = map(np.concatenate, zip(*edges, strict=True))
    return csr_array((lengths, (firsts, seconds)), shape=(nodes[-1, -1] + 1,) * 2)


@jit()
def count_along(mask: np.ndarray, x: int, y: int, end_x: int, end_y: int) -> int:
    """Counts a mask's cells on a line. It takes no diagonal steps, which slip through walls."""
    across, along = abs(end_x - x), abs(end_y - y)
    step_x, step_y, error, count = np.sign(end_x - x), np.sign(end_y - y), across - along, 0
    for _ in range(across + along + 1):
        count += 0 <= y < mask.shape[0] and 0 <= x < mask.shape[1] and mask[y, x]
        if error > 0:
            x, error = x + step_x, error - 2 * along
        else:
            y, error = y + step_y, error + 2 * across
    return count


@jit()
def _nearest_in_view(
    mask: np.ndarray, is_opaque: np.ndarray, cell: np.ndarray, reach: int
) -> tuple[int, int]:
    """Returns the column and row of a mask's nearest cell within reach and in view, or -1, -1."""
    x, y = cell[0], cell[1]
    nearest, least = (-1, -1), reach**2 + 1
    for row in range(max(y - reach, 0), min(y + reach + 1, mask.shape[0])):
        for column in range(max(x - reach, 0), min(x + reach + 1, mask.shape[1])):
            squared = (column - x) ** 2 + (row - y) ** 2
            is_nearer = mask[row, column] and squared < least
            if is_nearer and not (squared and count_along(is_opaque, x, y, column, row)):
                nearest, least = (column, row), squared
    return nearest
