"""Voxel-grid downsampling of a cloud of any size, and cutting the result into tiles."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pvmap.errors import InputError
from pvmap.geometry.cloud import Cloud

REACH = 1 << 20  # the furthest cube from the origin, along each axis, that a key can encode
MAX_STRAYS = 0.1  # the share of points that may lie beyond REACH
SHIFTS = np.array([42, 21, 0])
TILE_CUBES, MIN_CUBES_TO_CHECK = 200_000, 1000


class CloudError(InputError):
    """A fault in a cloud's points. `errors_from` adds where the cloud came from."""


class ScaleError(CloudError):
    """A fault in a cloud that a wrong unit would explain."""


class _Sums(NamedTuple):
    keys: np.ndarray
    totals: np.ndarray  # (n, 8): the count, the place within the cube, RGB, and grey squared
    labels: np.ndarray


class Cubes:
    """A cloud downsampled to the mean position and colour of the points in each small cube.

    The cloud is read part by part, so memory depends only on the number of occupied cubes.
    `appearance` is (n, 4): each cube's mean RGB and its variance of grey.
    """

    def __init__(self, parts: Iterable[Cloud], edge_m: float) -> None:
        self.edge_m, self._origin, self.points_read = edge_m, np.zeros(3), 0
        self._keys, totals, self.labels = self._summed(parts)
        totals[:, 1:] /= totals[:, :1]
        self.counts, self._within, self.appearance = totals[:, 0], totals[:, 1:4], totals[:, 4:]
        # RGB and the variance of the grey value; NaN if the cloud has no colour.
        rgb, variance = self.appearance[:, :3], self.appearance[:, 3]
        variance[:] = np.maximum(variance - rgb.mean(axis=1) ** 2, 0)
        if np.ptp(rgb, axis=0).max() < 1:  # one constant colour means no camera
            self.appearance[:] = np.nan

    def __len__(self) -> int:
        return len(self._keys)

    @property
    def has_colour(self) -> bool:
        return bool(np.isfinite(self.appearance[0, 0]))

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Returns a mask of the points that are finite and within REACH of the origin.

        It excludes far outliers, such as a zero among georeferenced coordinates.
        """
        centre_m, reach_m = self._origin * self.edge_m, (REACH - 1) * self.edge_m
        return (np.abs(points - centre_m) < reach_m).all(axis=1)

    def rows_of(self, points: np.ndarray) -> np.ndarray:
        """Returns the row of each point's cube. The points must be this cloud's, and held."""
        return np.searchsorted(self._keys, self._keys_of(points)[0])

    def points(self, rows: np.ndarray) -> np.ndarray:
        """Returns the cubes' mean positions in float32, relative to the first cube's corner."""
        cells = self._cells(rows)
        return ((cells - cells[0] + self._within[rows]) * self.edge_m).astype(np.float32)

    def corner_m(self, row: int) -> np.ndarray:
        """Returns a cube's lowest corner, in the cloud's coordinates."""
        return (self._cells(np.array([row]))[0] - REACH + self._origin) * self.edge_m

    def check_density(self, max_gap_m: float) -> None:
        """Raises ScaleError if the median distance between neighbours exceeds `max_gap_m`.

        Otherwise the network would label a cloud in millimetres without seeing any shape in it.
        """
        if len(self) >= MIN_CUBES_TO_CHECK:
            middle = np.arange(len(self))[max(len(self) // 2 - TILE_CUBES // 20, 0) :]
            points = self.points(middle[: TILE_CUBES // 10])
            if (gap_m := np.median(KDTree(points).query(points, [2])[0])) > max_gap_m:
                raise ScaleError(
                    f"The cloud's points lie {gap_m:.1f} m apart, too far for this model. "
                    "If its unit is right, it needs a model with a larger cell radius."
                )

    def tiles(self, margin_m: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields each tile's rows, margin included, and a mask of those outside the margin."""
        rows = np.arange(len(self))
        yield from self._bisect(rows, np.ones(len(rows), bool), margin_m / self.edge_m)

    def _bisect(
        self, rows: np.ndarray, own: np.ndarray, margin: float
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Splits a tile at the median of its longest axis until the pieces are small enough."""
        if own.sum() <= TILE_CUBES:
            yield rows, own
            return
        along = max((self._cells(rows, axis) for axis in range(3)), key=lambda at: np.ptp(at[own]))
        cut = max(np.median(along[own]), along[own].min() + 0.5)
        for side, near in (
            (along < cut, along < cut + margin),
            (along >= cut, along >= cut - margin),
        ):
            yield from self._bisect(rows[near], (own & side)[near], margin)

    def _cells(self, rows: np.ndarray, axis: int | None = None) -> np.ndarray:
        """Unpacks the rows' keys into integer coordinates, along one axis or all three."""
        keys = self._keys[rows]
        shifted = keys[:, None] >> SHIFTS if axis is None else keys >> SHIFTS[axis]
        return (shifted & 2 * REACH - 1).astype(np.int32)

    def _keys_of(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the key of each point's cube, and the point's position within that cube."""
        scaled = points.astype(float) / self.edge_m - self._origin
        cells = np.floor(scaled)
        return (cells.astype(np.int64) + REACH) @ (1 << SHIFTS), scaled - cells

    def _summed(self, parts: Iterable[Cloud]) -> _Sums:
        sums: list[_Sums] = []
        strays = 0
        for part in parts:
            self.points_read += len(part.points)
            finite = np.isfinite(part.points).all(axis=1)
            if not sums and finite.any():
                middle = np.quantile(part.points[finite], 0.5, axis=0, method="nearest")
                self._origin = np.floor(middle.astype(float) / self.edge_m)
            strays += int(np.sum(finite & ~(held := self.holds(part.points))))
            if held.any():
                sums.append(_merged([self._each_point(part, held)]))
                if 4 * sum(len(each.keys) for each in sums[1:]) > len(sums[0].keys):
                    sums = [_added(sums[0], _merged(sums[1:]))]
        if strays > MAX_STRAYS * self.points_read:
            raise ScaleError(
                f"The cloud spans over {REACH * self.edge_m / 1000:.0f} km. Check its unit, "
                "and that it has no stray points."
            )
        if not sums:
            raise CloudError("The cloud has no finite point.")
        return _added(sums[0], _merged(sums[1:])) if sums[1:] else sums[0]

    def _each_point(self, part: Cloud, held: np.ndarray) -> _Sums:
        keys, within = self._keys_of(part.points[held])
        totals = np.ones((len(keys), 8), np.float32)
        totals[:, 1:4] = within
        totals[:, 4:7] = np.nan if part.colours is None else part.colours[held]
        totals[:, 7] = totals[:, 4:7].mean(axis=1) ** 2
        labels = np.zeros(len(keys), np.uint8) if part.labels is None else part.labels[held]
        return _Sums(keys, totals, labels)


def _merged(parts: list[_Sums]) -> _Sums:
    """Sums the rows that share a key. A cube takes the label of its first point."""
    keys, totals, labels = map(np.concatenate, zip(*parts, strict=True))
    keys, first, rows = np.unique(keys, return_index=True, return_inverse=True)
    summed = np.column_stack([np.bincount(rows, column).astype(np.float32) for column in totals.T])
    return _Sums(keys, summed, labels[first])


def _added(many: _Sums, few: _Sums) -> _Sums:
    """Merges two sorted sets of sums, in half the memory that sorting them together takes."""
    rows = np.searchsorted(many.keys, few.keys)
    known = many.keys[rows.clip(max=len(many.keys) - 1)] == few.keys
    many.totals[rows[known]] += few.totals[known]
    pairs = zip(many, few, strict=True)
    return _Sums(*(np.insert(old, rows[~known], new[~known], axis=0) for old, new in pairs))
