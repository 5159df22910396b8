"""Describes a map, its sessions and its edits, as `pvmap info` and `pvmap edit` print them."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from pvmap.geometry.corrections import MAIN_PIECE
from pvmap.geometry.up import UNSURE
from pvmap.mapping.edits import journal
from pvmap.mapping.edits.objects import subject_of
from pvmap.mapping.edits.records import ObjectEdit
from pvmap.mapping.layers.objects.best_view import Viewpoints
from pvmap.mapping.layers.objects.records import Objects
from pvmap.mapping.map_up import up_of
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.store.session import sessions_of
from pvmap.mapping.voxels.arrays import Voxels


def summary(file: MapFile, parts: Iterable[Voxels], objects: Objects) -> dict[str, Any]:
    """Returns all that `pvmap info` prints of a map with these voxels and objects."""
    header, counts, corners = file.header, np.zeros(256, int), []
    for part in parts:
        counts += np.bincount(part.labels, minlength=256)
        corners += [part.centres.min(axis=0), part.centres.max(axis=0)]
    pieces = [keyframe.piece for keyframe in file.keyframes() if not keyframe.is_dropped]
    extent = [np.min(corners, 0), np.max(corners, 0)] if corners else []
    return {
        "format": file.format,
        "voxel_size_m": header.voxel_size_m,
        "fusion": header.fusion,
        "voxels": int(counts.sum()),
        "keyframes": len(pieces),
        "unjoined_pieces": len(set(pieces) - {MAIN_PIECE}),
        "objects": len(objects.objects),
        "up": (up := up_of(file)).direction.round(4).tolist(),
        "up_is_a_guess": up.odds < UNSURE,
        "extent_m": np.array(extent, float).round(3).tolist(),
        "classes": {
            header.classes.names[id]: int(counts[id])
            for id in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        },
        **history(file, objects),
    }


def history(file: MapFile, objects: Objects) -> dict[str, list[dict[str, Any]]]:
    """Returns the sessions, and the edits that are in force. It reads no voxels."""
    keyframes = file.keyframes()
    counts = Counter(keyframe.session for keyframe in keyframes)
    in_use = {keyframe.session for keyframe in keyframes if not keyframe.is_dropped}
    sessions = [
        session.model_dump(mode="json", include={"number", "recording", "started"})
        | {"keyframes": counts[session.number], "dropped": session.number in counts.keys() - in_use}
        for session in sessions_of(file, counts)
    ]
    numbers, waiting = journal.numbers_of(file), journal.waiting_keys(file)
    poses, edits = Viewpoints(keyframes).pose, []
    for key, edit in journal.edits_of(file).items():
        state = "waiting" if key in waiting else "applied"
        if isinstance(edit, ObjectEdit) and not subject_of(edit, objects.all, poses):
            state = "no such object"
        about = edit.model_dump(mode="json", include={"made", "text"})
        edits.append({"number": numbers[key], **about, "state": state})
    return {"sessions": sessions, "edits": edits}
