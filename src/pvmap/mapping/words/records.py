"""The embeddings of objects, of words and of taught examples, as a map stores them."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from pvmap.common.packing import pack, unpack
from pvmap.mapping.layers.objects.records import MapObject

MAX_GROWTH = 1.4  # of an object's diagonal, either way, before it is embedded again


class Embedding(NamedTuple):
    """What an object's best views show. Its vectors are empty if no keyframe shows it."""

    meaning: np.ndarray  # to compare with phrases
    appearance: np.ndarray  # to compare with examples
    rival: float  # its similarity to the common names that fit it best
    diagonal_m: float  # of the object as it was then

    def is_of(self, thing: MapObject) -> bool:
        """Whether the object is still much as it was."""
        return 1 / MAX_GROWTH < diagonal_of(thing) / self.diagonal_m < MAX_GROWTH

    def packed(self) -> bytes:
        return pack(
            meaning=self.meaning.astype(np.float16),
            appearance=self.appearance.astype(np.float16),
            numbers=np.array([self.rival, self.diagonal_m]),
        )

    @classmethod
    def unpacked(cls, packed: bytes) -> Self:
        parts = unpack(packed)
        return cls(parts["meaning"], parts["appearance"], *parts["numbers"].tolist())


class Concept(NamedTuple):
    """What some words mean, and the examples that a user has taught for them."""

    phrase: np.ndarray
    examples: np.ndarray = np.zeros((0, 0), np.float16)  # an appearance in each row

    def having(self, examples: Iterable[np.ndarray]) -> Self:
        """Returns a copy with more examples. One that it has already counts only once."""
        rows = np.array([*self.examples, *examples], np.float16)
        return self._replace(examples=np.unique(rows, axis=0))

    def packed(self) -> bytes:
        return pack(**self._asdict())

    @classmethod
    def unpacked(cls, packed: bytes) -> Self:
        return cls(**unpack(packed))


def diagonal_of(thing: MapObject) -> float:
    return float(np.linalg.norm(thing.box.size))
