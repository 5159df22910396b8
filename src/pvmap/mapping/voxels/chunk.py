"""Chunks: cubes of 32 x 32 x 32 voxels, in which the map is stored and paged."""

from typing import Self

import numpy as np

from pvmap.common.compiling import jit
from pvmap.common.packing import pack, unpack

SIDE_BITS, FINE_BITS = 5, 11  # a position has 16 bits: the voxel, then where in it
SIDE = 1 << SIDE_BITS
CHUNK_BITS = SIDE_BITS + FINE_BITS
CERTAIN = 65535  # the stored confidence that stands for probability 1

Key = tuple[int, int, int]  # a chunk's lowest corner, in chunks
VOXEL = np.dtype(
    [
        ("keyframe", "<u4"),  # the id of the last keyframe that saw it
        *((axis, "<u2") for axis in "xyz"),  # of the surface, within the chunk
        ("confidence", "<u2"),
        ("channel", "u1"),  # of the likeliest class
        *((colour, "u1") for colour in ("red", "green", "blue")),
        *((f"seen_along_{axis}", "i1") for axis in "xyz"),  # from the last new viewpoint
        ("viewpoints", "u1"),
        ("weight", "u1"),  # of the views so far
        ("lives", "u1"),  # how many views must see through it to clear it
        ("nearest_dm", "u1"),  # the least depth at which it was seen
    ],
    align=True,
)


class Chunk:
    """A sparse block of voxels, in which only occupied cells have a row in `voxels` and `costs`.

    The first `size` rows are in use, and the rest is spare capacity.
    """

    def __init__(self, voxels: np.ndarray, costs: np.ndarray) -> None:
        self.voxels, self.costs, self.size = voxels, costs, len(voxels)
        self.rows = np.zeros(SIDE**3, np.uint16)  # by cell: the row + 1, or 0
        if self.size:
            self.rows[cells_of(voxels)] = np.arange(1, self.size + 1)

    @classmethod
    def empty(cls, classes: int) -> Self:
        return cls(np.zeros(0, VOXEL), np.zeros((0, classes), np.uint16))

    @property
    def nbytes(self) -> int:
        return self.voxels.nbytes + self.costs.nbytes + self.rows.nbytes

    def make_room(self, cells: np.ndarray) -> None:
        """Grows the arrays, if needed, so that each of these cells can have a row."""
        needed = self.size + _count_empty(self.rows, cells)
        if needed > len(self.voxels):
            voxels = np.zeros(needed + needed // 2 + 256, VOXEL)
            costs = np.empty((len(voxels), self.costs.shape[1]), np.uint16)
            voxels.view(np.uint8)[: self.voxels.nbytes] = self.voxels.view(np.uint8)
            costs[: self.size] = self.costs[: self.size]
            self.voxels, self.costs = voxels, costs

    def packed(self) -> tuple[bytes, bytes]:
        """Serialises the voxels and the costs separately, as most readers need no costs."""
        records = self.voxels[: self.size].view(np.uint8).reshape(self.size, VOXEL.itemsize)
        return pack(byte_planes=records.T), pack(costs=self.costs[: self.size])


def unpack_voxels(packed: bytes) -> np.ndarray:
    return unpack(packed)["byte_planes"].T.copy().view(VOXEL)[:, 0]


def unpack_costs(packed: bytes) -> np.ndarray:
    return unpack(packed)["costs"].copy()


@jit(inline="always")
def cell_at(x: int, y: int, z: int) -> int:
    """Returns the index of the cell that holds a fixed-point position within a chunk."""
    return (x >> FINE_BITS) << 2 * SIDE_BITS | (y >> FINE_BITS) << SIDE_BITS | z >> FINE_BITS


@jit()
def cells_of(voxels: np.ndarray) -> np.ndarray:
    """Returns the cell index of each VOXEL record."""
    cells = np.empty(len(voxels), np.uint16)
    for row, voxel in enumerate(voxels):
        cells[row] = cell_at(voxel.x, voxel.y, voxel.z)
    return cells


@jit()
def _count_empty(rows: np.ndarray, cells: np.ndarray) -> int:
    count = 0
    for cell in cells:
        count += rows[cell] == 0
    return count


@jit()
def centres_of(key: Key, cells: np.ndarray, voxel_size_m: float) -> np.ndarray:
    """Returns the centres of a chunk's cells, in metres in the map's frame."""
    centres = np.empty((len(cells), 3), np.float32)
    for row, cell in enumerate(cells):
        for axis in range(3):
            within = cell >> (2 - axis) * SIDE_BITS & SIDE - 1
            centres[row, axis] = (within + SIDE * key[axis] + 0.5) * voxel_size_m
    return centres
