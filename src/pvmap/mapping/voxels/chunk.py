"""Chunks: cubes of 32 x 32 x 32 voxels, in which the map is stored and paged."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from pvmap.common.compiling import jit
from pvmap.common.packing import pack, unpack

SIDE_BITS, FINE_BITS = 5, 11  # a position has 16 bits: the voxel, then where in it
SIDE = 1 << SIDE_BITS
CHUNK_BITS = SIDE_BITS + FINE_BITS
CERTAIN = 65535  # the stored confidence that stands for probability 1
UNIT = 127  # the length of a stored direction

# The distance field lies block by block, each of 8 x 8 x 8 voxels, so that updates are vectorised.
BLOCK_VOXELS = 512
AXIS_BITS = (0b110000111000000, 0b001100000111000, 0b000011000000111)  # of an index into it
DISTANCE_UNITS = np.float32(256)  # to a voxel. Stored distances are odd, and 0 is unobserved
NO_TSDF = np.zeros((2, SIDE**3), np.int16)  # distances and weights; shared, and never written
NO_DISTANCES = NO_TSDF[0]

CELL_VOXELS = 4  # along the edge of a cell of free space
SPACE_SIDE = SIDE // CELL_VOXELS
OVERHEAD_BYTES = 1000  # Python's, for a chunk and its arrays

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
        *((f"normal_{axis}", "i1") for axis in "xyz"),  # towards free space; zero if unknown
        # From the objects layer, which judges the class of each object or stretch of structure.
        ("object", "<u4"),  # its id, or 0
        ("judged_channel", "<u2"),
        ("judged_confidence", "<u2"),  # 0 if the voxel's own likeliest class stands
    ],
    align=True,
)


class Surface(NamedTuple):
    """What derived layers read of a chunk."""

    key: Key
    voxels: np.ndarray  # VOXEL records
    space: np.ndarray  # of each cell, as `free_space` defines it


class Chunk:
    """A cube of the map: its distance field, a record for each surface voxel, and its free space.

    The first `size` rows of `voxels` and `costs` are in use, and the rest is spare capacity. A
    chunk of empty space takes no memory for a field.
    """

    def __init__(
        self, voxels: np.ndarray, costs: np.ndarray, tsdf: np.ndarray, space: np.ndarray
    ) -> None:
        self.voxels, self.costs, self.size = voxels, costs, len(voxels)
        self.tsdf, self.distances, self.space = tsdf, tsdf[0], space
        # By cell: the row + 1, or 0.
        self.rows = np.zeros(SIDE**3 if self.has_field or self.size else 0, np.uint16)
        if self.size:
            self.rows[cells_of(voxels)] = np.arange(1, self.size + 1)

    @classmethod
    def empty(cls, classes: int) -> Self:
        space = np.zeros(SPACE_SIDE**3, np.uint8)
        return cls(np.zeros(0, VOXEL), np.zeros((0, classes), np.uint16), NO_TSDF, space)

    @classmethod
    def unpacked(cls, space: bytes, voxels: bytes, costs: bytes, tsdf: bytes) -> Self:
        evidence = unpack(costs)["costs"].copy()
        return cls(unpack_voxels(voxels), evidence, unpack_tsdf(tsdf), unpack_space(space))

    @classmethod
    def without_field(cls, voxels: bytes, costs: bytes) -> Self:
        space = np.zeros(SPACE_SIDE**3, np.uint8)
        return cls(unpack_voxels(voxels), unpack(costs)["costs"], NO_TSDF, space)

    @property
    def has_field(self) -> bool:
        return self.tsdf is not NO_TSDF

    @property
    def nbytes(self) -> int:
        arrays = self.voxels.nbytes + self.costs.nbytes + self.rows.nbytes + self.space.nbytes
        return arrays + self.has_field * self.tsdf.nbytes + OVERHEAD_BYTES

    def copy(self) -> Self:
        tsdf = self.tsdf.copy() if self.has_field else self.tsdf
        voxels, costs = self.voxels[: self.size].copy(), self.costs[: self.size].copy()
        return type(self)(voxels, costs, tsdf, self.space.copy())

    def distance_cube(self) -> np.ndarray:
        """Returns the distance field by x, y and z, in voxels. It is 0 where it is unobserved."""
        by_block = self.distances.reshape(4, 4, 4, 8, 8, 8)
        return by_block.transpose(0, 3, 1, 4, 2, 5).reshape((SIDE,) * 3) / DISTANCE_UNITS

    def adopt_labels(self, other: "Chunk") -> None:
        """Takes the class evidence of the other chunk's voxels, in the cells that both have."""
        if self.size and other.size:
            theirs = other.rows[cells_of(self.voxels[: self.size])]
            ours, theirs = np.flatnonzero(theirs), theirs[theirs > 0] - 1
            self.costs[ours] = other.costs[theirs]
            for name in ("channel", "confidence", "weight", "viewpoints"):
                self.voxels[name][ours] = other.voxels[name][theirs]

    def field(self) -> np.ndarray:
        """Returns the distances and weights, to be written to."""
        if not self.has_field:
            self.tsdf, self.rows = np.zeros(NO_TSDF.shape, np.int16), np.zeros(SIDE**3, np.uint16)
            self.distances = self.tsdf[0]
        return self.tsdf

    def make_room(self, count: int) -> None:
        """Grows the arrays, if needed, so that they can take so many more voxels."""
        if (needed := self.size + count) > len(self.voxels):
            voxels = np.zeros(needed + needed // 2 + 128, VOXEL)
            costs = np.empty((len(voxels), self.costs.shape[1]), np.uint16)
            voxels.view(np.uint8)[: self.voxels.nbytes] = self.voxels.view(np.uint8)
            costs[: self.size] = self.costs[: self.size]
            self.voxels, self.costs = voxels, costs

    def packed(self) -> tuple[bytes, bytes, bytes, bytes]:
        """Serialises the space, voxels, costs and field separately, as readers need only some."""
        records = self.voxels[: self.size].view(np.uint8).reshape(self.size, VOXEL.itemsize)
        blocks = self.tsdf.reshape(2, -1, BLOCK_VOXELS)
        used = np.flatnonzero(blocks[0].any(axis=1) if self.has_field else [])
        return (
            pack(cells=self.space),
            pack(byte_planes=records.T),
            pack(costs=self.costs[: self.size]),
            pack(blocks=used.astype(np.uint8), values=blocks[:, used]),
        )


def unpack_voxels(packed: bytes) -> np.ndarray:
    planes = unpack(packed)["byte_planes"]
    records = np.zeros((planes.shape[1], VOXEL.itemsize), np.uint8)
    records[:, : len(planes)] = planes.T  # format 1 lacks the last fields
    return records.view(VOXEL)[:, 0]


def unpack_tsdf(packed: bytes) -> np.ndarray:
    parts = unpack(packed)
    if not len(parts["blocks"]):
        return NO_TSDF
    tsdf = np.zeros_like(NO_TSDF)
    tsdf.reshape(2, -1, BLOCK_VOXELS)[:, parts["blocks"]] = parts["values"]
    return tsdf


def unpack_space(packed: bytes) -> np.ndarray:
    return unpack(packed)["cells"].copy()


@jit(inline="always")
def cell_of_index(index: int) -> int:
    """Returns the cell that an index into the distance field stands for."""
    x = index >> 10 & 0b11000 | index >> 6 & 0b111
    y = index >> 8 & 0b11000 | index >> 3 & 0b111
    return x << 2 * SIDE_BITS | y << SIDE_BITS | index >> 6 & 0b11000 | index & 0b111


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
def centres_of(key: Key, cells: np.ndarray, voxel_size_m: float) -> np.ndarray:
    """Returns the centres of a chunk's cells, in metres in the map's frame."""
    centres = np.empty((len(cells), 3), np.float32)
    for row, cell in enumerate(cells):
        for axis in range(3):
            within = cell >> (2 - axis) * SIDE_BITS & SIDE - 1
            centres[row, axis] = (within + SIDE * key[axis] + 0.5) * voxel_size_m
    return centres


def keys_between(low: np.ndarray, high: np.ndarray) -> Iterator[Key]:
    """Yields all keys from one corner to the opposite one."""
    x, y, z = map(range, low.tolist(), (high + 1).tolist())
    return product(x, y, z)
