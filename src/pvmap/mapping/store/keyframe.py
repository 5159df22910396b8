"""Where a keyframe is."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from pvmap.common.packing import pack, unpack
from pvmap.geometry.corrections import MAIN_PIECE
from pvmap.geometry.poses import Pose

CONVERGING_KEYFRAMES = 10
MAX_JUMP_M = 1.0  # further behind a wall, a wall is another one


class Jump(NamedTuple):
    """The last time that a localiser made the poses jump, without correcting earlier ones."""

    keyframe: int = 0  # the first after it
    size_m: float = 0.0

    def after(self, keyframe: int, jump_m: float) -> "Jump":
        """A localiser often takes several steps to settle, and the copies are as far as all."""
        if not jump_m:
            return self
        recent = keyframe - self.keyframe < CONVERGING_KEYFRAMES
        return Jump(keyframe, min(jump_m + recent * self.size_m, MAX_JUMP_M))


@dataclass(eq=False)
class Keyframe:
    id: int
    stamp_ns: int
    piece: int
    thumbnail_mm: np.ndarray  # of its depth
    T_map_camera: Pose  # as well as it is known by now
    T_volume_camera: Pose | None = None  # as it was when the volume took it in, if that did
    jump: Jump = Jump()  # noqa: RUF009

    @property
    def in_map(self) -> bool:
        return self.piece == MAIN_PIECE

    def packed(self) -> bytes:
        poses = [
            self.T_map_camera,
            *([] if self.T_volume_camera is None else [self.T_volume_camera]),
        ]
        return pack(
            numbers=np.array([self.id, self.stamp_ns, self.piece, self.jump.keyframe], np.int64),
            thumbnail_mm=self.thumbnail_mm,
            poses=np.array(poses, float),
            jump_m=np.array([self.jump.size_m], float),
        )

    @classmethod
    def unpacked(cls, packed: bytes) -> Self:
        parts = unpack(packed)
        id, stamp_ns, piece, jumped_at = parts["numbers"].tolist()
        in_map, in_volume, *_ = *parts["poses"], None
        return cls(
            id,
            stamp_ns,
            piece,
            parts["thumbnail_mm"],
            in_map,
            in_volume,
            Jump(jumped_at, parts["jump_m"].item()),
        )
