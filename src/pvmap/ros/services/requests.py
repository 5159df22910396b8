"""Turns the requests of services into questions, examples and edits, or says what is wrong."""

from collections.abc import Sequence
from functools import partial
from typing import get_args

import numpy as np
from pvmap_interfaces.srv import EditMap, FindObjects, Teach

from pvmap.errors import InputError
from pvmap.mapping.edits import requests
from pvmap.mapping.edits.requests import Request
from pvmap.mapping.stored_map import Measure
from pvmap.pipeline.asking import Question
from pvmap.recordings.image_messages import decode_colour
from pvmap.recordings.messages import frame_name
from pvmap.settings import GridSettings

EDITS: tuple[set[str], ...] = (
    {"id", "name"},
    {"id", "label"},
    {"id", "name", "label"},
    {"room", "name"},
    {"room", "label"},
    {"room", "name", "label"},
    {"id", "erase"},
    {"box", "erase"},
    {"box", "crop"},
    {"drop_session"},
    {"undo"},
    {"undo", "number"},
    set(),
)  # the fields that may be set together


def check_frame(frame_id: str, map_frame: str) -> None:
    if frame_id and frame_name(frame_id) != map_frame:
        raise InputError(
            f"The request is in the frame {frame_id!r}. Transform it to the map's, {map_frame!r}."
        )


def numbers(values: Sequence[float], field: str, count: int) -> list[float]:
    """Returns a point's three numbers, or a box's six."""
    if len(values) != count or not np.isfinite(values).all():
        meaning = "x, y and z" if count == 3 else "x, y and z of two corners"
        raise InputError(f"{field} must be {count} numbers in metres: {meaning}.")
    return list(values)


def question_of(request: FindObjects.Request, robot: list[float] | None) -> Question:
    """Returns the question, which measures from the robot unless the request has a start."""
    if bool(request.text) + bool(request.class_name) + bool(request.id) > 1:
        raise InputError("Set only one of text, class_name and id.")
    if request.nearest not in ("", *get_args(Measure)):
        raise InputError(f"nearest must be 'line' or 'path', not {request.nearest!r}.")
    box = numbers(request.box, "box", 6) if request.box else None
    start = numbers(request.start, "start", 3) if request.start else None
    return Question(
        text=request.text or None,
        name=request.class_name,
        id=request.id or None,
        room=request.room,
        on=request.on,
        near=request.near,
        box=(box[:3], box[3:]) if box else None,
        by=request.nearest or ("line" if start else None),
        start=start or robot,
    )


def examples_of(request: Teach.Request) -> list[tuple[np.ndarray, list[int]]]:
    """Returns each picture with its box: left, top, right and bottom."""
    has_examples = bool(request.ids or request.pictures or request.boxes)
    if has_examples and request.forget:
        raise InputError("Either give examples, or forget the name.")
    if (has_examples or request.forget) and not request.name:
        raise InputError("Set name to what the thing is called.")
    if request.boxes and len(request.boxes) != len(request.pictures):
        raise InputError("Give one box for each picture, or none at all.")
    images = [decode_colour(picture) for picture in request.pictures]
    boxes = [
        [box.x_offset, box.y_offset, box.x_offset + box.width, box.y_offset + box.height]
        for box in request.boxes
    ]
    boxes = boxes or [[0, 0, *image.shape[1::-1]] for image in images]
    return list(zip(images, boxes, strict=True))


def edit_of(request: EditMap.Request, grid: GridSettings) -> Request | None:
    """Returns the edit that is asked for, or None if the request only undoes or lists."""
    unset = EditMap.Request()
    fields = request.get_fields_and_field_types().keys() - {"frame_id"}
    if (given := {f for f in fields if getattr(request, f) != getattr(unset, f)}) not in EDITS:
        raise InputError(
            "Do one thing at a time: the name or label of an id or a room, erase an id or a box, "
            f"crop to a box, drop_session, or undo. This request sets {', '.join(sorted(given))}."
        )
    name, label = request.name or None, request.label or None
    if request.room:
        return partial(requests.about_room, room=request.room, name=name, kind=label, grid=grid)
    if request.id and request.erase:
        return partial(requests.erase_object, id=request.id)
    if request.id:
        return partial(requests.about_object, id=request.id, name=name, label=label)
    if request.box:
        return partial(requests.crop if request.crop else requests.erase_box, box=list(request.box))
    if "drop_session" in given:
        return partial(requests.drop_session, number=request.drop_session)
    return None
