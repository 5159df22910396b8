"""Rebuilds the volume from the keyframes in small steps, after a correction or an edit."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from pvmap.geometry.poses import Pose
from pvmap.mapping.edits.records import Erasure
from pvmap.mapping.edits.wiping import Wipe
from pvmap.mapping.keyframe_log import KeyframeLog
from pvmap.mapping.refinement import DOUBTED, Refinement
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.store.observation import Observation
from pvmap.mapping.store.pager import Pager
from pvmap.mapping.volume import Region, Volume
from pvmap.mapping.voxels.chunk import SIDE, Chunk, Key

CULLED_MARGIN_M = 0.5  # a keyframe that was culled saw so much more than its like that was kept
WITNESSES = 100  # of the keyframes that may have seen through an erased place, at most


class Rebuild:
    """Makes anew the chunks that some moved keyframes see, from all keyframes that see those."""

    def __init__(
        self,
        file: MapFile,
        old: Volume,
        log: KeyframeLog,
        moved: Collection[int] = (),
        erasures: Sequence[Erasure] = (),
        changed: Sequence[Erasure] = (),
    ) -> None:
        """With nothing moved or changed, it makes all chunks anew.

        Each of `erasures` is wiped after its last keyframe. `changed` are those that have been made
        or undone, whose chunks are made anew too.
        """
        self.chunks, self._file, self._old, self._log = Pager(file, is_next=True), file, old, log
        self._moved = [log.keyframes[id] for id in moved]  # the log may cull them meanwhile
        # Where each moved keyframe goes, by id. One that has left the main piece goes nowhere.
        self.poses = {k.id: k.T_map_camera if k.in_map else None for k in self._moved}
        self._size_m, self._next_id = file.header.voxel_size_m, 0
        by_age = sorted(erasures, key=lambda erasure: erasure.until)
        self._wipes = [Wipe(erasure, self._pose, file.header) for erasure in by_age]
        self._region = self._first_region(changed)
        self._volume, self._steps = Volume(self.chunks, file.header, self._region), self._work()

    def step(self) -> bool:
        """Does about as much work as fusing one keyframe. Returns False if none was left."""
        return next(self._steps, False)

    def finish(self) -> set[Key]:
        """Joins the new chunks with the old ones that stay, and returns the keys that changed."""
        old = self._old.chunks
        return self.chunks.succeed(old, self._region.keys if self._region else old.sizes.keys())

    def _first_region(self, changed: Sequence[Erasure]) -> Region | None:
        """Returns the chunks of the erasures that change or move, or None if all are made anew."""
        old, header = self._old.chunks, self._file.header
        wipes = [Wipe(each, pose, header) for each in changed for pose in (self._pose, self._was)]
        for wipe in self._wipes:
            before = Wipe(wipe.erasure, self._was, header)
            wipes += [] if np.allclose(before.T_box_map, wipe.T_box_map) else [before, wipe]
        some_stay = any(k.is_fused and k.id not in self.poses for k in self._log.keyframes.values())
        if not (some_stay and (self._moved or wipes)) or any(w.erasure.is_crop for w in wipes):
            return None
        return Region({key for wipe in wipes for key in wipe.keys_among(old.sizes)}, old)

    def _work(self) -> Iterator[bool]:
        yield from self._prepare()
        yield from self._catch_up()
        for _ in self._amend():
            yield True
            yield from self._catch_up()
        for key in sorted(self.chunks.dirty):  # or the next save would take long
            self.chunks.write([key])
            yield True
        yield from self._catch_up()

    def _prepare(self) -> Iterator[bool]:
        if region := self._region:
            for keyframe in self._moved:
                for pose in keyframe.T_volume_camera, self.poses[keyframe.id]:
                    region.keys.update(self._keys_of(keyframe, pose, CULLED_MARGIN_M))
                yield True

    def _amend(self) -> Iterator[None]:
        """Changes the new chunks, one at a time, once all keyframes are fused."""
        yield from ()

    def _catch_up(self) -> Iterator[bool]:
        """Fuses the keyframes that it has not had yet, counting those that are added meanwhile."""
        while (ids := self._log.ids_from(self._next_id)) or self._wipes:
            for id in ids:
                while self._wipes and self._wipes[0].erasure.until < id:
                    yield from self._wipe(self._wipes.pop(0))
                self._next_id = id + 1
                self._fuse(id)
                yield True
            if not ids:
                yield from self._wipe(self._wipes.pop(0))

    def _fuse(self, id: int) -> None:
        keyframe, pose, region = self._log.keyframes.get(id), self._pose(id), self._region
        if not keyframe or pose is None:
            return
        if not region or region.keys & self._keys_of(keyframe, pose):
            self._volume.fuse(self._log.observation(id), replace(keyframe, T_map_camera=pose))

    def _wipe(self, wipe: Wipe) -> Iterator[bool]:
        keys, erasure = wipe.keys_among(self.chunks.sizes), wipe.erasure
        earlier = [k for id, k in self._log.keyframes.items() if id <= erasure.until]
        for keyframe in earlier if erasure.is_crop else ():
            if not erasure.is_about(keyframe):  # it came from another map, which was not cropped
                keys -= self._keys_of(keyframe, self._pose(keyframe.id))
                yield True
        for _ in wipe.steps(self.chunks, keys, self._views(earlier, np.array(list(keys)))):
            yield True

    def _views(
        self, keyframes: list[Keyframe], keys: np.ndarray
    ) -> Iterator[tuple[Observation, Pose]]:
        """Yields an even sample of those of the keyframes that may show the chunks."""
        viewers = [
            (k.id, pose)
            for k in keyframes
            if (pose := self._pose(k.id)) is not None
            and k.frustum.meets(pose, keys, SIDE * self._size_m, 0).any()
        ]
        for id, pose in viewers[:: len(viewers) // WITNESSES + 1]:
            if id in self._log.keyframes:
                yield self._log.observation(id), pose

    def _pose(self, id: int) -> Pose | None:
        """Returns a keyframe's pose in the new volume."""
        return self.poses.get(id, self._was(id))

    def _was(self, id: int) -> Pose | None:
        return keyframe.T_volume_camera if (keyframe := self._log.keyframes.get(id)) else None

    def _keys_of(self, keyframe: Keyframe, pose: Pose | None, margin_m: float = 0.0) -> set[Key]:
        if pose is None:
            return set()
        return set(map(tuple, self._old.keys_in(keyframe.frustum, pose, margin_m).tolist()))


class Patch(Rebuild):
    """A rebuild that starts from given chunks, and fuses only the keyframes that are newer."""

    def __init__(
        self,
        file: MapFile,
        old: Volume,
        log: KeyframeLog,
        keys: set[Key],
        source: Callable[[Key], Chunk | None],
        moved: Collection[int] = (),
        erasures: Sequence[Erasure] = (),
    ) -> None:
        """`source` returns the chunk to put at a key. It has the moved keyframes in place."""
        self._keys, self._source = keys, source
        super().__init__(file, old, log, moved, erasures)
        self._next_id = min([max(log.keyframes, default=0), *(e.until for e in erasures)]) + 1

    def _first_region(self, changed: Sequence[Erasure]) -> Region:
        return Region(self._keys, self._old.chunks)

    def _prepare(self) -> Iterator[bool]:
        for key in sorted(self._keys):
            if chunk := self._source(key):
                self.chunks.get(key)
                self.chunks.put(key, chunk)
                yield True


class Refining(Rebuild):
    """A rebuild that keeps the old volume's voxels, and replaces only their class evidence."""

    def __init__(
        self,
        file: MapFile,
        old: Volume,
        log: KeyframeLog,
        refinement: Refinement,
        erasures: Sequence[Erasure],
    ) -> None:
        super().__init__(file, old, log, erasures=erasures)
        self._refinement = refinement

    def finish(self) -> set[Key]:
        self._file.put_metadata(DOUBTED, b"%d" % (self._next_id if self._refinement.weight else 0))
        return super().finish()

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
