"""Rooms and the scene graph, as they are stored, published and exported."""

from collections.abc import Iterable
from typing import Literal

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict

from pvmap.mapping.layers.grid import storey_of
from pvmap.mapping.layers.objects.records import MapObject, Objects, Point

Polygon = tuple[tuple[float, float], ...]
BEYOND_M = 0.6  # so far outside every outline, a point still belongs to the nearest room


class Room(BaseModel):
    """A room, or one area of an open plan. Lengths are in metres, in the map's frame."""

    model_config = ConfigDict(frozen=True)

    id: int
    name: str  # the user's, or else its kind
    kind: str  # one of ROOM_KINDS, "corridor", or "room" if nothing tells
    storey: int  # counted from the lowest
    centre: Point  # on the floor, well inside even an L shape
    area_m2: float
    outline: Polygon  # anticlockwise
    holes: tuple[Polygon, ...] = ()  # as where a corridor runs around other rooms
    neighbours: tuple[int, ...] = ()  # the ids of the rooms that it leads to
    open_to: tuple[int, ...] = ()  # those of them with which it shares an open plan
    goal: Point | None = None  # x, y and yaw

    @property
    def rings(self) -> list[np.ndarray]:
        """The outline and the holes, as (n, 2) arrays."""
        return [np.array(ring, np.float32) for ring in (self.outline, *self.holes)]

    def depths_m(self, points: np.ndarray) -> np.ndarray:
        """Returns how far inside the room each point (n, 2 or 3) lies, or less than 0 outside."""
        places = points[:, :2].tolist()
        outer, *holes = (
            np.array([cv2.pointPolygonTest(ring, place, True) for place in places])
            for ring in self.rings
        )
        return np.min([outer, *(-hole for hole in holes)], axis=0)


class Storey(BaseModel):
    """A level of the building."""

    model_config = ConfigDict(frozen=True)

    id: int
    floor_z: float


class Rooms(BaseModel):
    """All storeys and rooms of a map."""

    model_config = ConfigDict(frozen=True)

    version: Literal[1] = 1
    storeys: tuple[Storey, ...] = ()
    rooms: tuple[Room, ...] = ()

    @property
    def floors_m(self) -> list[float]:
        return [storey.floor_z for storey in self.storeys]

    def at(self, points: np.ndarray) -> list[Room | None]:
        """Returns the room that each point (n, 3) is in, or just outside of."""
        storeys = storey_of(self.floors_m, points[:, 2])
        depths_m = np.full((len(self.rooms) + 1, len(points)), -BEYOND_M)
        for row, room in zip(depths_m[1:], self.rooms, strict=True):
            low, high = np.min(room.outline, 0) - BEYOND_M, np.max(room.outline, 0) + BEYOND_M
            is_near = ((points[:, :2] > low) & (points[:, :2] < high)).all(axis=1)
            is_near &= storeys == room.storey
            row[is_near] = room.depths_m(points[is_near])
        return [self.rooms[row - 1] if row else None for row in depths_m.argmax(axis=0)]


class Relation(BaseModel):
    """An edge of the scene graph. Its ends are written like "object/7", "room/1" or "storey/0"."""

    model_config = ConfigDict(frozen=True)

    source: str
    relation: Literal["in", "on", "near", "leads to"]
    target: str


class SceneGraph(Rooms):
    """The storeys, rooms and objects of a map, and the relations between them."""

    objects: tuple[MapObject, ...] = ()
    unlisted: tuple[MapObject, ...] = ()
    relations: tuple[Relation, ...] = ()

    @classmethod
    def of(cls, found: Rooms, objects: Objects) -> "SceneGraph":
        """Lists as relations what the fields of rooms and objects say, mutual ones only once."""
        edges: list[tuple[str, str, str]] = []

        def add(source: str, relation: str, node: str, ids: Iterable[int | None]) -> None:
            edges.extend((source, relation, f"{node}/{id}") for id in ids if id is not None)

        for room in found.rooms:
            add(f"room/{room.id}", "in", "storey", [room.storey])
            add(f"room/{room.id}", "leads to", "room", (i for i in room.neighbours if i > room.id))
        for thing in objects.all:
            add(f"object/{thing.id}", "in", "room", [thing.room])
            add(f"object/{thing.id}", "on", "object", [thing.on])
            add(f"object/{thing.id}", "near", "object", (id for id in thing.near if id > thing.id))
        relations = [dict(zip(Relation.model_fields, edge, strict=True)) for edge in edges]
        things = {"objects": objects.objects, "unlisted": objects.unlisted}
        return cls.model_validate({**dict(found), **things, "relations": relations})
