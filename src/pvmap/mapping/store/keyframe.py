"""A keyframe's pose and bookkeeping. Its images are in `Observation`."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from pvmap.common.packing import pack, unpack
from pvmap.geometry.corrections import MAIN_PIECE
from pvmap.geometry.frustum import Frustum
from pvmap.geometry.poses import Pose

CONVERGING_KEYFRAMES = 10
MAX_JUMP_M = 1.0  # a surface further behind a wall is taken for another wall, not a copy


class Jump(NamedTuple):
    """The latest jump in the given poses, made by a localiser that does not correct older ones."""

    keyframe: int = 0  # the id of the first keyframe after the jump
    size_m: float = 0.0

    def after(self, keyframe: int, jump_m: float) -> "Jump":
        """Returns the latest jump after one of `jump_m`, which may be zero, at this keyframe.

        Jumps in quick succession add up, as a localiser often converges in several steps.
        """
        if not jump_m:
            return self
        recent = keyframe - self.keyframe < CONVERGING_KEYFRAMES
        return Jump(keyframe, min(jump_m + recent * self.size_m, MAX_JUMP_M))


@dataclass(eq=False)
class Keyframe:
    """A keyframe's place in the map, which is small enough to be always in memory."""

    id: int
    stamp_ns: int
    piece: int
    thumbnail_mm: np.ndarray  # a small depth image
    frustum: Frustum  # of all that it shows
    T_map_camera: Pose  # the current best estimate
    T_volume_camera: Pose | None = None  # the pose at which it was fused, if it was
    jump: Jump = Jump()  # noqa: RUF009
    room_kinds: np.ndarray | None = None  # the float32 probability of each of ROOM_KINDS
    session: int = 0
    is_dropped: bool = False  # by the user; it still follows corrections

    @property
    def in_map(self) -> bool:
        """Whether the keyframe belongs to the main piece, and so is fused into the volume."""
        return self.piece == MAIN_PIECE and not self.is_dropped

    @property
    def is_fused(self) -> bool:
        return self.T_volume_camera is not None

    def packed(self) -> bytes:
        poses = [pose for pose in (self.T_map_camera, self.T_volume_camera) if pose is not None]
        return pack(
            numbers=np.array([self.id, self.stamp_ns, self.piece, self.jump.keyframe], np.int64),
            thumbnail_mm=self.thumbnail_mm,
            frustum=np.array(self.frustum, float),
            poses=np.array(poses, float),
            session=np.array([self.session], np.int64),
            jump_m=np.array([self.jump.size_m], float),
            **({"is_dropped": np.ones(1, bool)} if self.is_dropped else {}),
            **({} if self.room_kinds is None else {"room_kinds": self.room_kinds}),
        )

    @classmethod
    def unpacked(cls, packed: bytes) -> Self:
        parts = unpack(packed)
        id, stamp_ns, piece, jumped_at = parts["numbers"].tolist()
        in_map, in_volume, *_ = *parts["poses"], None
        jump = Jump(jumped_at, parts["jump_m"].item())
        frustum = Frustum(*parts.get("frustum", np.zeros(5)).tolist())  # format 1 has none
        thumbnail_mm, room_kinds = parts["thumbnail_mm"], parts.get("room_kinds")
        keyframe = cls(id, stamp_ns, piece, thumbnail_mm, frustum, in_map, in_volume, jump)
        keyframe.room_kinds, keyframe.session = room_kinds, int(sum(parts.get("session", ())))
        keyframe.is_dropped = "is_dropped" in parts
        return keyframe
