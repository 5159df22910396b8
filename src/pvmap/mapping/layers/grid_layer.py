"""The layer that keeps an occupancy grid for each storey, and redraws only what has changed."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import pairwise, product

import numpy as np

from pvmap.geometry.up import Up
from pvmap.mapping.layers import ground, occupancy
from pvmap.mapping.layers.column_store import ColumnStore
from pvmap.mapping.layers.columns import Columns, Projector
from pvmap.mapping.layers.grid import UNKNOWN, Grid
from pvmap.mapping.layers.storeys import NoGridError, check_upright, find_storeys
from pvmap.mapping.layers.trail import Trail
from pvmap.mapping.layers.window import Window, cells_in
from pvmap.mapping.store.map_file import Header
from pvmap.mapping.voxels.chunk import Key, Surface
from pvmap.settings import GridSettings

MAX_CELLS = 10**8
MARGIN_M = 1.0  # around all surfaces and the path, so that the robot is always inside
BOUNDS_STEP, TILE = 32, 512  # in cells. Nav2 resets its costmap whenever the bounds change
SAME_STOREY_M = 0.05
Arrays = tuple[np.ndarray, ...]


class Storey:
    """The arrays of one storey, which all cover the layer's bounds."""

    def __init__(self, height_m: float, band_m: tuple[float, float], bounds: Window) -> None:
        self.height_m, self.band_m, shape = height_m, band_m, bounds.shape
        self.heights = np.full(shape, np.nan, np.float32)
        self.smooth, self.is_ground = np.zeros(shape, np.uint8), np.zeros(shape, bool)
        self.occupancy, self.keepout = np.full((2, *shape), UNKNOWN, np.int8)
        self.opaque = np.zeros(shape, bool)

    @property
    def drawn(self) -> Arrays:
        return self.occupancy, self.keepout, self.opaque

    def grown(self, old: Window, new: Window) -> "Storey":
        grown = Storey(self.height_m, self.band_m, new)
        for name in ("heights", "smooth", "is_ground", "occupancy", "keepout", "opaque"):
            getattr(grown, name)[old.slices_in(new)] = getattr(self, name)
        return grown


class GridLayer:
    """Projects the map to 2D for Nav2."""

    def __init__(self, header: Header, settings: GridSettings) -> None:
        self._voxel_size_m = size_m = header.voxel_size_m
        self._resolution_m = max(settings.resolution_m, size_m)
        self._classes, self._project = header.classes, Projector(header, self._resolution_m)
        self.configure(settings)
        self.bar_classes(settings.keepout_names)
        has_floor = "floor" in map(str.casefold, header.classes.names.values())
        self._by_labels = settings.find_floor and has_floor
        self._store = ColumnStore(size_m, self._resolution_m)
        self._trail = Trail(self._resolution_m)
        self._bounds = Window(0, 0, 0, 0)
        self._content: Window | None = None  # around all that has been seen
        self._dirty: list[Window] = []
        self._backlog: set[Window] = set()  # tiles of changes that are too large to draw at once

    def configure(self, settings: GridSettings) -> None:
        """Takes new heights and a new margin. The next grids are drawn anew, in one step."""
        coarse = {
            "resolution_m": self._resolution_m,
            "min_height_m": max(settings.min_height_m, self._voxel_size_m),
        }
        self._settings = settings.model_copy(update=coarse)
        self._storeys: list[Storey] = []

    def bar_classes(self, names: Iterable[str]) -> bool:
        """Puts the classes among these names in the keep-out mask, in place of earlier ones.

        Returns whether that is a change. All chunks must then be summarised again.
        """
        before, channels = self._project.is_barred, set(map(self._classes.find_channel, names))
        self._project.is_barred = np.array([each in channels for each in range(len(before))])
        return not np.array_equal(before, self._project.is_barred)

    def bar(self, ids: frozenset[int]) -> frozenset[int]:
        """Adds these objects to the keep-out mask, in place of earlier ones.

        Returns the ids for which that is a change. Their chunks must be summarised again.
        """
        before, self._project.barred_objects = self._project.barred_objects, ids
        return before ^ ids

    def summarise(self, surface: Surface) -> Columns:
        return self._project(surface)

    def apply(self, summaries: Mapping[Key, Columns]) -> None:
        for key, columns in summaries.items():
            self._store.put(key, columns)
        if summaries:
            keys = np.array(list(summaries))[:, :2]
            self._touch(self._store.cells_a_chunk * np.vstack([keys, keys + 1]))

    def storeys_m(self, up: Up) -> list[float]:
        """Returns the height of each storey's floor, ascending, or raises NoGridError."""
        check_upright(up, is_told=not self._settings.find_floor)
        if self._by_labels:
            return find_storeys(self._store.layers, self._voxel_size_m)
        if self._settings.find_floor:
            _say_once("No class is named floor, so the grid takes the plane z = 0 for the floor.")
        return [0.0]

    @property
    def is_drawn(self) -> bool:
        """Whether grids have been drawn with the present settings."""
        return bool(self._storeys)

    @property
    def is_current(self) -> bool:
        """Whether the last grids showed all changes."""
        return not (self._dirty or self._backlog)

    def grids(self, up: Up, path: np.ndarray, in_steps: bool = False) -> list[Grid]:
        """Returns a grid for each storey, from the lowest. `path` has the camera's positions.

        With `in_steps`, each call draws small changes, but only one tile of a large one.
        """
        heights_m = self.storeys_m(up)
        if len(changed := self._trail.follow(path)):
            self._touch(changed)
        self._arrange(heights_m)
        while self._backlog:
            self._dirty.append(self._backlog.pop())
            if in_steps:
                break
        for storey, dirty in product(self._storeys, self._dirty):
            self._redraw(storey, dirty)
        self._dirty = []
        x_m, y_m = (round(cell * self._resolution_m, 6) for cell in self._bounds[:2])
        return [
            Grid(self._resolution_m, (x_m, y_m, z_m), *map(np.copy, each.drawn))
            for each, z_m in zip(self._storeys, heights_m, strict=True)
        ]

    def heights_over_ground(self, storey: int, points: np.ndarray) -> np.ndarray:
        """Returns how high points are over a storey's ground, or its floor where none is known."""
        level, bounds = self._storeys[storey], self._bounds
        cells = np.floor(points[:, :2] / self._resolution_m).astype(int) - bounds[:2]
        x, y = cells.clip(0, np.subtract(bounds.shape[::-1], 1)).T
        ground_m = np.where(level.is_ground[y, x], level.heights[y, x], np.nan)
        return points[:, 2] - np.nan_to_num(ground_m, nan=level.height_m)

    def include(self, position: np.ndarray) -> bool:
        """Makes later grids reach around a position, and tells whether they must grow for that."""
        window = Window.around(np.floor(position[None, :2] / self._resolution_m))
        self._content = window.joined(self._content)
        return self._wanted_bounds() != self._bounds

    def _touch(self, cells: np.ndarray) -> None:
        window = Window.around(np.floor(cells))
        self._content, step = window.joined(self._content), TILE // 2
        if max(window.shape) > TILE:
            self._backlog.update(tile.within(window) for tile in window.snapped(step).tiles(step))
        elif self._dirty and max((both := window.joined(self._dirty[-1])).shape) <= TILE:
            self._dirty[-1] = both
        else:
            self._dirty.append(window)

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
            self._storeys, self._dirty = [Storey(*band, bounds) for band in bands], [bounds]
            self._backlog.clear()
        elif bounds != self._bounds:
            self._storeys = [storey.grown(self._bounds, bounds) for storey in self._storeys]
        self._bounds = bounds

    def _redraw(self, storey: Storey, dirty: Window) -> None:
        bounds, settings, store = self._bounds, self._settings, self._store
        for tile, window in self._tiles(dirty, ground.FILTER_REACH_M):
            spans = store.spans_in(window)
            levels = ground.level_surfaces(spans, window, storey.height_m, storey.band_m)
            filtered = ground.slope_filter(*levels, settings.min_height_m, self._resolution_m)
            self._paste((storey.heights, storey.smooth), filtered, tile, window)

        dirty = dirty.joined(self._find_ground(storey, dirty))
        floors_m = [-np.inf, *(each.height_m for each in self._storeys[1:]), np.inf]
        headroom_m = list(pairwise(floors_m))[self._storeys.index(storey)]
        for tile, window in self._tiles(dirty, max(occupancy.REACH_M, settings.keepout_margin_m)):
            cells = window.slices_in(bounds)
            scene = occupancy.Scene(
                window, store.spans_in(window), storey.heights[cells], storey.is_ground[cells],
                self._trail.within(window, headroom_m), store.free_space_in(window),
                store.erased_space_in(window),
            )  # fmt: skip
            drawn = occupancy.draw(scene, storey.height_m, settings, self._voxel_size_m)
            self._paste(storey.drawn, drawn, tile, window)

    def _find_ground(self, storey: Storey, dirty: Window) -> Window | None:
        """Updates which surfaces around a change are ground, and returns where that has changed."""
        window = dirty.grown(self._cells(ground.JOINED_M)).within(self._bounds)
        cells, is_rim = window.slices_in(self._bounds), np.ones(window.shape, bool)
        is_rim[1:-1, 1:-1] = False
        was_ground, offsets = storey.is_ground[cells], storey.heights[cells] - storey.height_m
        is_ground = ground.connected_ground(
            storey.smooth[cells], offsets, was_ground & is_rim,
            self._settings.min_height_m, self._resolution_m, self._by_labels,
        )  # fmt: skip
        differs = is_ground != was_ground
        if differs[is_rim].any() and window != self._bounds:  # as when a ramp joins a far platform
            return self._find_ground(storey, self._bounds)
        storey.is_ground[cells] = is_ground
        return window.around_mask(differs)

    def _paste(self, wholes: Arrays, parts: Arrays, tile: Window, window: Window) -> None:
        """Copies a tile from arrays that cover a window into those that cover the bounds."""
        for whole, part in zip(wholes, parts, strict=True):
            whole[tile.slices_in(self._bounds)] = part[tile.slices_in(window)]

    def _tiles(self, dirty: Window, reach_m: float) -> Iterator[tuple[Window, Window]]:
        """Yields the tiles that a change can reach, each with the window that it depends on."""
        reach = self._cells(reach_m)
        for tile in dirty.grown(reach).within(self._bounds).tiles(TILE):
            yield tile, tile.grown(reach).within(self._bounds)

    def _cells(self, metres: float) -> int:
        return cells_in(metres, self._resolution_m)


def storey_under(heights_m: list[float], z: np.ndarray | float) -> np.ndarray:
    """Returns the index of the storey that a camera at each height is on."""
    return np.searchsorted(heights_m[1:], z)


@cache
def _say_once(words: str) -> None:
    logging.getLogger(__name__).warning(words)
