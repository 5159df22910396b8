"""Rebuilds the volume from the keyframes in small steps, after a correction or to refine it."""

from dataclasses import replace
from itertools import islice

from pvmap.geometry.poses import Pose
from pvmap.mapping.keyframe_log import KeyframeLog
from pvmap.mapping.refinement import Refinement
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.mapping.volume import Volume
from pvmap.mapping.voxels.chunk import Key

CHUNKS_A_STEP = 10


class Rebuild:
    """Fuses all keyframes into a new volume at their current poses, one in each step."""

    def __init__(self, volume: Volume, log: KeyframeLog) -> None:
        self.volume, self._log = volume, log
        self.poses: dict[int, Pose] = {}  # the pose at which each keyframe was fused, by id
        self._next_id = 0

    def step(self) -> bool:
        """Fuses the next keyframe. Returns False if none is left, counting those added since."""
        latest = self._log.latest
        while latest and self._next_id <= latest.id:
            keyframe = self._log.keyframes.get(self._next_id)
            self._next_id += 1
            if keyframe and (pose := self._pose_of(keyframe)) is not None:
                seen = self._log.observation(keyframe.id)
                self.volume.fuse(seen, replace(keyframe, T_map_camera=pose))
                self.poses[keyframe.id] = pose
                return True
        return False

    def _pose_of(self, keyframe: Keyframe) -> Pose | None:
        return keyframe.T_map_camera if keyframe.in_map else None


class Refining(Rebuild):
    """A rebuild that keeps the old volume's voxels, and replaces only their class evidence."""

    def __init__(
        self, volume: Volume, log: KeyframeLog, old: Volume, refinement: Refinement
    ) -> None:
        super().__init__(volume, log)
        self._old, self._refinement = old, refinement
        self._done: set[Key] = set()

    def step(self) -> bool:
        if super().step():
            return True
        left = (self.volume.chunks.sizes.keys() | self._old.chunks.sizes.keys()) - self._done
        for key in islice(left, CHUNKS_A_STEP):
            self.volume.refine(key, self._old.chunks.peek(key), self._refinement)
            self._done.add(key)
        return bool(left)

    def _pose_of(self, keyframe: Keyframe) -> Pose | None:
        return keyframe.T_volume_camera
