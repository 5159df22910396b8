"""The names that a user gives to rooms. Each hangs on keyframes, and so moves with the map."""

import time
from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel

from pvmap.errors import InputError
from pvmap.geometry.poses import transform
from pvmap.mapping.layers.objects.records import Point, rounded
from pvmap.mapping.layers.rooms.narrowing import listed, rooms_called
from pvmap.mapping.layers.rooms.records import Room, Rooms
from pvmap.mapping.layers.rooms.views import Views
from pvmap.mapping.store.map_file import MapFile

PREFIX = "room_name/"  # followed by the time of the naming
MAX_LETTERS = 60
KEYFRAMES = 8  # that a name hangs on, as some may be culled
HEIGHT_M = 1.0  # over the floor, so that a correction does not take a name to another storey


class UserName(BaseModel):
    """A name for whichever room holds a point."""

    name: str
    point: Point  # in the map as it was
    in_cameras: dict[int, Point]  # by keyframe, the nearest first

    def place(self, views: Views) -> np.ndarray:
        """Returns where the point is now."""
        for id, point in self.in_cameras.items():
            if (pose := views.pose(id)) is not None:
                return transform(pose, np.array(point))
        return np.array(self.point)


def user_names(file: MapFile) -> dict[str, UserName]:
    """Returns the names in a file by their keys, the oldest first."""
    stored = sorted(file.metadata_under(PREFIX).items())
    return {key: UserName.model_validate_json(value) for key, value in stored}


def with_names(found: Rooms, names: Mapping[str, UserName], views: Views) -> Rooms:
    """Returns the rooms with the user's names. Of two in one room, the later counts."""
    by_id = {room.id: names[key].name for key, room in _named(found, names, views).items()}
    rooms = (
        room.model_copy(update={"name": by_id.get(room.id, room.kind)}) for room in found.rooms
    )
    return found.model_copy(update={"rooms": tuple(rooms)})


def rename(file: MapFile, found: Rooms, views: Views, wanted: str | int, name: str) -> Room:
    """Stores a name for the room with this id or name, and returns the room as it was."""
    if not (name := name.strip()) or not name.isprintable() or len(name) > MAX_LETTERS:
        raise InputError(f"A room's name must have 1 to {MAX_LETTERS} printable characters.")
    if name.isdigit():
        raise InputError("A room's name cannot be a number, which would be taken for an id.")
    room, *others = rooms_called(found.rooms, wanted)
    if others:
        raise InputError(f"Several rooms fit: {listed([room, *others])}. Give one's id.")
    point, names = np.add(room.centre, (0, 0, HEIGHT_M)), user_names(file)
    in_cameras = {
        id: rounded(transform(np.linalg.inv(pose), point))
        for row in np.argsort(np.linalg.norm(views.positions - point, axis=1))[:KEYFRAMES]
        if (pose := views.pose(id := views.ids[row])) is not None
    }
    given = UserName(name=name, point=rounded(point), in_cameras=in_cameras)
    replaced = [key for key, each in _named(found, names, views).items() if each.id == room.id]
    key = f"{PREFIX}{time.time_ns():020}"
    file.annotate({**dict.fromkeys(replaced), key: given.model_dump_json().encode()})
    return room


def _named(found: Rooms, names: Mapping[str, UserName], views: Views) -> dict[str, Room]:
    places = np.reshape([name.place(views) for name in names.values()], (-1, 3))
    return {key: room for key, room in zip(names, found.at(places), strict=True) if room}
