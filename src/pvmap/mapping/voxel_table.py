"""Sparse voxels: a hash from grid cells to rows of sums."""

import numpy as np
from numba import njit

AXIS_BITS = 21  # three axes share one 64-bit key
REACH = 1 << (AXIS_BITS - 1)  # in voxels, from the origin along each axis
SHIFTS = np.array([2 * AXIS_BITS, AXIS_BITS, 0])
EMPTY = -1


def keys_of(points: np.ndarray, voxel_size_m: float) -> np.ndarray:
    cells = np.floor(points / voxel_size_m).astype(np.int64) + REACH
    return cells @ (1 << SHIFTS)


def centres_of(keys: np.ndarray, voxel_size_m: float) -> np.ndarray:
    return (((keys[:, None] >> SHIFTS) & (2 * REACH - 1)) - REACH + 0.5) * voxel_size_m


class VoxelTable:
    """For each voxel, the sums of the class vectors and colours added to it, and their number."""

    def __init__(self, classes: int) -> None:
        self._size = 0
        self._slots = np.full(1, EMPTY, np.int32)
        self._keys = np.empty(0, np.int64)
        self._sums = np.zeros((0, classes + 4), np.float32)

    def __len__(self) -> int:
        return self._size

    @property
    def keys(self) -> np.ndarray:
        return self._keys[: self._size]

    @property
    def class_sums(self) -> np.ndarray:
        return self._sums[: self._size, :-4]

    @property
    def counts(self) -> np.ndarray:
        return self._sums[: self._size, -1]

    @property
    def mean_colours(self) -> np.ndarray:
        return self._sums[: self._size, -4:-1] / self.counts[:, None]

    def add(self, keys: np.ndarray, class_vectors: np.ndarray, colours: np.ndarray) -> None:
        once = np.ones((len(keys), 1), np.float32)
        self._add(keys, class_vectors, np.hstack([colours, once]))

    def absorb(self, other: "VoxelTable", keys: np.ndarray) -> None:
        """Adds all that was added to `other`, whose voxels have these keys here."""
        self._add(keys, other.class_sums, other._sums[: len(other), -4:])

    def rows_of(self, keys: np.ndarray) -> np.ndarray:
        """Negative for a key that was never added."""
        return _find(self._slots, self._keys, keys)

    def _add(self, keys: np.ndarray, class_sums: np.ndarray, colour_sums: np.ndarray) -> None:
        if self._size + len(keys) > len(self._keys):
            self._grow(self._size + len(keys))
        parts = (np.ascontiguousarray(sums, np.float32) for sums in (class_sums, colour_sums))
        self._size = _add(self._slots, self._keys, self._sums, self._size, keys, *parts)

    def _grow(self, needed: int) -> None:
        # Doubling keeps the cost of an addition constant. Rows take memory only once written.
        capacity = 1 << needed.bit_length()
        keys, sums = np.empty(capacity, np.int64), np.zeros((capacity, self._sums.shape[1]), "f4")
        keys[: self._size], sums[: self._size] = self.keys, self._sums[: self._size]
        self._slots, self._keys, self._sums = np.full(2 * capacity, EMPTY, np.int32), keys, sums
        _index(self._slots, self.keys)


@njit(cache=True, nogil=True, inline="always")
def _slot_of(key: int, slots: np.ndarray, keys: np.ndarray) -> int:
    """The slot that holds the key, or the empty one where it belongs."""
    mask = len(slots) - 1
    mixed = (key ^ (key >> 29)) * 0x2545F4914F6CDD1D
    slot = (mixed >> 32) & mask
    while slots[slot] != EMPTY and keys[slots[slot]] != key:
        slot = (slot + 1) & mask
    return slot


@njit(cache=True, nogil=True)
def _index(slots: np.ndarray, keys: np.ndarray) -> None:
    for row, key in enumerate(keys):
        slots[_slot_of(key, slots, keys)] = row


@njit(cache=True, nogil=True)
def _find(slots: np.ndarray, keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return np.array([slots[_slot_of(key, slots, keys)] for key in wanted])


@njit(cache=True, nogil=True)
def _add(
    slots: np.ndarray,
    keys: np.ndarray,
    sums: np.ndarray,
    size: int,
    new_keys: np.ndarray,
    vectors: np.ndarray,
    colours: np.ndarray,
) -> int:
    classes = vectors.shape[1]
    for i, key in enumerate(new_keys):
        slot = _slot_of(key, slots, keys)
        if slots[slot] == EMPTY:
            slots[slot], keys[size] = size, key
            size += 1
        row, vector = sums[slots[slot]], vectors[i]
        for channel in range(classes):
            row[channel] += vector[channel]
        for channel in range(4):
            row[classes + channel] += colours[i, channel]
    return size
