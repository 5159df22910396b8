"""Narrows a list of objects to those in a room, on other objects, or next to them."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from pvmap.errors import InputError
from pvmap.mapping.layers.objects.records import MapObject
from pvmap.mapping.layers.rooms.records import Room
from pvmap.semantics.room_kinds import ROOM_SYNONYMS

Thing = TypeVar("Thing", bound=MapObject)


def rooms_called(rooms: Sequence[Room], wanted: str | int) -> list[Room]:
    """Returns the rooms with this id, or else name, or else kind. Raises InputError if none."""
    words = plain(str(wanted))
    kinds = words, ROOM_SYNONYMS.get(words)
    for field, values in ("id", [words]), ("name", [words]), ("kind", kinds):
        if found := [room for room in rooms if plain(str(getattr(room, field))) in values]:
            return found
    known = f"Its rooms are: {listed(rooms)}." if rooms else "No room has been found in it."
    raise InputError(f"The map has no room {str(wanted)!r}. {known}")


def the_room(rooms: Sequence[Room], wanted: str | int) -> Room:
    """Returns what `rooms_called` finds, which must be one room."""
    room, *others = rooms_called(rooms, wanted)
    if others:
        raise InputError(f"Several rooms fit: {listed([room, *others])}. Give one's id.")
    return room


def listed(rooms: Iterable[Room]) -> str:
    return ", ".join(f"{room.name} (id {room.id})" for room in rooms)


def in_room(things: Iterable[Thing], rooms: Sequence[Room], wanted: str | int) -> list[Thing]:
    """Returns the objects in the rooms that `rooms_called` finds, in the same order."""
    ids = {room.id for room in rooms_called(rooms, wanted)}
    return [thing for thing in things if thing.room in ids]


def standing_on(
    things: Iterable[Thing], supports: Iterable[MapObject], among: Sequence[MapObject] = ()
) -> list[Thing]:
    """Returns the objects that stand on any of the supports, also by way of those in `among`."""
    ids = {support.id for support in supports}
    while stacked := {thing.id for thing in among if thing.on in ids} - ids:
        ids |= stacked
    return [thing for thing in things if thing.on in ids]


def next_to(things: Iterable[Thing], others: Iterable[MapObject]) -> list[Thing]:
    """Returns the objects that are next to any of the others."""
    ids = {other.id for other in others}
    return [thing for thing in things if not ids.isdisjoint(thing.near)]


def plain(words: str) -> str:
    return " ".join(words.replace("_", " ").casefold().split())
