"""The writer's side of edits: it notices them, applies them, and keeps them hung on keyframes."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TypeVar

from pvmap.geometry.poses import Pose
from pvmap.mapping.edits import journal
from pvmap.mapping.edits.objects import as_edited, subject_of
from pvmap.mapping.edits.records import Drop, Edit, Erasure, ObjectEdit, Removal
from pvmap.mapping.edits.stash import Stash
from pvmap.mapping.edits.wiping import Wipe, uncropped
from pvmap.mapping.keyframe_log import KeyframeLog
from pvmap.mapping.layers.objects.best_view import Viewpoints
from pvmap.mapping.layers.objects.marking import keys_of, relabel_voxels, renumbered
from pvmap.mapping.layers.objects.records import Objects
from pvmap.mapping.rebuild import Patch, Rebuild
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.store.pager import Pager
from pvmap.mapping.volume import Volume
from pvmap.mapping.voxels.chunk import Chunk, Key

Kind = TypeVar("Kind")


class Editor:
    """Brings a map's volume and objects in line with the edits in its file."""

    def __init__(self, file: MapFile, log: KeyframeLog) -> None:
        self._file, self._log, self._size_m = file, log, file.header.voxel_size_m
        self._applied, self._restored = journal.applied_keys(file), list[Stash]()
        self._latest = log.latest  # until another is added, which outdates the stashes
        self._read()

    @property
    def erasures(self) -> list[Erasure]:
        """Those that each rebuild must repeat."""
        return list(self._among(self._wanted, Erasure))

    def uncropped(self) -> list[Keyframe]:
        """Returns the keyframes that were not taken outside a crop."""
        return uncropped(self._log.keyframes.values(), self.erasures, self._pose, self._file.header)

    def is_due(self) -> bool:
        """Whether an edit has been made or undone. It must not be asked during a rebuild."""
        if self._file.metadata(journal.CHANGED) != self._read_at:
            self._read()
        return self._wanted != self._applied

    def start(self, volume: Volume, objects: Objects, least_m: float) -> Rebuild:
        """Returns the cheapest rebuild that does what is due, and `finish` must follow that.

        It also moves the keyframes that are misplaced by more than `least_m`.
        """
        file, log, old = self._file, self._log, volume.chunks
        made, undone = self._wanted - self._applied, self._applied - self._wanted
        stashes = [each for each in Stash.all_in(file) if {each.edit} == made | undone]
        self._restored = [each for each in stashes if each.state == self._state(objects)]
        drops = list(self._among(self._wanted, Drop))
        log.drop({id for id, k in log.keyframes.items() if any(d.is_about(k) for d in drops)})
        moved = [id for id, by_m in log.misplacements_m().items() if by_m > least_m]
        for stash in self._restored:
            return Patch(file, volume, log, set(stash.keys), partial(stash.chunk, file), moved)
        if moved or any(self._among(undone, Erasure)):
            changed = list(self._among(made | undone, Erasure))
            return Rebuild(file, volume, log, moved, self.erasures, changed)
        wipes = [Wipe(each, self._pose, self._file.header) for each in self._among(made, Erasure)]
        keys = set[Key]().union(*(wipe.keys_among(old.sizes) for wipe in wipes))
        gone = {key for key in keys if any(wipe.removes(key) for wipe in wipes)}

        def copy(key: Key) -> Chunk | None:
            return None if key in gone else old.peek(key).copy()

        return Patch(file, volume, log, keys, copy, erasures=[wipe.erasure for wipe in wipes])

    def finish(self, objects: Objects, chunks: Pager, keys: set[Key]) -> tuple[Objects, set[Key]]:
        """Follows any rebuild that has changed these chunks.

        Returns the objects as they now are, and the chunks in which to search for them again.
        """
        if self._wanted == self._applied:
            return objects, keys
        undone, self._applied = self._applied - self._wanted, self._wanted
        journal.put_applied_keys(self._file, self._applied)
        for stash in Stash.all_in(self._file):
            if stash.edit in undone:
                stash.delete(self._file)
        for stash in self._restored:
            return stash.objects.model_copy(update={"next_id": objects.next_id}), set()
        things = {thing.id: thing for thing in objects.all}
        for removal in self._among(undone, Removal):  # their successors take over their ids
            moved = (thing.moved(removal.anchor.move(self._pose)) for thing in removal.things)
            things = {t.id: t for t in moved if keys & keys_of(t, chunks, self._size_m)} | things
        for edit in self._among(undone, ObjectEdit):
            if thing := subject_of(edit, objects.all, self._pose):
                keys = keys | keys_of(thing, chunks, self._size_m)
        objects = Objects.of(things.values(), {t.id for t in objects.objects}, objects.next_id)
        return self._edited(objects, chunks), keys

    def edited(self, objects: Objects, first_new_id: int, chunks: Pager) -> Objects:
        """Returns a search's objects with the user's names and classes, which voxels get too."""
        if not (edits := list(self._among(self._applied, ObjectEdit))):
            return objects
        # The search finds another class than the user's, and so may take an object for a new one.
        subjects = {edit.thing.id: subject_of(edit, objects.all, self._pose) for edit in edits}
        taken = {0}.union(*((thing.id, *thing.merged_ids) for thing in objects.all))
        ids = {
            t.id: id for id, t in subjects.items() if t and t.id >= first_new_id and id not in taken
        }
        return self._edited(renumbered(objects, ids, chunks, self._file.header), chunks)

    def stash(self, key: str, before: MapFile, keys: set[Key], objects: Objects) -> None:
        """Keeps what an edit has replaced in these chunks. `objects` are those since."""
        earlier = Objects.model_validate_json(before.metadata("objects") or "{}")
        stash = Stash(edit=key, state=self._state(objects), objects=earlier, keys=sorted(keys))
        stash.put(self._file, before)

    def write(self) -> None:
        """Hangs edits on other keyframes where some have gone, and deletes outdated stashes."""
        if self._latest is not self._log.latest and self._latest:
            for stash in Stash.all_in(self._file):
                stash.delete(self._file)
            self._latest = None
        keyframes = self._log.keyframes.values()
        if loose := [k for k in self._in_force if not self._edits[k].anchor.is_current(self._pose)]:
            views = Viewpoints(keyframe for keyframe in keyframes if keyframe.is_fused)
            for key in loose if views else ():
                anchor = self._edits[key].anchor.rehung(views, self._pose)
                self._edits[key] = self._edits[key].model_copy(update={"anchor": anchor})
                journal.put_edit(self._file, key, self._edits[key])

    def _read(self) -> None:
        with self._file.snapshot():
            self._read_at = self._file.metadata(journal.CHANGED)
            self._edits: dict[str, Edit] = journal.all_edits(self._file)
            self._in_force = list(in_force := journal.edits_of(self._file))
        self._wanted = journal.for_the_writer(in_force)

    def _among(self, keys: Iterable[str], kind: type[Kind]) -> Iterator[Kind]:
        """Yields the edits of one kind among these, oldest first."""
        return (edit for key in sorted(keys) if isinstance(edit := self._edits[key], kind))

    def _pose(self, id: int) -> Pose | None:
        return keyframe.T_volume_camera if (keyframe := self._log.keyframes.get(id)) else None

    def _edited(self, objects: Objects, chunks: Pager) -> Objects:
        header, edits = self._file.header, self._among(self._applied, ObjectEdit)
        edited = as_edited(objects, edits, header.classes, self._pose)
        before = {thing.id: (thing.label, thing.confidence) for thing in objects.all}
        for thing in edited.all:
            if (thing.label, thing.confidence) != before[thing.id]:
                relabel_voxels(thing, chunks, header)
        return edited

    def _state(self, objects: Objects) -> str:
        """Returns a hash of all that the volume and the objects are made from."""
        poses = [(id, k.piece, k.T_map_camera.tobytes()) for id, k in self._log.keyframes.items()]
        things = objects.model_dump_json(exclude={"next_id"})
        state = poses, sorted(self._applied), self._file.metadata("refined"), things
        return hashlib.sha256(repr(state).encode()).hexdigest()
