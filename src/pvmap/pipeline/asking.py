"""Answers the questions of `pvmap query` and of the query node."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pvmap.errors import InputError
from pvmap.mapping.layers.objects.records import MapObject
from pvmap.mapping.layers.rooms.kinds import UNKNOWN_KIND
from pvmap.mapping.layers.rooms.narrowing import in_room, next_to, plain, rooms_called, standing_on
from pvmap.mapping.layers.rooms.records import Room, Rooms
from pvmap.mapping.layers.rooms.user_names import KINDS, user_names
from pvmap.mapping.stored_map import Measure, Point
from pvmap.mapping.words.matching import members
from pvmap.mapping.words.sentences import parsed, without_article
from pvmap.pipeline.preparing import Preparer
from pvmap.semantics.room_kinds import ROOM_SYNONYMS
from pvmap.settings import GridSettings


class Question(NamedTuple):
    """What to find. Each field that is set narrows the answer."""

    text: str | None = None  # any words, or a sentence
    name: str = ""  # a class, or what may stand for one
    id: int | None = None
    room: str = ""
    on: str = ""
    near: str = ""
    box: tuple[Point, Point] | None = None
    by: Measure | None = None  # how to measure, if the nearest is to come first
    start: Sequence[float] | None = None  # by default, the last keyframe's position
    wants_rooms: bool = False  # in place of objects


@dataclass(frozen=True)
class Answer:
    """The objects or the rooms that fit a question, the best first."""

    things: list[MapObject] = field(default_factory=list)
    rooms: list[Room] = field(default_factory=list)
    scores: dict[int, float] = field(default_factory=dict)  # by id, for a text
    distances_m: dict[int, float] = field(default_factory=dict)  # by id, from `start`
    start: list[float] = field(default_factory=list)
    unreachable: int = 0  # how many more objects fit, to which no path leads


class Asker:
    """Asks a map, for the robot and the grid that the settings describe."""

    def __init__(self, preparer: Preparer, grid: GridSettings) -> None:
        self.preparer, self.stored, self.grid = preparer, preparer.stored, grid

    def prepared(self, question: Question) -> Question:
        """Returns the question as it is understood, and embeds what its answer needs.

        That writes to the map, so call it outside `StoredMap.snapshot`.
        """
        if question.start and not all(map(math.isfinite, question.start)):
            raise InputError("The point to measure from needs three numbers, in metres.")
        asked = self._understood(question)
        self.preparer.for_names([asked.name, asked.on, asked.near, *self.grid.keepout_names])
        if asked.room or asked.wants_rooms:
            self.preparer.for_rooms()
        if asked.text is not None:
            self.preparer.for_text(asked.text)
        return asked

    def answer(self, question: Question) -> Answer:
        """Answers a question that `prepared` has returned."""
        with self.stored.snapshot():
            if question.wants_rooms:
                return self._rooms(question)
            found = self._candidates(question)
            found = replace(found, things=self._narrowed(found.things, question))
            return self._nearest_first(found, question) if question.by else found

    def rooms(self) -> Rooms:
        """Returns all storeys and rooms, which is none if the map can have no grid."""
        return self.stored.scenes.named_rooms(self.grid)

    def _understood(self, question: Question) -> Question:
        is_name = self.stored.lexicon.is_name
        name, on, near = (
            each and without_article(each, is_name)
            for each in (question.name, question.on, question.near)
        )
        room = question.room and without_article(question.room, self._is_room)
        question = question._replace(name=name, on=on, near=near, room=room)
        if question.text is None:
            return question
        said = parsed(question.text, is_name, self._is_room)
        if room and said.room and plain(room) != plain(said.room):
            raise InputError(f"The question names two rooms: {said.room!r} and {room!r}.")
        return question._replace(
            text=said.thing or None,
            room=said.room or room,
            by=question.by or ("line" if said.wants_nearest else None),
            wants_rooms=not said.thing,
        )

    def _is_room(self, words: str) -> bool:
        names = (edit.name for edit in user_names(self.stored.file).values() if edit.name)
        return plain(words) in {*KINDS, *ROOM_SYNONYMS, *map(plain, names)} - {UNKNOWN_KIND}

    def _rooms(self, question: Question) -> Answer:
        rooms = self.stored.rooms(self.grid)
        rooms = rooms_called(rooms, question.room) if question.room else rooms
        if not question.by:
            return Answer(rooms=rooms)
        start = self._start(question)
        return Answer(rooms=sorted(rooms, key=lambda r: math.dist(r.centre, start)), start=start)

    def _candidates(self, question: Question) -> Answer:
        if question.id is not None:
            return Answer([self.stored.object(question.id, self.grid)])
        if question.text is None:
            return Answer(self.stored.objects(question.name, settings=self.grid))
        matches = self.stored.matches(question.text, self.grid)
        things = members(matches) if question.by else [match.thing for match in matches]
        return Answer(things, scores={thing.id: round(score, 3) for score, thing in matches})

    def _narrowed(self, things: list[MapObject], question: Question) -> list[MapObject]:
        stored, grid = self.stored, self.grid
        if question.room:
            things = in_room(things, stored.rooms(grid), question.room)
        if question.on:
            among = stored.objects_with_goals(grid).all
            things = standing_on(things, stored.objects(question.on, settings=grid), among)
        if question.near:
            things = next_to(things, stored.objects(question.near, settings=grid))
        return stored.touching(things, question.box) if question.box else things

    def _nearest_first(self, found: Answer, question: Question) -> Answer:
        start = self._start(question)
        ranked = self.stored.nearest_first(found.things, start, question.by or "line", self.grid)
        return replace(
            found,
            things=[thing for _, thing in ranked],
            distances_m={thing.id: round(length_m, 3) for length_m, thing in ranked},
            start=start,
            unreachable=len(found.things) - len(ranked),
        )

    def _start(self, question: Question) -> list[float]:
        if question.start:
            return list(question.start)
        poses = self.stored.camera_poses()
        return poses[-1][:3, 3].round(3).tolist() if poses else [0.0, 0.0, 0.0]
