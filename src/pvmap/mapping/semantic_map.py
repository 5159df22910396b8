"""A map that is being written. `Mapper` decides when it is saved, corrected and finished."""

import math
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.geometry.corrections import Corrections
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose
from pvmap.geometry.up import LEVELLED, Up, Z
from pvmap.mapping.cover import Cover
from pvmap.mapping.edits.editor import Editor
from pvmap.mapping.keyframe_log import KeyframeLog
from pvmap.mapping.layers.follower import Follower
from pvmap.mapping.layers.objects.goals import with_goals
from pvmap.mapping.layers.objects.layer import MAX_VOXELS, ObjectLayer
from pvmap.mapping.layers.objects.marking import put_judged, renumbered
from pvmap.mapping.layers.objects.records import MapObject, Objects, OrientedBox
from pvmap.mapping.layers.objects.search import Findings, Search
from pvmap.mapping.map_up import UpKeeper, store_up
from pvmap.mapping.migration import in_current_format, open_for_writing
from pvmap.mapping.rebuild import Rebuild, Refining
from pvmap.mapping.refinement import Refinement, waiting_file
from pvmap.mapping.store.folder_layout import DATABASE
from pvmap.mapping.store.map_file import Header, MapFile
from pvmap.mapping.store.observation import Observation
from pvmap.mapping.store.pager import Pager
from pvmap.mapping.stored_map import StoredMap
from pvmap.mapping.volume import Changes, Volume
from pvmap.mapping.voxels.chunk import Key, Surface
from pvmap.semantics.classes import USUAL_MOVERS, ClassTable, nyu40
from pvmap.semantics.labelled_frame import LabelledFrame
from pvmap.settings import GridSettings, MapSettings

REACH_VOXELS = 1 << 20  # from the origin; further out, float32 could not tell voxels apart
# How far a correction may leave the scene from its place, in voxels, before the volume is rebuilt.
TOLERANCE_WHILE_MAPPING, TOLERANCE_AT_REST = 2.0, 0.5
UNSAVED_SHARE = 0.2  # of the memory budget


def header_for(classes: ClassTable, settings: MapSettings) -> Header:
    """Returns the header of a map that is made with these classes and settings."""
    return Header(classes=classes, voxel_size_m=settings.voxel_size_m, fusion=settings.fusion)


class SemanticMap:
    """A writable map: its keyframes, the volume fused from them, and its objects.

    The keyframes are the evidence. When their poses change, the volume is rebuilt from them.
    """

    def __init__(
        self,
        classes: ClassTable,
        settings: MapSettings | None = None,
        path: Path | None = None,
        read_only: bool = False,
    ) -> None:
        """Opens the map at `path`, or creates it. Without a path, the map is temporary."""
        self.classes, self.settings = classes, settings or MapSettings()
        self.read_only = read_only
        self._movers = classes.channels_named(self.settings.moving_classes, USUAL_MOVERS)
        with ExitStack() as held:
            path = path or Path(held.enter_context(TemporaryDirectory()), DATABASE)
            header = header_for(classes, self.settings)
            file = MapFile(path) if read_only else open_for_writing(path, header)
            self.file = held.enter_context(in_current_format(held.enter_context(closing(file))))
            self.log, self.volume = KeyframeLog(self.file), self._stored_volume()
            self._objects, self.edits = ObjectLayer(self.file), Editor(self.file, self.log)
            self._held = held.pop_all()
        self._rebuild: Rebuild | None = None
        self._read_objects = lru_cache(1)(Objects.model_validate_json)  # of another writer
        self._stale_rows = [] if read_only else self.file.stale_rows()
        self._evicted_bytes = 0  # since the last save, as the file's log grows until the next
        self._misplacement_m = 0.0  # of the keyframe that is furthest from where it was fused
        self._measure_misplacement()
        self._follower = Follower(self._objects, self.surface)
        self._rebuilt = set(self.volume.chunks.sizes)
        self._up = UpKeeper(self.file, self.log)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self.volume.chunks.voxels

    @property
    def path(self) -> Path:
        return self.file.path

    @property
    def objects(self) -> Objects:
        return self._objects.objects

    @property
    def needs_search(self) -> bool:
        """Whether some chunks have changed since objects were searched for in them."""
        return not self.read_only and (self._follower.is_busy or bool(self._objects.pending))

    def fuse(self, labelled: LabelledFrame, T_odom_camera: Pose, jump_m: float = 0.0) -> Changes:
        """Adds a labelled frame as a keyframe, and fuses it if it is in the main piece.

        `jump_m` is how far a localiser has made the poses jump since the last keyframe.
        """
        self.check_reach(T_odom_camera)
        seen = Observation.of(labelled, self.settings.max_range_m, self._movers)
        stamp_ns = labelled.frame.stamp_ns
        changes = self._add(stamp_ns, seen, T_odom_camera, jump_m, labelled.room_kinds)
        if up := labelled.frame.up:
            self._up.add(self.log.keyframes[changes.keyframe], up)
        return changes

    def correct(self, corrections: Corrections) -> None:
        """Moves the keyframes at once. The voxels follow as `follow_corrections` is called."""
        self.check_reach(corrections.T_map_odom)
        if moved := self.log.correct(corrections):
            by_m = self.log.misplacements_m(moved).values()
            self._misplacement_m = max([self._misplacement_m, *by_m])

    def follow_corrections(self, at_rest: bool = False) -> bool:
        """Does one step of rebuilding, editing, refining or tidying, or returns False.

        A step takes about as long as fusing a keyframe. With `at_rest`, smaller corrections start a
        rebuild too.
        """
        if self.read_only:
            self._follow_file()
            return False
        tolerance_voxels = TOLERANCE_AT_REST if at_rest else TOLERANCE_WHILE_MAPPING
        least_m = TOLERANCE_AT_REST * self.settings.voxel_size_m
        if self._rebuild:
            self._keep_to_budget()
            if not self._rebuild.step():
                self._replace_volume(self._rebuild)
        elif self._stale_rows:  # before a rebuild, which would take an aborted one's for its own
            self.file.delete_row(self._stale_rows.pop())
        elif self.edits.is_due():
            self._rebuild = self.edits.start(self.volume, self.objects, least_m)
        elif self._misplacement_m > tolerance_voxels * self.settings.voxel_size_m:
            if moved := [id for id, by_m in self.log.misplacements_m().items() if by_m > least_m]:
                erasures = self.edits.erasures
                self._rebuild = Rebuild(self.file, self.volume, self.log, moved, erasures)
            self._measure_misplacement()  # the misplaced keyframe may have been culled since
        elif (file := waiting_file(self.path)).exists():
            if (refinement := Refinement.taken_from(file)).edition == self.file.edition:
                erasures = self.edits.erasures
                self._rebuild = Refining(self.file, self.volume, self.log, refinement, erasures)
        else:
            return False
        return True

    def take_changes(self) -> tuple[set[Key], set[Key]]:
        """Returns the chunks that keyframes, and that rebuilds, have changed since the last call.

        At first, all chunks of a stored map count as rebuilt.
        """
        chunks = self.volume.chunks
        changes, chunks.news, self._rebuilt = (chunks.news, self._rebuilt), set(), set()
        return changes

    def surface(self, key: Key) -> Surface:
        """Returns what layers read of a chunk. It is empty if the map has no such chunk."""
        return self.volume.chunks.surface(key)

    def up(self) -> Up:
        """Returns which way is up, by all keyframes so far."""
        return self._up.current()

    def save(self) -> None:
        """Commits all changes in one transaction. A rebuild counts only once it is finished."""
        if self.read_only:
            return
        self.log.write()
        self._up.write()
        self.edits.write()
        self._objects.write(self.file, self._follower.unapplied)
        self.volume.chunks.write()
        self.file.commit()
        self._evicted_bytes = 0

    def stored(self) -> StoredMap:
        """Saves the map, and opens it for reading."""
        self.save()
        return StoredMap(self.path)

    def next_search(self, seconds: float = math.inf, max_voxels: int = MAX_VOXELS) -> Search | None:
        """Saves the map, and returns a search for objects in it, if one is due.

        It spends at most about so long on reading the chunks that a rebuild has changed.
        """
        self._follower.work(seconds)
        if not self._objects.pending:
            return None
        sizes, keyframes = self.volume.chunks.sizes, self.log.keyframes.values()
        search = self._objects.next_search(sizes, keyframes, self.up().direction, max_voxels)
        self.save()
        return search

    def accept(self, search: Search, findings: Findings) -> list[Key]:
        """Takes in what a search has found, and returns the chunks that this changes."""
        if not self._objects.accept(search, findings):
            return []
        put_judged(findings.voxels, chunks := self.volume.chunks)
        self._objects.objects = self.edits.edited(self.objects, search.before.next_id, chunks)
        return list(findings.voxels)

    def renumber(self, ids: Mapping[int, int]) -> None:
        """Gives some objects other ids, which no object has."""
        self._objects.objects = renumbered(self.objects, ids, self.volume.chunks, self.file.header)

    def find_objects(self) -> None:
        """Searches for objects wherever the map has changed."""
        while self.needs_search and (search := self.next_search()):
            self.accept(search, search.run(self.file))
            self._keep_to_budget()

    def flush(self, whole: bool = False) -> None:
        """Finishes all work, so that the file holds the final map and its objects.

        With `whole`, a small map is searched at once, so that earlier searches leave no trace.
        """
        self.save()
        while self.follow_corrections(at_rest=True):
            pass
        if whole:
            self._objects.redo(self.volume.chunks.sizes)
        self.find_objects()
        self.save()

    def piece(self, number: int) -> "SemanticMap":
        """Returns a temporary map of a piece that has not joined the main one."""
        piece = SemanticMap(self.classes, self.settings)
        store_up(piece.file, Up(Z, LEVELLED))  # only SLAM makes pieces
        for keyframe in self.log.keyframes.values():
            if keyframe.piece == number and not keyframe.is_dropped:
                seen = self.log.observation(keyframe.id)
                piece._add(keyframe.stamp_ns, seen, keyframe.T_map_camera, 0, keyframe.room_kinds)
        piece.find_objects()
        return piece

    def close(self) -> None:
        """Closes the file, and discards what has not been saved."""
        self._held.close()

    @property
    def _pagers(self) -> list[Pager]:
        return [self.volume.chunks, *([self._rebuild.chunks] if self._rebuild else [])]

    def _add(
        self,
        stamp_ns: int,
        seen: Observation,
        T_odom_camera: Pose,
        jump_m: float,
        room_kinds: np.ndarray | None,
    ) -> Changes:
        self._keep_to_budget()
        keyframe = self.log.add(stamp_ns, seen, T_odom_camera, jump_m, room_kinds)
        if not keyframe.in_map:
            return Changes(keyframe.id)
        keyframe.T_volume_camera = keyframe.T_map_camera
        changes = self.volume.fuse(seen, keyframe)
        self._objects.add_view(keyframe.id, seen)
        self._follower.notify([*changes.seen, *changes.emptied], ())
        return changes

    def _keep_to_budget(self) -> None:
        """Evicts only the chunks that are too many, so that paging never makes a long pause."""
        budget, before = self.settings.memory_mb * 1e6, self._nbytes
        for pager in sorted(self._pagers, key=lambda each: -each.nbytes):
            pager.shrink_to((1 - UNSAVED_SHARE) * budget - (self._nbytes - pager.nbytes))
        self._evicted_bytes += before - self._nbytes
        if self.log.unsaved_bytes > UNSAVED_SHARE * budget or self._evicted_bytes > budget:
            self.save()

    @property
    def _nbytes(self) -> int:
        return sum(pager.nbytes for pager in self._pagers)

    def _stored_volume(self) -> Volume:
        return Volume(Pager(self.file), self.file.header)

    def _measure_misplacement(self) -> None:
        self._misplacement_m = max(self.log.misplacements_m().values(), default=0.0)

    def _follow_file(self) -> None:
        """Switches to the file's volume and objects, which another process may have changed."""
        with self.file.snapshot():
            if self.file.generation != self.volume.chunks.generation:
                old, self.volume = self.volume, self._stored_volume()
                self._rebuilt |= old.chunks.sizes.keys() | self.volume.chunks.sizes.keys()
                self.log = KeyframeLog(self.file)
                self.edits = Editor(self.file, self.log)
            self._objects.objects = self._read_objects(self.file.metadata("objects") or "{}")

    def _replace_volume(self, rebuilt: Rebuild) -> None:
        """Makes a finished rebuild the map's volume, and moves the objects along."""
        moves = {
            id: pose @ np.linalg.inv(before)
            for id, keyframe in self.log.keyframes.items()
            if (before := keyframe.T_volume_camera) is not None
            and (pose := rebuilt.poses.get(id, before)) is not None
        }
        objects = self.objects.moved(moves if rebuilt.poses else {})
        self.log.reindex(rebuilt.poses)
        self._rebuilt |= (keys := rebuilt.finish())
        self._objects.objects, keys = self.edits.finish(objects, rebuilt.chunks, keys)
        self._follower.notify((), keys)
        if isinstance(rebuilt, Refining):
            self.file.put_metadata("refined", b"%d" % rebuilt.chunks.generation)
        self.volume, self._rebuild = Volume(rebuilt.chunks, self.file.header), None
        self._stale_rows = self.file.stale_rows()
        self._up.forget_estimate()
        self._measure_misplacement()

    def check_reach(self, poses: np.ndarray) -> None:
        """Raises InputError if a pose is too far from the origin to be mapped."""
        reach_m = REACH_VOXELS * self.settings.voxel_size_m - 2 * self.settings.max_range_m
        if not (distance_m := np.abs(poses[..., :3, 3]).max()) < reach_m:
            raise InputError(
                f"A pose {distance_m:.0f} m from the origin is outside the map, which reaches "
                f"{reach_m:.0f} m. Give poses in metres, in a local frame."
            )


def load_kernels() -> None:
    """Compiles the map's kernels, so that the first live keyframe does not wait for them."""
    frame = Frame(
        0, np.zeros((4, 4, 3), np.uint8), np.ones((4, 4), np.float32), Camera(4, 4, 4, 4, 2, 2)
    )
    with SemanticMap(nyu40()) as scratch:
        answers = np.full((2, 2, 40), 1 / 40, np.float32)
        scratch.fuse(LabelledFrame(frame, answers), np.eye(4))
        scratch.fuse(LabelledFrame(replace(frame, depth=2 * frame.depth), answers), np.eye(4), 0.1)
        Cover(keyframes := list(scratch.log.keyframes.values())).share_lost(keyframes[0])
        scratch.find_objects()
        with scratch.stored() as stored:
            box = OrientedBox.at(np.eye(4), (1, 1, 1))
            thing = MapObject(
                id=1,
                label=1,
                name="",
                centre=box.centre,
                size=box.size,
                confidence=1,
                keyframe=0,
                box=box,
            )
            grids = stored.floor_plans(GridSettings(find_floor=False))
            with_goals(Objects(objects=(thing,)), grids, stored.viewpoints(), 0.2)
