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
        self, file: MapFile, old: Volume, log: KeyframeLog, moved: Collection[int] = ()
    ) -> None:
        """With no moved keyframes, it makes all chunks anew."""
        self.chunks, self._file, self._old, self._log = Pager(file, is_next=True), file, old, log
        self._moved = [log.keyframes[id] for id in moved]  # the log may cull them meanwhile
        # Where each moved keyframe goes, by id. One that has left the main piece goes nowhere.
        self.poses = {k.id: k.T_map_camera if k.in_map else None for k in self._moved}
        some_stay = any(k.is_fused and id not in self.poses for id, k in log.keyframes.items())
        self._region = Region(set(), old.chunks) if moved and some_stay else None
        self._volume, self._next_id = Volume(self.chunks, file.header, self._region), 0
        self._steps = self._work()

    def step(self) -> bool:
        """Does about as much work as fusing one keyframe. Returns False if none was left."""
        return next(self._steps, False)

    def finish(self) -> set[Key]:
        """Joins the new chunks with the old ones that stay, and returns the keys that changed."""
        old = self._old.chunks
        return self.chunks.succeed(old, self._region.keys if self._region else old.sizes.keys())

    def _work(self) -> Iterator[bool]:
        if region := self._region:
            for keyframe in self._moved:
                for pose in keyframe.T_volume_camera, self.poses[keyframe.id]:
                    region.keys.update(self._keys_of(keyframe, pose, CULLED_MARGIN_M))
                yield True
        yield from self._catch_up()
        for _ in self._amend():
            yield True
            yield from self._catch_up()
        for key in sorted(self.chunks.dirty):  # or the next save would take long
            self.chunks.write([key])
            yield True
        yield from self._catch_up()

    def _amend(self) -> Iterator[None]:
        """Changes the new chunks, one at a time, once all keyframes are fused."""
        yield from ()

    def _catch_up(self) -> Iterator[bool]:
        """Fuses the keyframes that it has not had yet, counting those that are added meanwhile."""
        while (latest := self._log.latest) and (id := self._next_id) <= latest.id:
            self._next_id += 1
            if not (keyframe := self._log.keyframes.get(id)):
                continue
            pose, region = self.poses.get(id, keyframe.T_volume_camera), self._region
            if pose is not None and (not region or region.keys & self._keys_of(keyframe, pose)):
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
        super().__init__(file, old, log)
        self._refinement = refinement

    def _amend(self) -> Iterator[None]:
        old, new, classes = self._old.chunks, self.chunks, self._file.header.classes
        for key in sorted(new.sizes.keys() | old.sizes.keys()):
            new.put(key, self._refinement.refined(old.peek(key), new.get(key), key, classes))
            yield None


class Migration(Rebuild):
    """A rebuild that gives voxels of format 1 a distance field, and keeps their class evidence.

    That evidence also holds what culled keyframes and `pvmap refine` have told them.
    """

    def _amend(self) -> Iterator[None]:
        old, new = self._old.chunks, self.chunks
        for key in sorted(new.sizes.keys() & old.sizes.keys()):
            if labelled := self._file.labels(key, old.generation):
                new.get(key).adopt_labels(labelled)
                new.changed(key)
            yield None
