"""Stores edits in a map's file. Any program may add or undo one, and the map's writer follows."""

import json
import time
from collections.abc import Iterable

from pydantic import TypeAdapter

from pvmap.mapping.edits.records import Edit, RoomEdit
from pvmap.mapping.store.map_file import MapFile

EDIT, UNDONE = "edit/", "edit undone/"  # followed by its key
CHANGED, APPLIED = "edits changed", "edits applied"

_EDIT: TypeAdapter[Edit] = TypeAdapter(Edit)


def all_edits(file: MapFile) -> dict[str, Edit]:
    """Returns the edits by their keys, oldest first, with those that are undone."""
    stored = sorted(file.metadata_under(EDIT).items())
    return {name.removeprefix(EDIT): _EDIT.validate_json(value) for name, value in stored}


def edits_of(file: MapFile) -> dict[str, Edit]:
    """Returns the edits that are in force by their keys, oldest first."""
    undone = set(file.names_under(UNDONE))
    return {key: edit for key, edit in all_edits(file).items() if UNDONE + key not in undone}


def numbers_of(file: MapFile) -> dict[str, int]:
    """Returns by key the number that users know an edit by. Undoing others does not change it."""
    return {key: number for number, key in enumerate(all_edits(file), 1)}


def add_edit(file: MapFile, edit: Edit) -> str:
    """Commits an edit at once, and returns its key."""
    latest = int(max(all_edits(file), default=0))
    key = f"{max(time.time_ns(), latest + 1):020}"  # a robot's clock may have been set back
    file.annotate({EDIT + key: _EDIT.dump_json(edit), CHANGED: key.encode()})
    return key


def undo_edit(file: MapFile, key: str) -> str:
    """Commits at once that an edit is no longer in force, and returns its key."""
    file.annotate({UNDONE + key: b"1", CHANGED: (UNDONE + key).encode()})
    return key


def put_edit(file: MapFile, key: str, edit: Edit) -> None:
    file.put_metadata(EDIT + key, _EDIT.dump_json(edit))


def put_undone(file: MapFile, key: str, edit: Edit) -> None:
    put_edit(file, key, edit)
    file.put_metadata(UNDONE + key, b"1")


def for_the_writer(edits: dict[str, Edit]) -> set[str]:
    """Returns the keys of all edits but those of rooms, which readers apply themselves."""
    return {key for key, edit in edits.items() if not isinstance(edit, RoomEdit)}


def applied_keys(file: MapFile) -> set[str]:
    """Returns the keys of the edits that the voxels and the objects show."""
    return set(json.loads(file.metadata(APPLIED) or "[]"))


def put_applied_keys(file: MapFile, keys: Iterable[str]) -> None:
    file.put_metadata(APPLIED, json.dumps(sorted(keys)).encode())


def waiting_keys(file: MapFile) -> set[str]:
    """Returns the keys of the edits that the writer has yet to apply, or to take back."""
    with file.snapshot():
        return for_the_writer(edits_of(file)) ^ applied_keys(file)
