"""Sessions: the runs that a map is made of."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple, Self

import numpy as np
from pydantic import TypeAdapter

from pvmap.common.packing import pack, unpack
from pvmap.common.text_files import Strict
from pvmap.geometry.corrections import Corrections
from pvmap.mapping.store.map_file import MapFile

ARRAYS = ("stamps_ns", "T_odom_camera", "T_map_camera", "pieces")


class Session(Strict):
    """One run of SLAM or of another source of poses, with one odom frame and one clock."""

    number: int  # from 1; 0 stands for all the runs of a map that kept no sessions
    recording: str = ""  # its name, if it was not a live camera
    started: datetime | None = None  # by the computer's clock
    poses_are_given: bool = True  # by anything but pvmap's SLAM, which then never bends them


_SESSIONS = TypeAdapter(list[Session])


def sessions_of(file: MapFile, numbers: Iterable[int] = ()) -> list[Session]:
    """Returns the stored sessions, oldest first, and one for each of `numbers` that is not."""
    stored = _SESSIONS.validate_json(file.metadata("sessions") or "[]")
    missing = set(numbers) - {session.number for session in stored}
    return [*(Session(number=number) for number in sorted(missing)), *stored]


def store_sessions(file: MapFile, sessions: Iterable[Session]) -> None:
    file.put_metadata("sessions", _SESSIONS.dump_json(list(sessions)))


class Checkpoint(NamedTuple):
    """What a restarted mapper needs to go on with the keyframes of a SLAM that still runs."""

    first_id: int  # the id of its first keyframe
    pieces_before: int  # the highest piece number that its SLAM does not know
    corrections: Corrections  # the last ones applied to its keyframes

    def packed(self) -> bytes:
        arrays = {name: getattr(self.corrections, name) for name in ARRAYS}
        return pack(numbers=np.array([*self[:2], self.corrections.session], np.int64), **arrays)

    @classmethod
    def unpacked(cls, packed: bytes) -> Self:
        parts = unpack(packed)
        first_id, pieces_before, *ids = parts["numbers"].tolist()  # format 1 has no session id
        stamps_ns, in_odom, in_map, pieces = (parts[name] for name in ARRAYS)
        corrections = Corrections(stamps_ns, in_odom, in_map, pieces, sum(ids))
        return cls(first_id, pieces_before, corrections)
