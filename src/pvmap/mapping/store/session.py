"""The keyframes of one run of SLAM, as a mapper that is restarted needs to know them."""

from dataclasses import asdict
from typing import NamedTuple, Self

import numpy as np

from pvmap.common.packing import pack, unpack
from pvmap.geometry.corrections import Corrections


class Session(NamedTuple):
    first_id: int  # of its keyframes
    pieces_before: int
    corrections: Corrections  # those that the keyframes have taken in

    def packed(self) -> bytes:
        numbers = np.array([self.first_id, self.pieces_before], np.int64)
        return pack(numbers=numbers, **asdict(self.corrections))

    @classmethod
    def unpacked(cls, packed: bytes) -> Self:
        parts = unpack(packed)
        first_id, pieces_before = parts.pop("numbers").tolist()
        return cls(first_id, pieces_before, Corrections(**parts))
