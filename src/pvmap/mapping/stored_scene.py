"""The rooms of a stored map, and its objects' goals and relations.

A finished map keeps them in its file, so that a query need not draw the grids.
"""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from pvmap.mapping.layers.grid import Grid
from pvmap.mapping.layers.objects.goals import with_goals
from pvmap.mapping.layers.objects.records import MapObject, Objects
from pvmap.mapping.layers.rooms.finding import find_rooms
from pvmap.mapping.layers.rooms.records import Rooms
from pvmap.mapping.layers.rooms.relations import with_relations
from pvmap.mapping.layers.rooms.user_names import user_names, with_names
from pvmap.mapping.layers.rooms.views import Views
from pvmap.mapping.layers.storeys import NoGridError
from pvmap.mapping.store.keyframe_kinds import AddedKinds
from pvmap.mapping.store.map_file import MapFile
from pvmap.settings import GridSettings

METHOD = 4  # raise this when grids, goals, rooms or relations change, so that they are found anew
DERIVED = {"goal", "room", "on", "near"}  # the fields of an object that are kept here


class Scene(NamedTuple):
    rooms: Rooms  # without the user's names, which may change at any time
    objects: Objects


class Scenes:
    """Reads a file's scene for some settings, or derives it, once for each state of the map."""

    def __init__(
        self,
        file: MapFile,
        objects: Callable[[], Objects],
        grids: Callable[[GridSettings], list[Grid]],
        barred: Callable[[GridSettings], frozenset[int]],
    ) -> None:
        self._file, self._objects, self._grids, self._barred = file, objects, grids, barred
        self._latest: dict[str, Scene] = {}
        self.kinds = AddedKinds(file)

    def of(self, settings: GridSettings) -> Scene:
        with self._file.snapshot():
            basis = self._basis(settings)
            scene = self._latest.get(basis) or self._stored(basis) or self._derived(settings)
        self._latest = {basis: scene}
        return scene

    def named_rooms(self, settings: GridSettings) -> Rooms:
        with self._file.snapshot():
            rooms, names = self.of(settings).rooms, user_names(self._file)
            return with_names(rooms, names, self._views()) if names else rooms

    def store(self, writer: MapFile, for_settings: Iterable[GridSettings]) -> None:
        """Puts the scene for each of these settings into the same file, open for writing."""
        stored = {}
        for settings in for_settings:
            with self._file.snapshot():
                rooms, found = self.of(settings)
                stored[self._basis(settings)] = {
                    "rooms": rooms.model_dump(),
                    "objects": {thing.id: thing.model_dump(include=DERIVED) for thing in found.all},
                }
        writer.put_metadata("scenes", json.dumps(stored).encode())

    def _basis(self, settings: GridSettings) -> str:
        """Returns a key that changes with all that a scene depends on."""
        parts = self._file.revision, self.kinds.names(), sorted(self._barred(settings))
        return f"{METHOD} {parts} {settings.model_dump_json()}"

    def _stored(self, basis: str) -> Scene | None:
        if (stored := json.loads(self._file.metadata("scenes") or "{}").get(basis)) is None:
            return None
        objects, derived = self._objects(), stored["objects"]
        objects = objects.replaced(MapObject(**dict(t) | derived[str(t.id)]) for t in objects.all)
        return Scene(Rooms.model_validate(stored["rooms"]), objects)

    def _derived(self, settings: GridSettings) -> Scene:
        objects, views, grids = self._objects(), self._views(), []
        with suppress(NoGridError):
            grids = self._grids(settings)
        rooms = find_rooms(grids, views, objects.objects, settings.robot_radius_m)
        objects = with_goals(objects, grids, views, settings.robot_radius_m)
        return Scene(rooms, with_relations(objects, rooms, views))

    def _views(self) -> Views:
        return Views(self._file.keyframes(), self.kinds.of_keyframes())
