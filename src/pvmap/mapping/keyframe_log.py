"""The keyframes of a map, from which its voxels can be rebuilt at any time."""

from collections.abc import Iterable, Mapping, Set
from itertools import takewhile

import cv2
import numpy as np

from pvmap.geometry.corrections import Corrections
from pvmap.geometry.poses import Pose, displacements_m
from pvmap.mapping.culling import Culling
from pvmap.mapping.sessions.open_session import OpenSession
from pvmap.mapping.store.keyframe import Jump, Keyframe
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.store.observation import Observation

THUMBNAIL = (16, 12)


class KeyframeLog:
    """Holds a map's keyframes, moves them with SLAM's corrections, and culls redundant ones."""

    def __init__(self, file: MapFile) -> None:
        self._file = file
        self.keyframes = {keyframe.id: keyframe for keyframe in file.keyframes()}  # oldest first
        self._unsaved: dict[int, Observation] = {}
        self._changed: set[int] = set()
        self.session = OpenSession(file, self.keyframes)
        self.reindex({})

    @property
    def latest(self) -> Keyframe | None:
        return next(reversed(self.keyframes.values()), None)

    @property
    def unsaved_bytes(self) -> int:
        return sum(
            s.costs.nbytes + s.colours.nbytes + s.depth_mm.nbytes for s in self._unsaved.values()
        )

    def add(
        self,
        stamp_ns: int,
        seen: Observation,
        T_odom_camera: Pose,
        jump_m: float,
        room_kinds: np.ndarray | None = None,
    ) -> Keyframe:
        """Adds a keyframe at its corrected pose, and culls those that it makes redundant."""
        id, jump = (latest.id + 1, latest.jump) if (latest := self.latest) else (0, Jump())
        thumbnail_mm = cv2.resize(seen.depth_mm, THUMBNAIL, interpolation=cv2.INTER_NEAREST_EXACT)
        pose, piece = self.session.place(id, stamp_ns, T_odom_camera)
        keyframe = Keyframe(id, stamp_ns, piece, thumbnail_mm, seen.frustum, pose)
        keyframe.jump, keyframe.room_kinds = jump.after(id, jump_m), room_kinds
        keyframe.session = self.session.number
        self.keyframes[id], self._unsaved[id] = keyframe, seen
        self._changed.add(id)
        for culled in self._culling.add(keyframe):
            self._changed.add(culled)
            for table in self.keyframes, self._unsaved:
                table.pop(culled, None)
            self.session.forget(culled)
        return keyframe

    def ids_from(self, first: int) -> list[int]:
        """Returns the ids from this one on, in order."""
        return list(takewhile(lambda id: id >= first, reversed(self.keyframes)))[::-1]

    def drop(self, ids: Set[int]) -> None:
        """Marks these keyframes, and no others, as dropped."""
        for id, keyframe in self.keyframes.items():
            if keyframe.is_dropped != (id in ids):
                keyframe.is_dropped = id in ids
                self._changed.add(id)

    def correct(self, corrections: Corrections) -> list[int]:
        """Moves the keyframes, and returns the ids of those that changed pose or piece."""
        self._changed.update(moved := self.session.correct(corrections))
        return moved

    def misplacements_m(self, ids: Iterable[int] | None = None) -> dict[int, float]:
        """Returns the displacement between each keyframe's fused and current poses, by id.

        It is infinite for one that has joined or left the main piece since it was fused.
        """
        keyframes = self.keyframes.values() if ids is None else [self.keyframes[id] for id in ids]
        found = {k.id: np.inf for k in keyframes if k.in_map != k.is_fused}
        fused = [k for k in keyframes if k.in_map and k.is_fused]
        poses = np.reshape([(k.T_map_camera, k.T_volume_camera) for k in fused], (-1, 2, 4, 4))
        distances_m = displacements_m(poses[:, 0], poses[:, 1]).tolist()
        return found | {k.id: each_m for k, each_m in zip(fused, distances_m, strict=True)}

    def reindex(self, in_volume: Mapping[int, Pose | None]) -> None:
        """Records the poses at which a rebuild has fused keyframes, and indexes all by pose."""
        self._culling = Culling(list(self.keyframes.values()))
        for id, keyframe in self.keyframes.items():
            if id in in_volume:
                keyframe.T_volume_camera = in_volume[id]
                self._changed.add(id)

    def observation(self, id: int) -> Observation:
        return self._unsaved.get(id) or self._file.observation(id)

    def write(self) -> None:
        """Puts all changes into the file, without committing them."""
        self.session.write()
        for id in self._changed:
            if id in self.keyframes:
                self._file.put_keyframe(self.keyframes[id], self._unsaved.pop(id, None))
            else:
                self._file.delete_keyframe(id)
        self._changed.clear()
