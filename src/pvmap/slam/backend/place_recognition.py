"""Place recognition by locality-sensitive hashing of ORB descriptors."""

import numpy as np

from pvmap.common.compiling import jit
from pvmap.slam.frontend.features import MAX_FEATURES, Features

TABLES, KEY_BITS, BUCKET = 16, 17, 4
KEY_POSITIONS = np.array(
    [np.random.default_rng(table).permutation(256)[:KEY_BITS] for table in range(TABLES)]
)
MAX_DIFFERING_BITS = 48
MIN_VOTES = 3.0
BITS_IN_BYTE = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).sum(axis=1)


class PlaceRecogniser:
    """Finds the anchors that show the same corners as a view.

    A hash bucket holds only a few descriptors, so a query's cost does not grow with the map.
    """

    def __init__(self) -> None:
        # A slot holds a row + 1, or 0 if free. np.zeros would leave page faults to the first frame.
        self._buckets = np.full((TABLES, 1 << KEY_BITS, BUCKET), 0, np.int32)
        self._descriptors = np.zeros((MAX_FEATURES, 32), np.uint8)  # MAX_FEATURES rows an anchor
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
        voted, weights = _votes(self._buckets, self._descriptors, _keys(descriptors), descriptors)
        anchors, groups = np.unique(voted, return_inverse=True)
        votes = np.bincount(groups, weights, len(anchors))
        order = np.argsort(-votes, kind="stable")
        return anchors[order[votes[order] >= MIN_VOTES]].tolist()


def _keys(descriptors: np.ndarray) -> np.ndarray:
    bits = np.unpackbits(descriptors, axis=1)[:, KEY_POSITIONS]
    return np.ascontiguousarray(bits @ (1 << np.arange(KEY_BITS)))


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
    """Returns anchors and weights: each descriptor votes once for each anchor that it matches.

    A descriptor that matches many anchors has weaker votes.
    """
    anchors, count = np.empty(keys.size * BUCKET, np.int64), 0
    weights = np.empty(len(anchors))
    for i in range(len(keys)):
        start = count
        for table, slot in np.ndindex(TABLES, BUCKET):
            row = buckets[table, keys[i, table], slot] - 1
            if row < 0:
                continue
            differing = 0
            for byte in range(32):
                differing += BITS_IN_BYTE[stored[row, byte] ^ descriptors[i, byte]]
            if differing <= MAX_DIFFERING_BITS and row // MAX_FEATURES not in anchors[start:count]:
                anchors[count] = row // MAX_FEATURES
                count += 1
        weights[start:count] = max(count - start, 1) ** -0.5
    return anchors[:count], weights[:count]
