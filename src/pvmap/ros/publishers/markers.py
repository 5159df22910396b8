"""Objects and rooms as RViz shows them: boxes, outlines, names, goals and a legend."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from geometry_msgs.msg import Point, Quaternion, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from pvmap.export.object_style import (
    caption,
    goal_arrow,
    object_colours,
    room_colours,
    room_lines,
    room_sign,
)
from pvmap.mapping.layers.objects.records import UNIT_CUBE, MapObject, Objects, OrientedBox
from pvmap.mapping.layers.rooms.records import Room
from pvmap.mapping.voxels.arrays import Voxels
from pvmap.semantics.classes import ClassTable

LINE_M, SHAFT_M, HEAD_M = 0.015, 0.04, 0.11
MIN_TEXT_M, MAX_TEXT_M, LEGEND_TEXT_M, ROOM_TEXT_M = 0.05, 0.14, 0.2, 0.3
TEXT_SHARE = 0.18  # of the box's longest side, so that the names of small things do not pile up
SPACE_SHARE = 0.4  # of the text's height
LEGEND_SHARE = 0.002
WHITE = ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0)
# The ends of a box's twelve edges. An edge joins two corners whose indices differ in one bit.
EDGES = UNIT_CUBE[np.ravel([(a, b) for a, b in combinations(range(8), 2) if a ^ b in (1, 2, 4)])]


def markers(
    header: Header,
    objects: Objects,
    voxels: Voxels,
    classes: ClassTable,
    up: np.ndarray,
    floors_m: list[float],
    rooms: Sequence[Room] = (),
) -> MarkerArray:
    """Returns each object's box, name and goal, the rooms, and a legend of the common classes."""
    shown = [Marker(header=header, action=Marker.DELETEALL)]
    colours = object_colours([thing.id for thing in objects.objects])
    for thing, rgb in zip(objects.objects, colours, strict=True):
        box, common = thing.box, {"header": header, "id": thing.id, "color": _colour(rgb)}
        height_m = min(max(TEXT_SHARE * max(box.size), MIN_TEXT_M), MAX_TEXT_M)
        above = box.centre + up * (box.size[2] / 2 + height_m)
        shown.append(_outline(Marker(ns="boxes", **common), box))
        name = Marker(header=header, ns="names", id=thing.id, color=WHITE)  # unlike its object
        shown.append(_text(name, caption(thing), above, height_m))
        if thing.goal:
            shown.append(_arrow(Marker(ns="goals", **common), goal_arrow(thing, floors_m)))
    return MarkerArray(
        markers=[*shown, *_rooms(header, rooms), *_legend(header, voxels, classes, up)]
    )


def answer_markers(
    header: Header,
    question: str,
    things: Sequence[MapObject],
    up: np.ndarray,
    floors_m: list[float],
) -> MarkerArray:
    """Returns the boxes of the things that answer a question, and the first one's goal."""
    shown = [Marker(header=header, action=Marker.DELETEALL)]
    for thing in things:
        shown.append(
            _outline(Marker(header=header, ns="boxes", id=thing.id, color=WHITE), thing.box)
        )
    for best in things[:1]:
        common = {"header": header, "id": best.id, "color": WHITE}
        above = best.box.centre + up * (best.box.size[2] / 2 + ROOM_TEXT_M)
        words = question.strip() or caption(best)
        shown.append(_text(Marker(ns="question", **common), words, above, ROOM_TEXT_M))
        if best.goal:
            shown.append(_arrow(Marker(ns="goal", **common), goal_arrow(best, floors_m)))
    return MarkerArray(markers=shown)


def _rooms(header: Header, rooms: Sequence[Room]) -> Iterator[Marker]:
    for room, rgb in zip(rooms, room_colours(rooms), strict=True):
        common = {"header": header, "id": room.id, "color": _colour(rgb)}
        ends = np.vstack([line.repeat(2, axis=0)[1:-1] for line in room_lines(room)])
        lines = {"type": Marker.LINE_LIST, "points": _points(ends), "scale": Vector3(x=SHAFT_M)}
        yield Marker(ns="rooms", **common, **lines)
        yield _text(Marker(ns="room_names", **common), caption(room), room_sign(room), ROOM_TEXT_M)


def _legend(
    header: Header, voxels: Voxels, classes: ClassTable, up: np.ndarray
) -> Iterator[Marker]:
    counts, palette = np.bincount(voxels.labels), classes.palette
    labels = [int(id) for id in np.argsort(counts) if counts[id] > LEGEND_SHARE * len(voxels)]
    corner = voxels.centres.min(axis=0, initial=0).astype(float)
    for row, label in enumerate(labels):
        at = corner - 0.5 * (1 - np.abs(up)) + up * 1.3 * LEGEND_TEXT_M * row
        marker = Marker(header=header, ns="legend", id=label, color=_colour(palette[label]))
        yield _text(marker, classes.names[label], at, LEGEND_TEXT_M)


def _outline(marker: Marker, box: OrientedBox) -> Marker:
    marker.type, marker.points, marker.scale.x = Marker.LINE_LIST, _points(EDGES * box.size), LINE_M
    (marker.pose.position,) = _points(np.array([box.centre]))
    marker.pose.orientation = Quaternion(**dict(zip("xyzw", box.orientation, strict=True)))
    return marker


def _text(marker: Marker, words: str, at: np.ndarray, height_m: float) -> Marker:
    marker.type, marker.text = Marker.TEXT_VIEW_FACING, words
    (marker.pose.position,) = _points(at[None])
    # Without x, RViz makes each space as wide as in text that is a metre high.
    marker.scale = Vector3(x=SPACE_SHARE * height_m, z=height_m)
    return marker


def _arrow(marker: Marker, ends: np.ndarray) -> Marker:
    marker.type, marker.points = Marker.ARROW, _points(ends)
    marker.scale = Vector3(x=SHAFT_M, y=HEAD_M, z=HEAD_M)
    return marker


def _points(points: np.ndarray) -> list[Point]:
    return [Point(x=x, y=y, z=z) for x, y, z in points.tolist()]


def _colour(rgb: np.ndarray) -> ColorRGBA:
    red, green, blue = (rgb / 255).tolist()
    return ColorRGBA(r=red, g=green, b=blue, a=1.0)
