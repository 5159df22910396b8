"""All separate things of a map, with those whose class is in doubt."""

from collections.abc import Container, Iterable
from typing import Self

from pvmap.geometry.poses import Pose
from pvmap.mapping.layers.objects.records import MapObject, Objects


class Candidates(Objects):
    """The listed objects, and the unlisted ones, which only words and taught names find."""

    unlisted: tuple[MapObject, ...] = ()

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

    def moved(self, moves: dict[int, Pose]) -> Self:
        things = Objects(objects=self.all).moved(moves).objects
        return self.of(things, {thing.id for thing in self.objects}, self.next_id)
