"""A bounded sample of a cloud, collected while the cloud is read for another purpose."""

from collections.abc import Iterable, Iterator

import numpy as np

from pvmap.geometry.cloud import Cloud

SPREAD_POINTS, NEARBY_POINTS = 200_000, 20_000


class Sample:
    """Two fixed-size subsets of a cloud, both relative to `origin` and in random order.

    `spread` is a uniform sample of the whole cloud. `nearby` holds the points nearest to `origin`,
    because the uniform sample of a vast cloud is too sparse to show surfaces.
    """

    def __init__(self) -> None:
        self._random, self.origin = np.random.default_rng(0), np.zeros(0)
        self._spread, self._nearby = _LowestKeys(SPREAD_POINTS), _LowestKeys(NEARBY_POINTS)

    def watching(self, parts: Iterable[Cloud]) -> Iterator[Cloud]:
        """Yields the parts unchanged, adding each one's points to the sample."""
        for part in parts:
            self.add(part.points)
            yield part

    def add(self, points: np.ndarray) -> None:
        with np.errstate(invalid="ignore", over="ignore"):
            lengths = np.einsum("ij,ij->i", points, points)
        # Scanners write zeros where they measured nothing.
        if not (valid := np.isfinite(lengths) & (lengths > 0)).all():
            points = points[valid]
        if len(points):
            if not len(self.origin):
                some = points[:: max(len(points) // 1000, 1)].astype(float)
                self.origin = some[np.abs(some - np.median(some, axis=0)).sum(axis=1).argmin()]
            offsets = points - self.origin
            self._spread.add(offsets, self._random.random(len(offsets)))
            self._nearby.add(offsets, np.einsum("ij,ij->i", offsets, offsets))

    @property
    def spread(self) -> np.ndarray:
        return self._spread.shuffled()

    @property
    def nearby(self) -> np.ndarray:
        return self._nearby.shuffled()


class _LowestKeys:
    """Keeps the `size` points with the lowest keys. With random keys, it is reservoir sampling."""

    def __init__(self, size: int) -> None:
        self._size, self._limit = size, np.inf
        self._points, self._keys = np.zeros((0, 3)), np.zeros(0)

    def add(self, points: np.ndarray, keys: np.ndarray) -> None:
        low = keys < self._limit
        points, keys = np.vstack([self._points, points[low]]), np.append(self._keys, keys[low])
        if len(keys) > self._size:
            rows = np.argpartition(keys, self._size)[: self._size]
            points, keys, self._limit = points[rows], keys[rows], keys[rows].max()
        self._points, self._keys = points, keys

    def shuffled(self) -> np.ndarray:
        return self._points[np.random.default_rng(0).permutation(len(self._points))]
