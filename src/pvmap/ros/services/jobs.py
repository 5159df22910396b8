"""What each service does with the map. A job fills in its response, and returns the message."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

import numpy as np
from pvmap_interfaces import msg
from pvmap_interfaces.srv import EditMap, FindObjects, GetRooms, Teach, WhatIsAt
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from pvmap.mapping.map_summary import history
from pvmap.pipeline.asking import Answer, Asker, Question
from pvmap.ros.publishers.markers import answer_markers
from pvmap.ros.services import requests, responses

TOP_CLASSES = 5


def find_objects(
    asker: Asker,
    request: FindObjects.Request,
    response: FindObjects.Response,
    robot: list[float] | None,
    show: Callable[[MarkerArray], None],
) -> str:
    stored, frame = asker.stored, response.header.frame_id
    requests.check_frame(request.frame_id, frame)
    question = asker.prepared(requests.question_of(request, robot))
    with stored.snapshot():
        answer, among, up = asker.answer(question), asker.rooms(), stored.up().direction
    message, limit = responses.summary(answer), request.limit or None
    answer = replace(answer, things=answer.things[:limit], rooms=answer.rooms[:limit])
    response.objects = responses.objects(answer, among, frame)
    response.rooms, response.start = responses.rooms(answer.rooms, frame), answer.start
    words = request.text or request.class_name
    show(answer_markers(Header(frame_id=frame), words, answer.things, up, among.floors_m))
    if question.by and not question.start:
        message += " Distances are from the last keyframe, as no pose of the robot has come."
    return message


def what_is_at(asker: Asker, request: WhatIsAt.Request, response: WhatIsAt.Response) -> str:
    requests.check_frame(request.frame_id, response.header.frame_id)
    stored, point = asker.stored, requests.numbers(request.point, "point", 3)
    asker.prepared(Question())  # for the words to keep out of, on which the rooms depend
    with stored.snapshot():
        voxel, response.occupancy = stored.at(point), stored.occupancy(point)
        (room,) = asker.rooms().at(np.array([point]))
    if voxel:
        likeliest = dict(islice(voxel.probabilities.items(), TOP_CLASSES))
        response.classes, response.probabilities = [*likeliest], [*likeliest.values()]
        response.object_id = voxel.object
    if room:
        response.room_id, response.room = room.id, room.name
    surface = f" The nearest surface is of the class {voxel.name}." if voxel else ""
    return f"That point is {response.occupancy}.{surface}"


def get_rooms(asker: Asker, request: GetRooms.Request, response: GetRooms.Response) -> str:
    answer = asker.answer(asker.prepared(Question(room=request.room, wants_rooms=True)))
    response.rooms = responses.rooms(answer.rooms, response.header.frame_id)
    return responses.summary(answer) if answer.rooms else "No room has been found."


def teach(asker: Asker, request: Teach.Request, response: Teach.Response) -> str:
    lexicon, name, pictures = asker.stored.lexicon, request.name, requests.examples_of(request)
    message = ""
    if request.forget:
        lexicon.forget(name)
        message = f"The name {name!r} is forgotten."
    elif name:
        asker.prepared(Question())  # first, as a job that is refused here must have taught nothing
        count = asker.preparer.words.teach(name, request.ids, pictures)
        with asker.stored.snapshot():
            fitting = Answer(asker.stored.objects(name, settings=asker.grid))
            response.objects = responses.objects(fitting, asker.rooms(), response.header.frame_id)
        message = f"Examples of {name!r}: {count}. {responses.summary(fitting)}"
    response.names = list(lexicon.taught())
    return message or f"Taught names: {len(response.names)}."


def edit_map(
    asker: Asker, request: EditMap.Request, response: EditMap.Response, frame: str, has_mapper: bool
) -> str:
    from pvmap.pipeline.editing import make_edit, undo_edit  # large, and seldom needed

    requests.check_frame(request.frame_id, frame)
    stored, grid, message = asker.stored, asker.grid, ""
    if (edit := requests.edit_of(request, grid)) or request.undo:
        asker.prepared(Question())
        stored.file.close()  # a writer can leave the file without logs only if it is alone
        if edit:
            outcome = make_edit(stored.path, edit, grid, has_mapper)
        else:
            outcome = undo_edit(stored.path, request.number or None, grid, has_mapper)
        stored.file.open(stored.path)
        response.number = outcome.number
        message = f"{'Edit' if edit else 'Undid edit'} {outcome.number}: {outcome.edit.text}."
        if not outcome.is_applied:
            message += " That is stored, but the mapper has yet to apply it."
    with stored.snapshot():
        found = history(stored.file, stored.object_list())
    response.edits = [
        msg.Edit(number=each["number"], text=each["text"], state=each["state"])
        for each in found["edits"]
    ]
    response.sessions = [
        msg.Session(**each | {"started": each["started"] or ""}) for each in found["sessions"]
    ]
    return message or f"Edits in force: {len(response.edits)}."
