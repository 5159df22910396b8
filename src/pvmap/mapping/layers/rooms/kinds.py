"""Tells a room's kind from the views of it, the objects in it, and its shape."""

from collections.abc import Iterable

import numpy as np

from pvmap.mapping.layers.objects.records import MapObject
from pvmap.semantics.room_kinds import ROOM_KINDS

CORRIDOR, UNKNOWN_KIND = "corridor", "room"
TELLING = {  # the classes that are found in few kinds of room
    "bed": {"bedroom": 1.0},
    "night stand": {"bedroom": 0.5},
    "dresser": {"bedroom": 0.5},
    "sofa": {"living room": 1.0},
    "television": {"living room": 0.3},
    "refrigerator": {"kitchen": 1.0},
    "counter": {"kitchen": 0.4, "bathroom": 0.1},
    "sink": {"kitchen": 0.3, "bathroom": 0.3},
    "toilet": {"bathroom": 1.0},
    "bathtub": {"bathroom": 1.0},
    "shower curtain": {"bathroom": 0.7},
    "desk": {"office": 0.4, "home office": 0.3},
    "whiteboard": {"office": 0.3, "classroom": 0.3},
}
DOUBT_VIEWS = 2.0  # so many views' worth of doubt keeps a single one from deciding
OBJECTS_WEIGHT = 0.5  # of all objects together, against all views
MIN_SCORE, SURE_SCORE = 0.2, 0.75  # for a kind; and for a kind in spite of a corridor's shape
NARROW_KINDS = ("kitchen", "bathroom")  # may have that shape, with a door at each end
FOR_MEALS = ("kitchen", "dining room")


def kinds_of(thing: MapObject) -> np.ndarray:
    """Returns how much an object speaks for each of ROOM_KINDS."""
    told = TELLING.get(thing.name.casefold(), {})
    return thing.confidence * np.array([told.get(kind, 0.0) for kind in ROOM_KINDS])


def kind_of(votes: np.ndarray, things: Iterable[MapObject], is_passage: bool) -> str:
    """Returns the kind of a room, whose views' probabilities add up to `votes`.

    `is_passage` means that it has a corridor's shape.
    """
    told = sum(map(kinds_of, things), np.zeros(len(ROOM_KINDS)))
    scores = votes / (votes.sum() + DOUBT_VIEWS) + OBJECTS_WEIGHT * told / (told.sum() + 1)
    best = int(scores.argmax())
    # The views know no corridor, so they take one for some room. Objects must bear them out.
    is_furnished = ROOM_KINDS[best] in NARROW_KINDS and told[best] > 0
    if is_passage and not (is_furnished and (scores[best] >= SURE_SCORE or not votes.any())):
        return CORRIDOR
    return ROOM_KINDS[best] if scores[best] >= MIN_SCORE else UNKNOWN_KIND


def in_context(kind: str, things: Iterable[MapObject], neighbours: Iterable[str]) -> str:
    """Takes a bedroom that has a sofa, and leads to a place for meals, for a living room.

    One bed makes any view look like a bedroom's, also in a studio or beside a day bed.
    """
    has_sofa = any(thing.name.casefold() == "sofa" for thing in things)
    is_shared = has_sofa and any(other in FOR_MEALS for other in neighbours)
    return "living room" if kind == "bedroom" and is_shared else kind
