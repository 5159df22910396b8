"""The layer that keeps an occupancy grid for each storey, and redraws only what has changed."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import pairwise, product

import cv2
import numpy as np

from pvmap.geometry.up import Up
from pvmap.mapping.layers import ground, occupancy
from pvmap.mapping.layers.columns import FROM_ABOVE, Columns, Projector, X, Y
from pvmap.mapping.layers.grid import UNKNOWN, Grid
from pvmap.mapping.layers.storeys import NoGridError, check_upright, find_storeys
from pvmap.mapping.layers.window import Window
from pvmap.mapping.store.map_file import Header
from pvmap.mapping.voxels.chunk import CELL_VOXELS, SIDE, SPACE_SIDE, Key, Surface
from pvmap.mapping.voxels.free_space import FREE as FREE_SPACE
from pvmap.settings import GridSettings

MAX_CELLS = 10**8
MARGIN_M = 1.0  # around all surfaces and the path, so that the robot is always inside
BOUNDS_STEP, TILE = 32, 512  # in cells. Nav2 resets its costmap whenever the bounds change
PATH_RADIUS_M, MAX_PATH_STEP_M = 0.2, 0.6
SAME_STOREY_M = 0.05
NO_SPANS = np.empty((0, FROM_ABOVE + 1), np.float32)


class Storey:
    """The arrays of one storey, which all cover the layer's bounds."""

    def __init__(self, height_m: float, band_m: tuple[float, float], bounds: Window) -> None:
        self.height_m, self.band_m, shape = height_m, band_m, bounds.shape
        self.heights = np.full(shape, np.nan, np.float32)
        self.smooth, self.is_ground = np.zeros(shape, np.uint8), np.zeros(shape, bool)
        self.occupancy, self.keepout = np.full((2, *shape), UNKNOWN, np.int8)

    def grown(self, old: Window, new: Window) -> "Storey":
        grown = Storey(self.height_m, self.band_m, new)
        for name in ("heights", "smooth", "is_ground", "occupancy", "keepout"):
            getattr(grown, name)[old.slices_in(new)] = getattr(self, name)
        return grown


class GridLayer:
    """Projects the map to 2D for Nav2."""

    def __init__(self, header: Header, settings: GridSettings) -> None:
        self._voxel_size_m = size_m = header.voxel_size_m
        self._resolution_m = max(settings.resolution_m, size_m)
        coarse = {
            "resolution_m": self._resolution_m,
            "min_height_m": max(settings.min_height_m, size_m),
        }
        self._settings = settings.model_copy(update=coarse)
        barred = header.classes.channels_named(settings.keepout_classes)
        self._project = Projector(header, self._resolution_m, barred)
        has_floor = "floor" in map(str.casefold, header.classes.names.values())
        self._by_labels = settings.find_floor and has_floor
        self._cells_a_chunk = SIDE * size_m / self._resolution_m
        self._columns: defaultdict[tuple[int, int], dict[int, Columns]] = defaultdict(dict)
        self._layers: defaultdict[int, np.ndarray] = defaultdict(lambda: np.zeros((3, SIDE)))
        self._storeys: list[Storey] = []
        self._bounds = Window(0, 0, 0, 0)
        self._content: Window | None = None  # around all that has been seen
        self._dirty: Window | None = None
        self._steps: set[tuple[float, ...]] = (
            set()
        )  # of the path: x, y and z, then the next x and y

    def summarise(self, surface: Surface) -> Columns:
        return self._project(surface)

    def apply(self, summaries: Mapping[Key, Columns]) -> None:
        for (x, y, z), columns in summaries.items():
            if old := self._columns[x, y].get(z):
                self._layers[z] -= old.layers
            self._columns[x, y][z] = columns
            self._layers[z] += columns.layers
        if summaries:
            keys = np.array(list(summaries))[:, :2]
            self._touch(self._cells_a_chunk * np.vstack([keys, keys + 1]))

    def storeys_m(self, up: Up) -> list[float]:
        """Returns the height of each storey's floor, ascending, or raises NoGridError."""
        check_upright(up, is_told=not self._settings.find_floor)
        if self._by_labels:
            return find_storeys(self._layers, self._voxel_size_m)
        if self._settings.find_floor:
            _say_once("No class is named floor, so the grid takes the plane z = 0 for the floor.")
        return [0.0]

    def grids(self, up: Up, path: np.ndarray) -> list[Grid]:
        """Returns a grid for each storey, from the lowest. `path` has the camera's positions."""
        heights_m = self.storeys_m(up)
        self._follow_path(path)
        self._arrange(heights_m)
        if dirty := self._dirty:
            for storey in self._storeys:
                self._redraw(storey, dirty)
            self._dirty = None
        x_m, y_m = (round(cell * self._resolution_m, 6) for cell in self._bounds[:2])
        return [
            Grid(self._resolution_m, (x_m, y_m, z_m), each.occupancy.copy(), each.keepout.copy())
            for each, z_m in zip(self._storeys, heights_m, strict=True)
        ]

    def include(self, position: np.ndarray) -> bool:
        """Makes later grids reach around a position, and tells whether they must grow for that."""
        window = Window.around(np.floor(position[None, :2] / self._resolution_m))
        self._content = window.joined(self._content)
        return self._wanted_bounds() != self._bounds

    def _touch(self, cells: np.ndarray) -> None:
        window = Window.around(np.floor(cells))
        self._dirty, self._content = window.joined(self._dirty), window.joined(self._content)

    def _follow_path(self, path: np.ndarray) -> None:
        following = np.vstack([path[1:], path[-1:]])
        is_jump = np.linalg.norm(following - path, axis=1) > MAX_PATH_STEP_M
        following[is_jump] = path[is_jump]
        steps = set(map(tuple, np.hstack([path, following[:, :2]]).tolist()))
        if changed := steps ^ self._steps:
            self._touch(
                np.array(list(changed))[:, [0, 1, 3, 4]].reshape(-1, 2) / self._resolution_m
            )
        self._steps = steps

    def _wanted_bounds(self) -> Window:
        content = self._content or Window(0, 0, 1, 1)
        return content.grown(self._cells(MARGIN_M)).snapped(BOUNDS_STEP)

    def _arrange(self, heights_m: list[float]) -> None:
        """Gives each storey arrays that cover the map. If storeys have changed, all start anew."""
        bounds = self._wanted_bounds()
        if (rows := bounds.shape[0]) * (columns := bounds.shape[1]) > MAX_CELLS:
            raise NoGridError(f"The grid would be {columns}x{rows} cells. Raise grid.resolution_m.")
        old_m = [storey.height_m for storey in self._storeys]
        if len(old_m) != len(heights_m) or not np.allclose(old_m, heights_m, 0, SAME_STOREY_M):
            limits_m = [-np.inf, *(sum(pair) / 2 for pair in pairwise(heights_m)), np.inf]
            bands = zip(heights_m, pairwise(limits_m), strict=True)
            self._storeys, self._dirty = [Storey(*band, bounds) for band in bands], bounds
        elif bounds != self._bounds:
            self._storeys = [storey.grown(self._bounds, bounds) for storey in self._storeys]
        self._bounds = bounds

    def _redraw(self, storey: Storey, dirty: Window) -> None:
        bounds, settings = self._bounds, self._settings
        step_m, resolution_m = settings.min_height_m, self._resolution_m
        for tile, window in self._tiles(dirty, ground.FILTER_REACH_M):
            spans = self._spans_in(window)
            heights, is_floor = ground.level_surfaces(spans, window, storey.height_m, storey.band_m)
            smooth = ground.slope_filter(heights, is_floor, step_m, resolution_m)
            storey.heights[tile.slices_in(bounds)] = heights[tile.slices_in(window)]
            storey.smooth[tile.slices_in(bounds)] = smooth[tile.slices_in(window)]

        # Only this step reads the whole grid, since one new cell can join a far ramp to the floor.
        offsets = storey.heights - np.float32(storey.height_m)
        is_ground = ground.connected_ground(
            storey.smooth, offsets, step_m, resolution_m, self._by_labels
        )
        x, y, width, height = cv2.boundingRect((is_ground != storey.is_ground).view(np.uint8))
        x, y, storey.is_ground = x + bounds.left, y + bounds.bottom, is_ground
        dirty = dirty.joined(Window(x, y, x + width, y + height) if width else None)

        for tile, window in self._tiles(dirty, max(occupancy.REACH_M, settings.keepout_margin_m)):
            cells = window.slices_in(bounds)
            scene = occupancy.Scene(
                window, self._spans_in(window), storey.heights[cells], is_ground[cells],
                self._path_in(window, storey), self._free_space_in(window),
            )  # fmt: skip
            drawn = occupancy.draw(scene, storey.height_m, settings, self._voxel_size_m)
            for whole, part in zip((storey.occupancy, storey.keepout), drawn, strict=True):
                whole[tile.slices_in(bounds)] = part[tile.slices_in(window)]

    def _tiles(self, dirty: Window, reach_m: float) -> Iterator[tuple[Window, Window]]:
        """Yields the tiles that a change can reach, each with the window that it depends on."""
        reach = self._cells(reach_m)
        for tile in dirty.grown(reach).within(self._bounds).tiles(TILE):
            yield tile, tile.grown(reach).within(self._bounds)

    def _cells(self, metres: float) -> int:
        return ground.cells_in(metres, self._resolution_m)

    def _chunks_in(self, window: Window) -> list[tuple[Key, Columns]]:
        left, bottom, right, top = (int(cell // self._cells_a_chunk) for cell in window)
        places = product(range(left, right + 1), range(bottom, top + 1))
        return [((*at, z), c) for at in places for z, c in self._columns.get(at, {}).items()]

    def _spans_in(self, window: Window) -> np.ndarray:
        spans = np.concatenate([NO_SPANS, *(each.spans for _, each in self._chunks_in(window))])
        x, y = spans[:, X], spans[:, Y]
        return spans[
            (x >= window.left) & (x < window.right) & (y >= window.bottom) & (y < window.top)
        ]

    def _free_space_in(self, window: Window) -> Callable[[np.ndarray], np.ndarray]:
        chunks, cell_m = self._chunks_in(window), CELL_VOXELS * self._voxel_size_m
        x, y = (
            np.floor((np.arange(start, end) + 0.5) * self._resolution_m / cell_m).astype(int)
            for start, end in (window[::2], window[1::2])
        )
        keys = np.array([*(key for key, _ in chunks), (x[0] // SPACE_SIDE, y[0] // SPACE_SIDE, 0)])
        low = keys.min(axis=0)
        high = np.maximum(keys.max(axis=0), (x[-1] // SPACE_SIDE, y[-1] // SPACE_SIDE, 0))
        rows = np.zeros(high - low + 1, int)
        rows[tuple((keys[:-1] - low).T)] = np.arange(1, len(keys))
        spaces = np.array([np.zeros((SPACE_SIDE,) * 3, np.uint8), *(c.space for _, c in chunks)])

        def is_free_at(heights: np.ndarray) -> np.ndarray:
            z = np.floor(heights / cell_m).astype(int)
            level = z // SPACE_SIDE - low[2]
            found = rows[
                x // SPACE_SIDE - low[0],
                y[:, None] // SPACE_SIDE - low[1],
                level.clip(0, rows.shape[2] - 1),
            ]
            found *= (level >= 0) & (level < rows.shape[2])
            return (
                spaces[found, x % SPACE_SIDE, y[:, None] % SPACE_SIDE, z % SPACE_SIDE] == FREE_SPACE
            )

        return is_free_at

    def _path_in(self, window: Window, storey: Storey) -> np.ndarray:
        steps, image = np.array(list(self._steps)).reshape(-1, 5), np.zeros(window.shape, np.uint8)
        heights_m = [each.height_m for each in self._storeys]
        ours = storey_under(heights_m, steps[:, 2]) == self._storeys.index(storey)
        ends = steps[ours][:, [0, 1, 3, 4]].reshape(-1, 2, 2) / self._resolution_m - window[:2]
        thickness = self._cells(2 * PATH_RADIUS_M)
        cv2.polylines(image, list(np.floor(ends).astype(np.int32)), False, 1, thickness)
        return image.view(bool)


def storey_under(heights_m: list[float], z: np.ndarray | float) -> np.ndarray:
    """Returns the index of the storey that a camera at each height is on."""
    return np.searchsorted(heights_m[1:], z)


@cache
def _say_once(words: str) -> None:
    logging.getLogger(__name__).warning(words)
