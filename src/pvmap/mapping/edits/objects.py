"""Gives objects the names and classes that the user has given, after each search."""

from collections.abc import Iterable, Sequence

import numpy as np

from pvmap.mapping.edits.anchor import Poses
from pvmap.mapping.edits.records import ObjectEdit
from pvmap.mapping.layers.objects.association import PART_OF, SLACK_M
from pvmap.mapping.layers.objects.records import MapObject, Objects
from pvmap.semantics.classes import STRUCTURE, ClassTable

SAME_PLACE = 0.3  # the intersection over union of two boxes


def subject_of(edit: ObjectEdit, things: Sequence[MapObject], poses: Poses) -> MapObject | None:
    """Returns the object that has the edit's id, or else the one that has taken its place."""
    if found := [thing for thing in things if thing.id == edit.thing.id]:
        return found[0]
    if not things:
        return None
    corners = edit.thing.moved(edit.anchor.move(poses)).box.corners
    low, high = corners.min(axis=0) - SLACK_M, corners.max(axis=0) + SLACK_M
    boxes = np.array([thing.corners for thing in things])
    lows, highs = boxes[:, 0] - SLACK_M, boxes[:, 1] + SLACK_M
    shared = (np.minimum(high, highs) - np.maximum(low, lows)).clip(0).prod(axis=1)
    own_m3 = (high - low).prod()
    ious = shared / (own_m3 + (highs - lows).prod(axis=1) - shared)
    is_alike = np.isin([thing.name for thing in things], [edit.thing.name, edit.label])
    ious *= (ious > SAME_PLACE) | is_alike & (shared > PART_OF * own_m3)
    return things[int(ious.argmax())] if ious.any() else None


def as_edited(
    objects: Objects, edits: Iterable[ObjectEdit], classes: ClassTable, poses: Poses
) -> Objects:
    """Returns the objects with these edits, of which the later ones count."""
    things = {thing.id: thing.model_copy(update={"own_name": ""}) for thing in objects.all}
    listed = {thing.id for thing in objects.objects}
    for edit in edits:
        if not (subject := subject_of(edit, objects.all, poses)):
            continue
        update: dict[str, object] = {"own_name": edit.name} if edit.name else {}
        if edit.label and (channel := classes.find_channel(edit.label)) is not None:
            kind = classes.classes[channel]
            update |= {"label": kind.id, "name": kind.name, "confidence": 1.0}
        things[subject.id] = thing = things[subject.id].model_copy(update=update)
        (listed.discard if thing.name.casefold() in STRUCTURE else listed.add)(thing.id)
    return Objects.of(things.values(), listed, objects.next_id)
