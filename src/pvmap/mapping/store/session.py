"""Sessions: the runs of SLAM that a map is made of, and how their pieces are numbered."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import NamedTuple, Self, TypeVar

import numpy as np

from pvmap.common.packing import pack, unpack
from pvmap.geometry.corrections import MAIN_PIECE, Corrections
from pvmap.mapping.store.keyframe import Keyframe

Pieces = TypeVar("Pieces", int, np.ndarray)


class Session(NamedTuple):
    """What a restarted mapper needs to go on with the keyframes of a SLAM that still runs."""

    first_id: int  # the id of its first keyframe
    pieces_before: int  # the highest piece number of earlier sessions
    corrections: Corrections  # the last ones applied to its keyframes

    def packed(self) -> bytes:
        arrays = asdict(self.corrections)
        ids = [session] if (session := arrays.pop("session")) else []
        return pack(numbers=np.array([*self[:2], *ids], np.int64), **arrays)

    @classmethod
    def unpacked(cls, packed: bytes) -> Self:
        parts = unpack(packed)
        first_id, pieces_before, *ids = parts.pop("numbers").tolist()
        return cls(first_id, pieces_before, Corrections(**parts, session=sum(ids)))


def renumbered(pieces: Pieces, pieces_before: int) -> Pieces:
    """Converts a session's piece numbers to the map's.

    Each session counts its unjoined pieces from one, and all share the main piece.
    """
    return pieces + pieces_before * (pieces != MAIN_PIECE)


def last_piece(keyframes: Iterable[Keyframe]) -> int:
    """Returns the highest piece number in use, after which a new session's pieces are counted."""
    return max((keyframe.piece for keyframe in keyframes), default=MAIN_PIECE)
