"""The neighbour search that assigns points to the cells of a kernel."""

from typing import NamedTuple

import numpy as np

from pvmap.common.compiling import jit

COINCIDENT = 1e-4  # the least squared distance over r squared, which keeps every weight finite


class Members(NamedTuple):
    """The (point, cell) pairs in which the point lies in the cell, sorted by cell."""

    points: np.ndarray
    cells: np.ndarray  # counted through all centres: centre * K + k
    weights: np.ndarray  # equation 3's inverse squared distance, in units of r


def members(points: np.ndarray, centres: np.ndarray, offsets: np.ndarray, radius: float) -> Members:
    """Finds every point within `radius` of each cell of the kernel at each centre.

    `offsets` are the kernel's cells, in units of the radius. The number of points is not limited.
    """
    reach = np.abs(offsets).max(axis=0) + 1
    scaled, at = (np.ascontiguousarray(each / radius, np.float32) for each in (points, centres))
    origin = np.minimum(scaled.min(axis=0), at.min(axis=0)) - reach
    point_boxes, centre_boxes = (
        ((each - origin) / reach).astype(np.int64) for each in (scaled, at)
    )
    last_box = np.maximum(point_boxes.max(axis=0), centre_boxes.max(axis=0))
    strides = np.cumprod([1, *last_box[:2] + 2])
    order = np.argsort(keys := point_boxes @ strides)
    rows = strides[1:] @ (np.indices((3, 3)).reshape(2, -1) - 1)
    found = _members(
        scaled[order], keys[order], at, centre_boxes @ strides, rows, offsets.astype(np.float32)
    )
    return Members(order[found[0]], *found[1:])


def ball_query(points: np.ndarray, radius: float, at_most: int) -> Members:
    """Finds each point's `at_most` nearest neighbours within the radius, itself included."""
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
    """Searches points that are sorted into boxes as large as the kernel.

    The 27 boxes around a centre are nine contiguous runs of points, whose key offsets are `rows`.
    """
    size, count, kernel = 16 * len(centres), 0, len(offsets)
    found, cells = np.empty(size, np.int64), np.empty(size, np.int64)
    weights = np.empty(size, np.float32)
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
                # Always written, and kept only if near: this avoids a branch.
                near[nearby] = i
                relative[0, nearby], relative[1, nearby], relative[2, nearby] = x, y, z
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
    inverses = np.float32(1) / np.maximum(weights[:count], np.float32(COINCIDENT))
    return found[:count], cells[:count], inverses


@jit()
def _grown(values: np.ndarray, size: int) -> np.ndarray:
    grown = np.empty(size, values.dtype)
    grown[: len(values)] = values
    return grown
