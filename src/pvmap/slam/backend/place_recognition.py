"""Place recognition by locality-sensitive hashing of the features' descriptors."""

import numpy as np

from pvmap.common.compiling import jit
from pvmap.slam.frontend.features import BITS, MAX_FEATURES, Features, hamming_distance

TABLES, KEY_BITS, BUCKET = 16, 17, 4
KEY_POSITIONS = np.array(
    [np.random.default_rng(table).permutation(BITS)[:KEY_BITS] for table in range(TABLES)]
)
ALIKE_BITS = 30  # a descriptor that differs in so many has a vote of 1 / e
MIN_VOTES = 0.1


class PlaceRecogniser:
    """Finds the anchors that show the same corners as a view.

    A hash bucket holds only a few descriptors, so a query's cost does not grow with the map.
    """

    def __init__(self) -> None:
        # A slot holds a row + 1, or 0 if free. np.zeros would leave page faults to the first frame.
        self._buckets = np.full((TABLES, 1 << KEY_BITS, BUCKET), 0, np.int32)
        self._descriptors = np.zeros((MAX_FEATURES, BITS // 8), np.uint8)  # so many for an anchor
        self._count = 0

    def add(self, features: Features) -> None:
        """Indexes the features of the next anchor."""
        first, descriptors = self._count * MAX_FEATURES, features.descriptors[:MAX_FEATURES]
        if first == len(self._descriptors):
            self._descriptors = np.concatenate([self._descriptors] * 2)
        self._descriptors[first : first + len(descriptors)] = descriptors
        _insert(self._buckets, _keys(descriptors), first)
        self._count += 1

    def query(self, features: Features) -> list[int]:
        """Returns the anchors that share enough features with these, best first."""
        descriptors = features.descriptors
        stored, ours = self._descriptors.view(np.uint64), descriptors.view(np.uint64)
        rows, weights = _votes(self._buckets, stored, _keys(descriptors), ours)
        votes = np.bincount(rows // MAX_FEATURES, weights)
        order = np.argsort(-votes, kind="stable")
        return order[votes[order] >= MIN_VOTES].tolist()


@jit()
def _keys(descriptors: np.ndarray) -> np.ndarray:
    keys = np.empty((len(descriptors), TABLES), np.int32)
    for i, table in np.ndindex(keys.shape):
        key = 0
        for position in KEY_POSITIONS[table]:
            key = 2 * key + (descriptors[i, position >> 3] >> (position & 7) & 1)
        keys[i, table] = key
    return keys


@jit()
def _insert(buckets: np.ndarray, keys: np.ndarray, first: int) -> None:
    for i, table in np.ndindex(keys.shape):
        bucket = buckets[table, keys[i, table]]
        # A full bucket turns newcomers away in half of the tables, and makes room in the others,
        # so that neither the oldest nor the newest places are crowded out.
        if bucket[-1] == 0 or table % 2:
            for slot in range(BUCKET - 1, 0, -1):
                bucket[slot] = bucket[slot - 1]
            bucket[0] = first + i + 1


@jit()
def _votes(
    buckets: np.ndarray, stored: np.ndarray, keys: np.ndarray, descriptors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows of the stored descriptors that these vote for, and the votes' weights.

    A descriptor shares its vote among its matches, so a pattern that repeats counts little.
    """
    rows, count = np.empty(keys.size * BUCKET, np.int64), 0
    weights = np.empty(len(rows))
    for i in range(len(keys)):
        start = count
        for table, slot in np.ndindex(TABLES, BUCKET):
            row = buckets[table, keys[i, table], slot] - 1
            if row < 0 or row in rows[start:count]:
                continue
            differing = hamming_distance(stored, row, descriptors, i)
            rows[count], weights[count] = row, np.exp(-((differing / ALIKE_BITS) ** 2))
            count += 1
        ours = weights[start:count]
        ours *= ours / (ours.sum() + 1e-12)
    return rows[:count], weights[:count]
