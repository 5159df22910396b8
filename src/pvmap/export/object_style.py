"""How objects and rooms look, alike in the preview, in Rerun and in RViz."""

import re
import unicodedata
from collections.abc import Sequence

import cv2
import numpy as np

from pvmap.mapping.layers.grid_layer import storey_under
from pvmap.mapping.layers.objects.records import MapObject
from pvmap.mapping.layers.rooms.records import Room
from pvmap.semantics.classes import GOLDEN_RATIO

NO_OBJECT = (160, 164, 174)
# Ids with like hues are a Fibonacci number apart. Under 144, none is a multiple of both lengths.
SATURATIONS, VALUES = np.array([0.78, 0.62, 0.46]), np.array([0.84, 1.0])
ARROW_M, OVER_FLOOR_M, SIGN_M = 0.3, 0.05, 2.2
CELL_M, INSET_CELLS = 0.05, 4
LARGE_M, UNNAMED = 0.4, "other prop"
MAX_LETTERS, MIN_SHARE = 40, 0.002  # the latter of the voxels, for a class to be in a legend


def object_colours(ids: Sequence[int] | np.ndarray) -> np.ndarray:
    """Returns an RGB colour (n, 3) for each id, unlike those of nearby ids. That of 0 is grey."""
    distinct, rows = np.unique(np.asarray(ids, np.int64), return_inverse=True)
    sectors = (6 * GOLDEN_RATIO * distinct[:, None] + (5, 3, 1)) % 6  # as in HSV to RGB
    absent = np.minimum(sectors, 4 - sectors).clip(0, 1)
    colours = VALUES[distinct % 2, None] * (1 - SATURATIONS[distinct % 3, None] * absent)
    colours = np.where(distinct[:, None], np.rint(255 * colours), NO_OBJECT)
    return colours.astype(np.uint8).take(rows, axis=0)


def is_prominent(thing: MapObject) -> bool:
    """Returns whether it is worth naming in a crowded view: it is large, and its name tells."""
    return bool(thing.own_name) or (sorted(thing.box.size)[1] >= LARGE_M and thing.name != UNNAMED)


def caption(thing: MapObject | Room) -> str:
    own_name = thing.own_name if isinstance(thing, MapObject) else ""
    return f"{own_name or thing.name} {thing.id}"


def legible(text: str, otherwise: str = "?") -> str:
    """Returns one short line of ASCII, which is all that RViz's font has.

    It is never blank, as RViz does not survive a text without letters.
    """
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    line = re.sub(r"[^ -~]", "?", " ".join("".join(letters).split()))
    if not line.strip("? "):
        return legible(otherwise) if otherwise != "?" else otherwise
    return line if len(line) <= MAX_LETTERS else f"{line[: MAX_LETTERS - 3]}..."


def common_labels(labels: np.ndarray) -> list[int]:
    """Returns the ids of the classes that a legend should list, from the commonest."""
    counts = np.bincount(labels)
    return [id for id in np.argsort(-counts).tolist() if counts[id] > MIN_SHARE * len(labels)]


def room_colours(rooms: Sequence[Room]) -> np.ndarray:
    """Returns a colour for each room, by its rank, as two of their scattered ids may look alike."""
    return object_colours(range(2, len(rooms) + 2))  # the first hue would be the path's blue


def room_lines(room: Room) -> list[np.ndarray]:
    """Returns a room's outline and holes as closed lines (n, 3), just over its floor."""
    z = room.centre[2] + OVER_FLOOR_M
    return [
        np.array([(x, y, z) for x, y in ring + ring[:1]]) for ring in (room.outline, *room.holes)
    ]


def inner_lines(room: Room) -> list[np.ndarray]:
    """Returns closed lines (n, 3) a little inside a room's outline, which its walls would hide."""
    corner = np.min(room.outline, axis=0) - CELL_M
    rings = [np.rint((ring - corner) / CELL_M).astype(np.int32) for ring in room.rings]
    floor = np.zeros(rings[0].max(axis=0)[::-1] + 2, np.uint8)
    inner = cv2.erode(cv2.fillPoly(floor, rings, [1]), np.ones((2 * INSET_CELLS + 1,) * 2))
    contours, _ = cv2.findContours(inner, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    lines = (cv2.approxPolyDP(each, 2, True)[:, 0] * CELL_M + corner for each in contours)
    z = room.centre[2] + OVER_FLOOR_M
    return [np.insert(np.vstack([line, line[:1]]), 2, z, axis=1) for line in lines if len(line) > 2]


def room_sign(room: Room) -> np.ndarray:
    """Returns where a room's name hangs in a 3D view: over its furniture."""
    return np.add(room.centre, (0, 0, SIGN_M))


def goal_arrow(thing: MapObject, floors_m: list[float]) -> np.ndarray:
    """Returns the tail and the tip (2, 3) of the goal's arrow, just over its storey's floor."""
    assert thing.goal
    x, y, yaw = thing.goal
    z = floors_m[storey_under(floors_m, thing.box.centre[2])] + OVER_FLOOR_M
    return np.array([(x, y, z), (x + ARROW_M * np.cos(yaw), y + ARROW_M * np.sin(yaw), z)])
