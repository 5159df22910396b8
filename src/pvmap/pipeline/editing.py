"""Makes and undoes the edits of a stored map. A running mapper applies them, or else this does."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pvmap.errors import InputError, MapInUseError
from pvmap.mapping.edits import journal
from pvmap.mapping.edits.records import Edit, Erasure
from pvmap.mapping.edits.requests import Request
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.store.folder_layout import DATABASE
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.mapping.stored_map import StoredMap
from pvmap.mapping.voxels.chunk import Key
from pvmap.mapping.words.lexicon import stored_objects
from pvmap.pipeline.mapper import Mapper
from pvmap.pipeline.outputs import export_map
from pvmap.settings import GridSettings

POLL_S, PATIENCE_S = 0.2, 60.0
SEARCH_PATIENCE_S = 10.0  # an object that has lost only a few voxels may keep its box


class Outcome(NamedTuple):
    """An edit that was made or undone."""

    number: int
    edit: Edit
    is_applied: bool = True  # or else it is stored, and a running mapper has yet to follow
    is_exported: bool = True  # or else a running mapper will write the cloud and the preview


class _Change(NamedTuple):
    edit: Edit
    commit: Callable[[MapFile], str]  # puts it into the journal, and returns the edit's key


def make_edit(
    map: Path, request: Request, grid: GridSettings | None = None, has_mapper: bool = False
) -> Outcome:
    """Stores and applies an edit. If the request is refused, the map is left as it is.

    With `has_mapper`, it never takes the map's folder, which would end a mapper that restarts.
    """

    def change(stored: StoredMap) -> _Change:
        return _Change(edit := request(stored), partial(journal.add_edit, edit=edit))

    return _carry_out(map, change, grid, has_mapper)


def undo_edit(
    map: Path, number: int | None = None, grid: GridSettings | None = None, has_mapper: bool = False
) -> Outcome:
    """Takes back the edit with this number, or else the last that is in force."""

    def change(stored: StoredMap) -> _Change:
        edits, numbers = journal.edits_of(stored.file), journal.numbers_of(stored.file)
        if not edits:
            raise InputError("The map has no edit to undo.")
        if not (keys := [key for key in edits if number in (None, numbers[key])]):
            known = ", ".join(str(numbers[key]) for key in edits)
            raise InputError(f"The map has no edit {number} to undo. Its edits are: {known}.")
        return _Change(edits[keys[-1]], partial(journal.undo_edit, key=keys[-1]))

    return _carry_out(map, change, grid, has_mapper)


def _carry_out(
    map: Path, plan: Callable[[StoredMap], _Change], grid: GridSettings | None, has_mapper: bool
) -> Outcome:
    with StoredMap(map) as stored, stored.snapshot():
        if (path := stored.path.resolve()).name != DATABASE:
            raise InputError(f"To edit {path}, move it into a folder of its own, as {DATABASE}.")
        folder, change = MapFolder(path.parent), plan(stored)  # before an older map is converted
    with suppress(MapInUseError), _own_mapper(folder, has_mapper) as mapper:
        (semantic_map := mapper.map).flush()  # a map that was cut short may have work left
        key = _apply(semantic_map, change)
        export_map(folder.path, semantic_map, grid)
        return Outcome(journal.numbers_of(semantic_map.file)[key], change.edit)
    with closing(MapFile(path)) as file:
        key = change.commit(file)
        number = journal.numbers_of(file)[key]
    outcome = Outcome(number, change.edit, *_await_mapper(folder, key, grid, has_mapper))
    if outcome.is_applied and not outcome.is_exported:
        _await_search(folder, key)
    return outcome


@contextmanager
def _own_mapper(folder: MapFolder, has_mapper: bool) -> Iterator[Mapper]:
    """Opens the map for writing. Raises MapInUseError if that is another mapper's job."""
    if has_mapper:
        raise MapInUseError
    with folder.held(), Mapper.of_stored(folder) as mapper:
        yield mapper


def _apply(semantic_map: SemanticMap, change: _Change) -> str:
    """Commits and applies a change, and keeps what a new edit replaces. Returns the edit's key."""
    file = semantic_map.file
    key = change.commit(file)
    with closing(MapFile(file.path)) as before, before.snapshot():
        semantic_map.take_changes()
        semantic_map.flush()
        if key in journal.applied_keys(file):
            keys = set[Key]().union(*semantic_map.take_changes())
            semantic_map.edits.stash(key, before, keys, semantic_map.objects)
    semantic_map.save()
    if not semantic_map and key in journal.edits_of(file):  # as a crop and a drop may, together
        journal.undo_edit(file, key)
        semantic_map.flush()
        raise InputError("With the map's other edits, that would leave nothing of it.")
    return key


def _await_mapper(
    folder: MapFolder, key: str, grid: GridSettings | None, has_mapper: bool
) -> tuple[bool, bool]:
    """Returns whether the edit is applied, and whether exported, as it is if the mapper stops."""
    end_s = time.monotonic() + PATIENCE_S
    while True:
        with closing(MapFile(folder.database)) as file:
            is_applied = key not in journal.waiting_keys(file)
        if is_applied or time.monotonic() > end_s:
            return is_applied, False
        with suppress(MapInUseError), _own_mapper(folder, has_mapper) as mapper:
            mapper.map.flush()
            export_map(folder.path, mapper.map, grid)
            return True, True
        time.sleep(POLL_S)


def _await_search(folder: MapFolder, key: str) -> None:
    """Waits until the objects show an erasure too, which a running mapper searches for later."""
    end_s = time.monotonic() + SEARCH_PATIENCE_S
    while time.monotonic() < end_s:
        with closing(MapFile(folder.database)) as file:
            edit, things = journal.edits_of(file).get(key), stored_objects(file).all
        cut = {thing.id: thing.size for thing in edit.things} if isinstance(edit, Erasure) else {}
        if not any(cut.get(thing.id) == thing.size for thing in things):
            return
        time.sleep(POLL_S)
