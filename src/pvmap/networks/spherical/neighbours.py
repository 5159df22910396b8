"""Which points lie in which cell of a kernel."""

from typing import NamedTuple

import numpy as np

from pvmap.common.compiling import jit

COINCIDENT = 1e-4  # of r squared: a point at a cell's very centre has a large, finite weight


class Members(NamedTuple):
    """A row for each point in each cell, in the order of centres and then of their cells."""

    points: np.ndarray
    cells: np.ndarray  # counted through all centres: centre * K + k
    weights: np.ndarray  # equation 3's inverse squared distance, in units of r


def members(points: np.ndarray, centres: np.ndarray, offsets: np.ndarray, radius: float) -> Members:
    """All of them: neither a fixed number nor the nearest."""
    reach = np.abs(offsets).max(axis=0) + 1
    scaled, at = (np.ascontiguousarray(each / radius, np.float32) for each in (points, centres))
    origin = np.minimum(scaled.min(axis=0), at.min(axis=0)) - reach
    ours, theirs = (((each - origin) / reach).astype(np.int64) for each in (scaled, at))
    strides = np.cumprod([1, *np.maximum(ours.max(axis=0), theirs.max(axis=0))[:2] + 2])
    order = np.argsort(keys := ours @ strides)
    rows = strides[1:] @ (np.indices((3, 3)).reshape(2, -1) - 1)
    found = _members(
        scaled[order], keys[order], at, theirs @ strides, rows, offsets.astype(np.float32)
    )
    return Members(order[found[0]], *found[1:])


def ball_query(points: np.ndarray, radius: float, at_most: int) -> Members:
    """Each point's nearest within the radius, itself included."""
    found = members(points, points, np.zeros((1, 3)), radius)
    if np.bincount(found.cells).max() <= at_most:
        return found
    order = np.lexsort([-found.weights, found.cells])
    kept = order[np.arange(len(order)) - np.searchsorted(found.cells, found.cells) < at_most]
    return Members(*(column[kept] for column in found))


@jit(fastmath=True)
def _members(
    points: np.ndarray,
    keys: np.ndarray,
    centres: np.ndarray,
    centre_keys: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points are sorted into boxes as large as the kernel, so nine runs of them can be near."""
    size, count, kernel = 16 * len(centres), 0, len(offsets)
    found, cells, weights = (
        np.empty(size, np.int64),
        np.empty(size, np.int64),
        np.empty(size, np.float32),
    )
    near, relative = np.empty(len(points), np.int64), np.empty((3, len(points)), np.float32)
    reach = (np.sqrt((offsets**2).sum(axis=1).max()) + 1) ** 2
    boxes = np.unique(centre_keys)
    box_of = np.searchsorted(boxes, centre_keys)
    starts = np.searchsorted(keys, boxes.reshape(-1, 1) + rows - 1)
    ends = np.searchsorted(keys, boxes.reshape(-1, 1) + rows + 2)
    for centre in range(len(centres)):
        nearby, box = 0, box_of[centre]
        for run in range(len(rows)):
            for i in range(starts[box, run], ends[box, run]):
                x = points[i, 0] - centres[centre, 0]
                y = points[i, 1] - centres[centre, 1]
                z = points[i, 2] - centres[centre, 2]
                near[nearby], relative[0, nearby], relative[1, nearby], relative[2, nearby] = (
                    i,
                    x,
                    y,
                    z,
                )
                nearby += x * x + y * y + z * z <= reach
        if count + nearby * kernel >= len(found):
            size = 2 * (count + nearby * kernel)
            found, cells, weights = _grown(found, size), _grown(cells, size), _grown(weights, size)
        for k in range(kernel):
            x, y, z = offsets[k, 0], offsets[k, 1], offsets[k, 2]
            for j in range(nearby):
                square = (
                    (relative[0, j] - x) ** 2
                    + (relative[1, j] - y) ** 2
                    + (relative[2, j] - z) ** 2
                )
                found[count], cells[count], weights[count] = near[j], centre * kernel + k, square
                count += square <= 1
    return (
        found[:count],
        cells[:count],
        np.float32(1) / np.maximum(weights[:count], np.float32(COINCIDENT)),
    )


@jit()
def _grown(values: np.ndarray, size: int) -> np.ndarray:
    grown = np.empty(size, values.dtype)
    grown[: len(values)] = values
    return grown
