"""The names and kinds that a user gives to rooms."""

from collections.abc import Mapping, Sequence

import numpy as np

from pvmap.errors import InputError
from pvmap.mapping.edits.anchor import Anchor
from pvmap.mapping.edits.journal import edits_of
from pvmap.mapping.edits.records import RoomEdit, checked_name
from pvmap.mapping.layers.objects.best_view import Viewpoints
from pvmap.mapping.layers.objects.records import rounded
from pvmap.mapping.layers.rooms.kinds import CORRIDOR, UNKNOWN_KIND
from pvmap.mapping.layers.rooms.narrowing import plain, the_room
from pvmap.mapping.layers.rooms.records import Room, Rooms
from pvmap.mapping.store.map_file import MapFile
from pvmap.semantics.room_kinds import ROOM_KINDS

KINDS = (*ROOM_KINDS, CORRIDOR, UNKNOWN_KIND)
HEIGHT_M = 1.0  # over the floor, so that a correction does not take a name to another storey


def room_edit(
    rooms: Sequence[Room], views: Viewpoints, wanted: str | int, name: str | None, kind: str | None
) -> RoomEdit:
    """Returns an edit that gives the room with this id or name another name, kind or both."""
    told = []
    if kind is not None:
        if (kind := plain(kind)) not in KINDS:
            raise InputError(f"A room's kind is one of: {', '.join(KINDS)}. Its name may be any.")
        told.append(f"is of the kind {kind}")
    if name is not None:
        name = checked_name(name, "A room")
        told.append(f'is named "{name}"')
    room = the_room(rooms, wanted)
    return RoomEdit(
        text=f"Room {room.id} ({room.name}) {' and '.join(told)}",
        anchor=Anchor.at(rounded(np.add(room.centre, (0, 0, HEIGHT_M))), views, None),
        name=name or "",
        kind=kind or "",
    )


def user_names(file: MapFile) -> dict[str, RoomEdit]:
    """Returns the edits of rooms in a file by their keys, the oldest first."""
    return {key: edit for key, edit in edits_of(file).items() if isinstance(edit, RoomEdit)}


def with_names(found: Rooms, edits: Mapping[str, RoomEdit], views: Viewpoints) -> Rooms:
    """Returns the rooms with the user's names and kinds. Of two in one room, the later counts."""
    places = np.reshape([edit.anchor.place(views.pose) for edit in edits.values()], (-1, 3))
    placed = [(r.id, edit) for r, edit in zip(found.at(places), edits.values(), strict=True) if r]
    names = {id: edit.name for id, edit in placed if edit.name}
    kinds = {id: edit.kind for id, edit in placed if edit.kind}
    rooms = []
    for room in found.rooms:
        kind = kinds.get(room.id, room.kind)
        rooms.append(room.model_copy(update={"kind": kind, "name": names.get(room.id, kind)}))
    return found.model_copy(update={"rooms": tuple(rooms)})
