"""Objects as they are stored, published and exported."""

from bisect import bisect_left
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import product
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator
from scipy.spatial.transform import Rotation

from pvmap.errors import InputError
from pvmap.geometry.poses import Pose, make_pose, rotation_of, transform

Point = tuple[float, float, float]
UNIT_CUBE = np.array(list(product((-0.5, 0.5), repeat=3)))


class OrientedBox(BaseModel):
    """An upright box. Its own x axis lies along its longer side, and its z axis points up."""

    model_config = ConfigDict(frozen=True)

    centre: Point
    size: Point  # length, width and height
    orientation: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 1.0)  # x, y, z, w

    @classmethod
    def at(cls, T_map_box: Pose, size: Sequence[float] | np.ndarray) -> Self:
        x, y, z, w = (rotation_of(T_map_box).as_quat(canonical=True).round(4) + 0.0).tolist()
        return cls(centre=rounded(T_map_box[:3, 3]), size=rounded(size), orientation=(x, y, z, w))

    @property
    def pose(self) -> Pose:
        """T_map_box."""
        return make_pose(self.centre, Rotation.from_quat(self.orientation))

    @property
    def corners(self) -> np.ndarray:
        """The eight corners in the map's frame, with the box's z changing fastest."""
        return transform(self.pose, UNIT_CUBE * self.size)


class MapObject(BaseModel):
    """One object, with its class and its boxes in metres."""

    model_config = ConfigDict(frozen=True)

    id: int
    label: int
    name: str
    centre: Point  # of its box along the map's axes
    size: Point
    confidence: float
    keyframe: int  # the id of the keyframe that shows it best, and with which it moves
    box: OrientedBox
    first_seen_ns: int | None = None  # format 1 did not record these
    last_seen_ns: int | None = None
    merged_ids: tuple[int, ...] = ()  # of earlier objects that turned out to be parts of this one
    goal: Point | None = None  # x, y and yaw
    room: int | None = None  # the id of the room that it is in
    on: int | None = None  # the id of the object that it stands on
    near: tuple[int, ...] = ()  # the ids of the objects next to it
    taught: tuple[str, ...] = ()  # the taught names that fit it
    own_name: str = ""  # that the user has given to it

    @model_validator(mode="before")
    @classmethod
    def _give_a_box_to_format_1(cls, fields: Any) -> Any:
        return {"box": {name: fields.get(name) for name in ("centre", "size")}, **fields}

    @property
    def corners(self) -> np.ndarray:
        """The lowest and the highest corner of the box along the map's axes, as a (2, 3) array."""
        return np.add(self.centre, np.outer([-0.5, 0.5], self.size))

    def distance_to(self, point: Sequence[float]) -> float:
        """Returns the distance from a point to the box along the map's axes, or zero inside it."""
        return float(np.linalg.norm(np.clip(point, *self.corners) - point))

    def moved(self, move: Pose) -> Self:
        """Returns a copy that is transformed by `move`, and has no goal."""
        centre = rounded(transform(move, np.array(self.centre)))
        box = OrientedBox.at(move @ self.box.pose, self.box.size)
        return self.model_copy(update={"centre": centre, "box": box, "goal": None})


class Objects(BaseModel):
    """All objects of a map, as they are stored and exported."""

    model_config = ConfigDict(frozen=True)

    version: Literal[1] = 1
    next_id: int = 1  # an id is never reused
    objects: tuple[MapObject, ...] = ()
    unlisted: tuple[MapObject, ...] = ()  # of doubtful class, so only words and examples find them

    @property
    def all(self) -> tuple[MapObject, ...]:
        return self.objects + self.unlisted

    @classmethod
    def of(cls, things: Iterable[MapObject], listed: Container[int], next_id: int) -> Self:
        ordered = sorted(things, key=lambda thing: thing.id)
        return cls(
            next_id=next_id,
            objects=tuple(thing for thing in ordered if thing.id in listed),
            unlisted=tuple(thing for thing in ordered if thing.id not in listed),
        )

    def with_id(self, id: int) -> MapObject:
        """Returns the object that has this id, or has merged with it. Raises InputError if none."""
        for thing in self.all:
            if id in (thing.id, *thing.merged_ids):
                return thing
        raise InputError(f"The map has no object {id}. `pvmap query` lists the objects and ids.")

    def called(self, words: str) -> list[MapObject]:
        """Returns the objects that have this as their own name, in any case."""
        wanted = words.casefold().split()
        return [t for t in self.all if t.own_name and t.own_name.casefold().split() == wanted]

    def replaced(self, things: Iterable[MapObject]) -> Self:
        """Returns a copy with these in place of `all`, in the same order."""
        new, count = tuple(things), len(self.objects)
        return self.model_copy(update={"objects": new[:count], "unlisted": new[count:]})

    def having(self, field: str, values: Mapping[int, Any], default: Any = None) -> Self:
        """Returns a copy in which the objects have these values of a field, by id."""
        return self.replaced(
            thing.model_copy(update={field: values.get(thing.id, default)}) for thing in self.all
        )

    def moved(self, moves: dict[int, Pose]) -> Self:
        """Returns a copy in which each object has moved with its keyframe, or the next one kept."""
        if not (ids := sorted(moves)):
            return self.model_copy()
        rows = (min(bisect_left(ids, thing.keyframe), len(ids) - 1) for thing in self.all)
        return self.replaced(t.moved(moves[ids[r]]) for t, r in zip(self.all, rows, strict=True))


def rounded(values: Sequence[float] | np.ndarray) -> Point:
    """Rounds three lengths to millimetres."""
    x, y, z = (round(float(value), 3) for value in values)
    return x, y, z
