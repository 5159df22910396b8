"""Keeps the columns of all chunks, and reads those under a window of the grid."""

from collections import defaultdict
from collections.abc import Callable
from itertools import product

import numpy as np

from pvmap.mapping.layers.columns import SPAN_FIELDS, Columns, X, Y
from pvmap.mapping.layers.window import Window
from pvmap.mapping.voxels.chunk import CELL_VOXELS, SIDE, SPACE_SIDE, Key
from pvmap.mapping.voxels.free_space import ERASED, FREE

NO_SPANS = np.empty((0, SPAN_FIELDS), np.float32)
NO_SPACE = np.zeros((SPACE_SIDE,) * 3, np.uint8)


class ColumnStore:
    """The chunks' columns by place. `layers` has the sum of their layers for each z of the keys."""

    def __init__(self, voxel_size_m: float, resolution_m: float) -> None:
        self._resolution_m, self._space_m = resolution_m, CELL_VOXELS * voxel_size_m
        self.cells_a_chunk = SIDE * voxel_size_m / resolution_m
        self.layers: defaultdict[int, np.ndarray] = defaultdict(lambda: np.zeros((3, SIDE)))
        self._stacks: defaultdict[tuple[int, int], dict[int, Columns]] = defaultdict(dict)

    def put(self, key: Key, columns: Columns) -> None:
        x, y, z = key
        if old := self._stacks[x, y].get(z):
            self.layers[z] -= old.layers
        self._stacks[x, y][z] = columns
        self.layers[z] += columns.layers

    def spans_in(self, window: Window) -> np.ndarray:
        spans = np.concatenate([NO_SPANS, *(each.spans for _, each in self._chunks_in(window))])
        x, y = spans[:, X], spans[:, Y]
        is_inside = (x >= window.left) & (x < window.right) & (y >= window.bottom)
        return spans.compress(is_inside & (y < window.top), axis=0)

    def free_space_in(self, window: Window) -> Callable[[np.ndarray], np.ndarray]:
        """Returns a function that tells if rays have crossed each cell, at a height for each."""
        return self._space_in(window, FREE)

    def erased_space_in(self, window: Window) -> Callable[[np.ndarray], np.ndarray] | None:
        """Returns such a function for erased space, or None if the window has none."""
        is_erased = any(each.is_erased for _, each in self._chunks_in(window))
        return self._space_in(window, ERASED) if is_erased else None

    def _space_in(self, window: Window, state: np.uint8) -> Callable[[np.ndarray], np.ndarray]:
        x, y = (
            np.floor((np.arange(*ends) + 0.5) * self._resolution_m / self._space_m).astype(int)
            for ends in (window[::2], window[1::2])
        )
        chunks = self._chunks_in(window)
        corners = [(x[end] // SPACE_SIDE, y[end] // SPACE_SIDE, 0) for end in (0, -1)]
        keys = np.array([*corners, *(key for key, _ in chunks)])
        low, high = keys.min(axis=0) - 1, keys.max(axis=0) + 1  # with empty chunks all around
        rows = np.zeros(high - low + 1, int)
        rows[tuple((keys[2:] - low).T)] = np.arange(len(chunks)) + 1
        is_so = np.array([NO_SPACE, *(each.space for _, each in chunks)]) == state
        (chunk_x, x), (chunk_y, y) = divmod(x, SPACE_SIDE), divmod(y[:, None], SPACE_SIDE)

        def is_so_at(heights: np.ndarray) -> np.ndarray:
            chunk_z, z = divmod(np.floor(heights / self._space_m).astype(np.int32), SPACE_SIDE)
            found = rows[chunk_x - low[0], chunk_y - low[1], chunk_z.clip(low[2], high[2]) - low[2]]
            return is_so[found, x, y, z]

        return is_so_at

    def _chunks_in(self, window: Window) -> list[tuple[Key, Columns]]:
        left, bottom, right, top = (int(cell // self.cells_a_chunk) for cell in window)
        places = product(range(left, right + 1), range(bottom, top + 1))
        return [((*at, z), each) for at in places for z, each in self._stacks.get(at, {}).items()]
