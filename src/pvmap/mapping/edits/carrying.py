"""Carries edits over to a map that is made anew from the same keyframes."""

import logging
from collections.abc import Mapping
from typing import Any

from pvmap.mapping.edits.anchor import Anchor
from pvmap.mapping.edits.journal import all_edits, edits_of, put_edit, put_undone
from pvmap.mapping.edits.records import ObjectEdit, Removal
from pvmap.mapping.layers.objects.best_view import Viewpoints
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.mapping.store.map_file import MapFile

logger = logging.getLogger(__name__)


def carry_edits(
    source: MapFile, to: MapFile, placed: Mapping[int, Keyframe], same_objects: bool
) -> None:
    """Puts a map's edits into another file, whose writer will apply them.

    `placed` has the new keyframes by their old ids. `same_objects` tells that the objects have kept
    their ids. An edit that two copies of a map share is carried once.
    """
    keyframes, known = source.keyframes(), all_edits(to)
    views, kept = Viewpoints(keyframes), Viewpoints(k for k in keyframes if k.id in placed)
    in_force = edits_of(source)
    for key, edit in all_edits(source).items():
        if key not in in_force:
            put_undone(to, key, edit)  # so that the others keep their numbers
        if key in known or key not in in_force:
            continue
        update: dict[str, Any] = {"anchor": _carried(edit.anchor.rehung(kept, views.pose), placed)}
        if isinstance(edit, Removal):
            about = [placed[k.id] for k in keyframes if k.id in placed and edit.is_about(k)]
            update["sessions"] = tuple(sorted({keyframe.session for keyframe in about}))
            update["until"] = max((keyframe.id for keyframe in about), default=-1)
            update["things"] = edit.things if same_objects else ()
        elif isinstance(edit, ObjectEdit):
            if not same_objects:
                update["thing"] = edit.thing.model_copy(update={"id": 0})
            if edit.label and to.header.classes.find_channel(edit.label) is None:
                logger.warning("There is no class '%s' for this edit: %s", edit.label, edit.text)
        put_edit(to, key, edit.model_copy(update=update))


def _carried(anchor: Anchor, placed: Mapping[int, Keyframe]) -> Anchor:
    move = anchor.move(lambda id: placed[id].T_map_camera)
    hung = {placed[id].id: pose for id, pose in anchor.T_camera_then.items()}
    return Anchor(point=anchor.point, T_now_then=move.tolist(), T_camera_then=hung)
