"""Stores class probabilities in eight bytes a point, however many classes there are."""

from typing import NamedTuple, Self

import numpy as np

from pvmap.errors import InputError
from pvmap.semantics.classes import ClassTable

KEPT, CERTAIN = 4, 255


class TopK(NamedTuple):
    """The most probable classes, best first along the last axis, with 8-bit probabilities.

    The other classes share the remaining probability equally.
    """

    labels: np.ndarray  # uint8 class ids
    shares: np.ndarray  # uint8 probabilities, where CERTAIN is 1

    @classmethod
    def of(cls, probabilities: np.ndarray, classes: ClassTable) -> Self:
        """Keeps the best classes of full distributions (..., classes)."""
        remaining, labels, shares = probabilities.copy(), [], []
        for _ in range(min(KEPT, len(classes))):
            best = remaining.argmax(axis=-1, keepdims=True)
            labels.append(classes.ids[best])
            shares.append(np.rint(CERTAIN * np.take_along_axis(remaining, best, -1)))
            np.put_along_axis(remaining, best, -1, -1)
        return cls(np.concatenate(labels, -1), np.concatenate(shares, -1).astype(np.uint8))

    @classmethod
    def unknown(cls, count: int, classes: ClassTable) -> Self:
        """Returns `count` rows that have no label."""
        return cls(*np.zeros((2, count, min(KEPT, len(classes))), np.uint8))

    def at(self, rows: np.ndarray | slice) -> Self:
        """Returns the given rows."""
        return type(self)(self.labels[rows], self.shares[rows])

    def put(self, rows: np.ndarray, values: Self) -> None:
        """Overwrites the given rows in place."""
        self.labels[rows], self.shares[rows] = values

    def best(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the most probable class id and its probability."""
        return self.labels[..., 0], self.shares[..., 0] / np.float32(CERTAIN)

    def probabilities(self, classes: ClassTable) -> np.ndarray:
        """Expands to full distributions (..., classes)."""
        channels, shares = classes.channel_of_id[self.labels], self.shares / np.float32(CERTAIN)
        if (channels < 0).any():
            raise InputError("A labelled cloud has a class id that is not in the class table.")
        left = np.maximum(1 - shares.sum(axis=-1, keepdims=True), 0)
        spread = np.repeat(left / max(len(classes) - KEPT, 1), len(classes), axis=-1)
        np.put_along_axis(spread, channels, shares, axis=-1)
        return spread
