"""Rebuilds the volume from the keyframes in small steps, after a correction or to refine it."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from pvmap.geometry.poses import Pose
from pvmap.mapping.keyframe_log import KeyframeLog
from pvmap.mapping.refinement import Refinement
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.store.pager import Pager
from pvmap.mapping.volume import Region, Volume
from pvmap.mapping.voxels.chunk import Key

CULLED_MARGIN_M = 0.5  # a keyframe that was culled saw so much more than its like that was kept


class Rebuild:
    """Makes anew the chunks that some moved keyframes see, from all keyframes that see those."""

    def __init__(
        self, file: MapFile, old: Volume, log: KeyframeLog, moved: Collection[int]
    ) -> None:
        self.chunks, self._old, self._log = Pager(file, is_next=True), old, log
        keyframes = (log.keyframes[id] for id in moved)
        # Where each moved keyframe goes, by id. One that has left the main piece goes nowhere.
        self.poses = {k.id: k.T_map_camera if k.in_map else None for k in keyframes}
        self._region: set[Key] = set()
        is_whole = all(id in self.poses or not k.is_fused for id, k in log.keyframes.items())
        self._is_whole = is_whole or not moved
        region = None if self._is_whole else Region(self._region, old.chunks)
        self._volume, self._steps = Volume(self.chunks, file.header, region), self._work()

    def step(self) -> bool:
        """Does about as much work as fusing one keyframe. Returns False if none was left."""
        return next(self._steps, False)

    def finish(self) -> set[Key]:
        """Joins the new chunks with the old ones that they do not replace, and returns the new."""
        old = self._old.chunks
        self.chunks.succeed(old, old.sizes if self._is_whole else self._region)
        rebuilt, self.chunks.news = self.chunks.news, old.news
        return rebuilt

    def _work(self) -> Iterator[bool]:
        for id, pose in () if self._is_whole else self.poses.items():
            if keyframe := self._log.keyframes.get(id):
                for each in (pose, keyframe.T_volume_camera):
                    self._region |= self._keys_of(keyframe, each, CULLED_MARGIN_M)
                yield True
        self._next_id = 0
        yield from self._catch_up()

    def _catch_up(self) -> Iterator[bool]:
        """Fuses the keyframes that it has not had yet, counting those that are added meanwhile."""
        while (latest := self._log.latest) and (id := self._next_id) <= latest.id:
            self._next_id += 1
            if not (keyframe := self._log.keyframes.get(id)):
                continue
            pose = self.poses.get(id, keyframe.T_volume_camera)
            if pose is not None and (
                self._is_whole or self._region & self._keys_of(keyframe, pose)
            ):
                self._volume.fuse(self._log.observation(id), replace(keyframe, T_map_camera=pose))
            yield True

    def _keys_of(self, keyframe: Keyframe, pose: Pose | None, margin_m: float = 0.0) -> set[Key]:
        if pose is None:
            return set()
        return set(map(tuple, self._old.keys_in(keyframe.frustum, pose, margin_m).tolist()))


class Refining(Rebuild):
    """A rebuild that keeps the old volume's voxels, and replaces only their class evidence."""

    def __init__(
        self, file: MapFile, old: Volume, log: KeyframeLog, refinement: Refinement
    ) -> None:
        super().__init__(file, old, log, moved=())
        self._refinement, self._classes = refinement, file.header.classes

    def _work(self) -> Iterator[bool]:
        yield from super()._work()
        old, done = self._old.chunks, set[Key]()
        while left := (self.chunks.sizes.keys() | old.sizes.keys()) - done:
            for key in left:
                chunk = self._refinement.refined(
                    old.peek(key), self.chunks.get(key), key, self._classes
                )
                self.chunks.put(key, chunk)
                done.add(key)
                yield True
                yield from self._catch_up()
