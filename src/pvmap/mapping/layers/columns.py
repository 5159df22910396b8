"""A chunk as the grid sees it: in each cell's column, the spans of height that surfaces fill."""

from typing import NamedTuple

import numpy as np

from pvmap.common.compiling import jit
from pvmap.mapping.store.map_file import Header
from pvmap.mapping.voxels.chunk import (
    CELL_VOXELS,
    CERTAIN,
    FINE_BITS,
    SIDE,
    SPACE_SIDE,
    UNIT,
    Surface,
)
from pvmap.mapping.voxels.free_space import ERASED, HOLDS_MOVER

# The columns of an array of spans. All but the first four are sums over the span's voxels.
SPAN_FIELDS = 11
X, Y, LOW, HIGH, VOXELS, LEVEL, LEVEL_Z, FLOOR, BARRED, FROM_ABOVE, WALL = range(SPAN_FIELDS)
FACING_UP = 0.6 * UNIT
FLOOR_CLASSES, WALL_CLASSES = ("floor", "floor mat"), ("wall", "door")
MOVER_VOXELS = 4  # what each point of a mover counts for, so that it is never taken for noise
MAX_GAP_VOXELS = 2


class Columns(NamedTuple):
    """What the grid needs of one chunk."""

    spans: np.ndarray  # float32, with the columns above
    layers: np.ndarray  # for each layer of voxels: their number, the floor's, and its summed z
    space: np.ndarray  # the chunk's free space, by x, y and z
    is_erased: bool  # whether some of that is ERASED


class Projector:
    """Sorts a chunk's voxels into the columns over a grid's cells."""

    def __init__(self, header: Header, resolution_m: float) -> None:
        self._voxel_size_m, self._resolution_m = header.voxel_size_m, resolution_m
        names = [name.casefold() for name in header.classes.names.values()]
        self._is_floor, self._is_wall = np.isin(names, FLOOR_CLASSES), np.isin(names, WALL_CLASSES)
        self.is_barred = np.zeros(len(names), bool)  # by channel
        self.barred_objects: frozenset[int] = frozenset()

    def __call__(self, surface: Surface) -> Columns:
        space = surface.space.reshape((SPACE_SIDE,) * 3).copy()
        in_barred_object = np.isin(surface.voxels["object"], list(self.barred_objects))
        spans, layers = _project(
            surface.key, surface.voxels, space, self._is_floor, self._is_wall, self.is_barred,
            in_barred_object, self._voxel_size_m, self._resolution_m,
        )  # fmt: skip
        return Columns(spans, layers, space, bool((space == ERASED).any()))


@jit(error_model="numpy")
def _project(
    key: tuple[int, int, int],
    voxels: np.ndarray,
    space: np.ndarray,
    is_floor: np.ndarray,
    is_wall: np.ndarray,
    is_barred: np.ndarray,
    in_barred_object: np.ndarray,
    voxel_size_m: float,
    resolution_m: float,
) -> tuple[np.ndarray, np.ndarray]:
    movers, layers = np.argwhere(space == HOLDS_MOVER), np.zeros((3, SIDE))
    points = np.zeros((len(voxels) + CELL_VOXELS**2 * len(movers), SPAN_FIELDS))
    for row, voxel in enumerate(voxels):  # each is first a span of its own, in voxels
        point, z = points[row], voxel.z / (1 << FINE_BITS)
        point[X], point[Y] = voxel.x / (1 << FINE_BITS), voxel.y / (1 << FINE_BITS)
        point[LOW], point[VOXELS], point[LEVEL] = z, 1, voxel.normal_z > FACING_UP
        point[FLOOR], point[WALL] = is_floor[voxel.channel], is_wall[voxel.channel]
        level_floor = point[LEVEL] * point[FLOOR]
        if in_barred_object[row]:
            point[BARRED] = True
        elif voxel.judged_confidence:
            point[BARRED] = is_barred[voxel.judged_channel]
        else:
            is_sure = voxel.object > 0 or voxel.confidence > CERTAIN // 2
            point[BARRED] = is_barred[voxel.channel] and is_sure
        point[FROM_ABOVE] = voxel.seen_along_z < 0
        layers[0, int(z)] += 1
        layers[1, int(z)] += level_floor
        layers[2, int(z)] += level_floor * (SIDE * key[2] + z) * voxel_size_m
    for row in range(len(points) - len(voxels)):
        point, (cell, within) = points[len(voxels) + row], divmod(row, CELL_VOXELS**2)
        point[X] = CELL_VOXELS * movers[cell, 0] + within // CELL_VOXELS + 0.5
        point[Y] = CELL_VOXELS * movers[cell, 1] + within % CELL_VOXELS + 0.5
        point[LOW], point[VOXELS] = CELL_VOXELS * (movers[cell, 2] + 0.5), MOVER_VOXELS

    order = np.empty(len(points), np.int64)
    for row, point in enumerate(points):
        point[X] = np.floor((SIDE * key[0] + point[X]) * voxel_size_m / resolution_m)
        point[Y] = np.floor((SIDE * key[1] + point[Y]) * voxel_size_m / resolution_m)
        order[row] = (int(point[X]) & 63) << 11 | (int(point[Y]) & 63) << 5 | int(point[LOW])
        point[LOW] = point[HIGH] = (SIDE * key[2] + point[LOW]) * voxel_size_m
        point[LEVEL_Z] = point[LEVEL] * point[LOW]
    return _merged(points, order, MAX_GAP_VOXELS * voxel_size_m), layers


@jit()
def _merged(points: np.ndarray, order: np.ndarray, max_gap_m: float) -> np.ndarray:
    """Joins the points of each column into spans. `order` sorts them by column, then upwards."""
    spans, last = np.zeros(points.shape, np.float32), -1
    for row in np.argsort(order, kind="mergesort"):
        if (
            last < 0
            or spans[last, X] != points[row, X]
            or spans[last, Y] != points[row, Y]
            or points[row, LOW] > spans[last, HIGH] + max_gap_m
        ):
            last += 1
            for column in (X, Y, LOW, HIGH):
                spans[last, column] = points[row, column]
        spans[last, LOW] = min(spans[last, LOW], points[row, LOW])
        spans[last, HIGH] = max(spans[last, HIGH], points[row, HIGH])
        for column in range(VOXELS, points.shape[1]):
            spans[last, column] += points[row, column]
    return spans[: last + 1].copy()
