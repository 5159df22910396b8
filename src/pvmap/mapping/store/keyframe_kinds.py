"""The kinds of room that a map's keyframes show, whether found while mapping or afterwards."""

from collections.abc import Mapping

import numpy as np

from pvmap.common.packing import pack, unpack
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.mapping.store.map_file import MapFile

PREFIX = "room_kinds/"  # each annotation's name ends in the id of the last keyframe that it covers


def room_kinds_of(file: MapFile) -> dict[int, np.ndarray]:
    """Returns the probability of each of ROOM_KINDS, by id, for the keyframes that have them."""
    added: dict[int, np.ndarray] = {}
    for parts in map(unpack, file.metadata_under(PREFIX).values()):
        added.update(zip(parts["ids"].tolist(), parts["room_kinds"], strict=True))
    found = {
        k.id: added.get(k.id) if k.room_kinds is None else k.room_kinds for k in file.keyframes()
    }
    return {id: kinds for id, kinds in found.items() if kinds is not None}


def without_room_kinds(file: MapFile) -> list[Keyframe]:
    """Returns the keyframes that were stored without kinds, and that no annotation covers."""
    last = max((int(name.removeprefix(PREFIX)) for name in file.metadata_under(PREFIX)), default=-1)
    return [k for k in file.keyframes() if k.room_kinds is None and k.id > last]


def annotate_room_kinds(file: MapFile, kinds: Mapping[int, np.ndarray], last_id: int) -> None:
    """Stores the kinds of a sample of keyframes, which stands for all up to `last_id`."""
    ids, room_kinds = np.array(list(kinds), np.int64), np.array(list(kinds.values()), np.float32)
    file.annotate({f"{PREFIX}{last_id}": pack(ids=ids, room_kinds=room_kinds)})
