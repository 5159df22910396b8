"""Chooses a few names, and hangs each where it covers no other and nothing hides it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pvmap.export.object_style import is_prominent, legible
from pvmap.export.surfels import Surfels
from pvmap.export.view.perspective import EDGES, Perspective, window_height_m
from pvmap.geometry.up import Z
from pvmap.mapping.layers.objects.records import MapObject
from pvmap.mapping.layers.rooms.records import Room

MAX_NAMES, MAX_OF_A_CLASS = 12, 2
NAME_HEIGHT, ROOM_HEIGHT, QUESTION_HEIGHT = 0.026, 0.032, 0.04  # of the window's
LETTER_WIDTH, CAPITAL_WIDTH, APART = 0.5, 0.65, 0.3  # of the text's height
LIFTS = np.arange(1.0, 7)  # at which a sign may hang over its foot, in its own heights
ROOM_FOOT_M = 0.5


class Sign(NamedTuple):
    """A name in the air, over the place that it stands for."""

    id: int
    text: str
    foot: np.ndarray
    middle: np.ndarray
    height_m: float


class Signs:
    """The signs of one view. Each takes room from those that come after it."""

    def __init__(self, shown: Surfels, view: Perspective) -> None:
        self._shown, self._view = shown, view
        self._surface = view.project(shown.sample().points)
        self._taken = np.zeros((0, 2, 2))  # the middle and the half size of each, in the window

    def keep_clear_of(self, points: np.ndarray) -> None:
        places = self._view.project(points)
        self._take((places.min(axis=0) + places.max(axis=0)) / 2, np.ptp(places[:, :2], axis=0) / 2)

    def of_question(self, id: int, text: str, foot: np.ndarray) -> Sign:
        """Returns a large sign, which stands on its foot if there is no room over that."""
        height_m = float(QUESTION_HEIGHT * window_height_m(self._view.project(foot)[2]))
        return self._hang(id, text, foot, QUESTION_HEIGHT) or Sign(id, text, foot, foot, height_m)

    def of_rooms(self, rooms: Iterable[Room]) -> list[Sign]:
        signs = [
            self._hang(
                room.id,
                legible(room.name, room.kind).upper(),
                room.centre + ROOM_FOOT_M * Z,
                ROOM_HEIGHT,
            )
            for room in sorted(rooms, key=lambda room: -room.area_m2)
        ]
        return list(filter(None, signs))

    def of_objects(self, things: Sequence[MapObject]) -> list[Sign]:
        signs = list[Sign]()
        parts = self._shown.where(self._shown.objects > 0)
        for thing in _by_interest(things, parts.objects):
            points = parts.points[parts.objects == thing.id]
            top = points[points[:, 2] >= np.percentile(points[:, 2], 70)]
            foot = top[np.square(top - top.mean(axis=0)).sum(axis=1).argmin()]
            text = legible(thing.own_name, thing.name)
            signs += filter(None, [self._hang(thing.id, text, foot, NAME_HEIGHT)])
            if len(signs) == MAX_NAMES:
                break
        return signs

    def _hang(self, id: int, text: str, foot: np.ndarray, height: float) -> Sign | None:
        half, step_m = _half_size(text, height), window_height_m(self._view.project(foot)[2])
        for middle in foot + np.outer(LIFTS * 1.5 * height * step_m, Z):
            place = self._view.project(middle)
            overlaps = np.abs(self._taken[:, 0] - place[:2]) < self._taken[:, 1] + half
            is_behind = (np.abs(self._surface[:, :2] - place[:2]) < half).all(axis=1)
            is_free = not overlaps.all(axis=1).any() and (np.abs(place[:2]) + half < EDGES).all()
            if is_free and (self._surface[is_behind, 2] > place[2]).all():
                self._take(place, half)
                return Sign(id, text, foot, middle, float(height * window_height_m(place[2])))
        return None

    def _take(self, place: np.ndarray, half: np.ndarray) -> None:
        self._taken = np.append(self._taken, [(place[:2], half)], axis=0)


def _by_interest(things: Sequence[MapObject], owners: np.ndarray) -> list[MapObject]:
    """Puts first what the user has named, and then the largest thing of each class."""
    voxels = dict(zip(*(a.tolist() for a in np.unique(owners, return_counts=True)), strict=True))
    shown = (thing for thing in things if thing.id in voxels and is_prominent(thing))
    ranks, of_class = list[tuple[int, MapObject]](), Counter[str]()
    for thing in sorted(shown, key=lambda thing: -voxels[thing.id] * thing.confidence):
        if thing.own_name:
            ranks.append((0, thing))
        elif of_class[thing.name] < MAX_OF_A_CLASS and not thing.name.startswith("other"):
            of_class[thing.name] += 1
            ranks.append((of_class[thing.name], thing))
    return [thing for _, thing in sorted(ranks, key=lambda pair: pair[0])]


def _half_size(text: str, height: float) -> np.ndarray:
    width = len(text) * (CAPITAL_WIDTH if text.isupper() else LETTER_WIDTH)
    return height * (np.array([width, 1]) + APART) / 2
