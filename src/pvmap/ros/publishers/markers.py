"""Objects, rooms, answers and the robot, as RViz's markers."""

from collections.abc import Sequence

import numpy as np
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from pvmap.export.object_style import (
    caption,
    common_labels,
    goal_arrow,
    inner_lines,
    legible,
    object_colours,
    room_colours,
    room_lines,
    room_sign,
)
from pvmap.export.splatting import BACKGROUND
from pvmap.export.view.signs import Sign
from pvmap.geometry.up import Z
from pvmap.mapping.layers.objects.records import MapObject, Objects
from pvmap.mapping.layers.rooms.records import Room
from pvmap.mapping.voxels.arrays import Voxels
from pvmap.ros.publishers.shapes import WHITE, Drawing
from pvmap.semantics.classes import ClassTable

LINE_M, SHAFT_M = 0.015, 0.04
MIN_TEXT_M, MAX_TEXT_M, LEGEND_TEXT_M, ROOM_TEXT_M = 0.05, 0.14, 0.2, 0.3
TEXT_SHARE = 0.18  # of the box's longest side, so that the names of small things do not pile up
STEM_SHARE = 0.07  # of a sign's height
ANSWER, ROBOT, UNSURE_ROBOT = (255, 235, 0), (0, 240, 255), (150, 150, 150)
QUESTION_M, MAX_RUNNERS_UP = 0.2, 9
# Two triangles, a unit long, that point along x from the origin.
DART = np.array([(6, 0, 0), (-4, 4, 0), (-2, 0, 0), (6, 0, 0), (-2, 0, 0), (-4, -4, 0)]) / 10
RIM = 1.35  # the size of the dark dart under a bright one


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
    drawing, colours = Drawing(header), object_colours([thing.id for thing in objects.objects])
    for thing, rgb in zip(objects.objects, colours, strict=True):
        height_m = min(max(TEXT_SHARE * max(thing.box.size), MIN_TEXT_M), MAX_TEXT_M)
        drawing.box("boxes", thing.id, rgb, thing.box, LINE_M)
        drawing.text("names", thing.id, WHITE, caption(thing), _over(thing, up, height_m), height_m)
        if thing.goal:
            drawing.arrow("goals", thing.id, rgb, goal_arrow(thing, floors_m), SHAFT_M)
    for room, rgb in zip(rooms, room_colours(rooms), strict=True):
        drawing.lines("rooms", room.id, rgb, _ends(room_lines(room)), SHAFT_M)
        drawing.text("room_names", room.id, rgb, caption(room), room_sign(room), ROOM_TEXT_M)
    corner = voxels.centres.min(axis=0, initial=0) - 0.5 * (1 - np.abs(up))
    for row, label in enumerate(reversed(common_labels(voxels.labels))):
        at, name = corner + up * 1.3 * LEGEND_TEXT_M * row, classes.names[label]
        drawing.text("legend", label, classes.palette[label], name, at, LEGEND_TEXT_M)
    return drawing.message()


def sign_markers(
    header: Header,
    names: Sequence[Sign],
    room_names: Sequence[Sign],
    rooms: Sequence[Room],
    question: Sign | None,
) -> MarkerArray:
    """Returns the view's few names, its rooms, and the last question."""
    drawing, signs = Drawing(header), {sign.id: sign for sign in room_names}
    for index, (room, rgb) in enumerate(zip(rooms, room_colours(rooms), strict=True)):
        if lines := inner_lines(room):
            drawing.lines("rooms", room.id, rgb, _ends(lines), 2 * LINE_M)
        if sign := signs.get(room.id):
            pale = np.average([rgb, WHITE], axis=0, weights=(1, 2))
            drawing.bold("room_names", index, pale, sign.text, sign.middle, sign.height_m)
    for sign in filter(None, [question, *names]):
        rgb = ANSWER if sign is question else WHITE
        stem = np.array([sign.foot, sign.middle - 0.8 * sign.height_m * Z])
        drawing.lines("stems", sign.id, rgb, stem, STEM_SHARE * sign.height_m)
        drawing.bold("names", sign.id, rgb, sign.text, sign.middle, sign.height_m)
    return drawing.message()


def answer_markers(
    header: Header,
    question: str,
    things: Sequence[MapObject],
    up: np.ndarray,
    floors_m: list[float],
) -> MarkerArray:
    """Returns the best answer's box and goal under the question, and the next ones' boxes."""
    drawing = Drawing(header)
    for best in things[:1]:
        drawing.box("best", best.id, ANSWER, best.box, SHAFT_M)
        words, at = legible(question, caption(best)), _over(best, up, QUESTION_M / 2)
        drawing.text("question", best.id, ANSWER, words, at, QUESTION_M)
        if best.goal:
            tail, tip = goal_arrow(best, floors_m)
            _dart(drawing, "goal", ANSWER, tail, 1.5 * (tip - tail))
    for thing in things[1 : 1 + MAX_RUNNERS_UP]:
        drawing.box("others", thing.id, ANSWER, thing.box, LINE_M / 2)
    return drawing.message()


def robot_markers(
    header: Header, position: np.ndarray, ahead: np.ndarray, length_m: float, is_current: bool
) -> MarkerArray:
    """Returns a level dart at the sensor, which points the way that it looks."""
    drawing, yaw = Drawing(header), np.arctan2(ahead[1], ahead[0])
    along = length_m * np.array([np.cos(yaw), np.sin(yaw), 0])
    _dart(drawing, "robot", ROBOT if is_current else UNSURE_ROBOT, position, along)
    return drawing.message()


def _dart(
    drawing: Drawing, ns: str, rgb: tuple[int, int, int], at: np.ndarray, along: np.ndarray
) -> None:
    corners = DART @ np.array([along, np.cross(Z, along), Z])
    drawing.triangles(ns, 0, BACKGROUND, at + RIM * corners)
    drawing.triangles(ns, 1, rgb, at + corners + 0.02 * np.linalg.norm(along) * Z)


def _ends(lines: list[np.ndarray]) -> np.ndarray:
    return np.vstack([line.repeat(2, axis=0)[1:-1] for line in lines])


def _over(thing: MapObject, up: np.ndarray, height_m: float) -> np.ndarray:
    return thing.box.centre + up * (thing.box.size[2] / 2 + height_m)
