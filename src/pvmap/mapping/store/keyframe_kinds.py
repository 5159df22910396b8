"""The kinds of room that a map's keyframes show, whether found while mapping or afterwards."""

import logging
from collections.abc import Mapping

import numpy as np

from pvmap.common.packing import pack, unpack
from pvmap.errors import DiskError, MapFileError
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.mapping.store.map_file import MapFile

PREFIX = "room_kinds/"  # each annotation's name ends in the id of the last keyframe that it covers

logger = logging.getLogger(__name__)


class AddedKinds:
    """The kinds that were found afterwards. If the map cannot be written, they stay in memory."""

    def __init__(self, file: MapFile) -> None:
        self._file, self._unsaved = file, dict[str, bytes]()

    def names(self) -> list[str]:
        """Returns the names of the annotations, which change whenever kinds are added."""
        return sorted([*self._file.names_under(PREFIX), *self._unsaved])

    def of_keyframes(self) -> dict[int, np.ndarray]:
        """Returns the probability of each of ROOM_KINDS, by id, for the keyframes with any."""
        added: dict[int, np.ndarray] = {}
        for parts in map(unpack, (self._file.metadata_under(PREFIX) | self._unsaved).values()):
            added.update(zip(parts["ids"].tolist(), parts["room_kinds"], strict=True))
        found = {
            k.id: added.get(k.id) if k.room_kinds is None else k.room_kinds
            for k in self._file.keyframes()
        }
        return {id: kinds for id, kinds in found.items() if kinds is not None}

    def lacking(self) -> list[Keyframe]:
        """Returns the keyframes that were stored without kinds, and that no annotation covers."""
        last = max((int(name.removeprefix(PREFIX)) for name in self.names()), default=-1)
        return [k for k in self._file.keyframes() if k.room_kinds is None and k.id > last]

    def add(self, kinds: Mapping[int, np.ndarray], last_id: int) -> None:
        """Stores the kinds of a sample of keyframes, which stands for all up to `last_id`."""
        ids, rows = np.array(list(kinds), np.int64), np.array(list(kinds.values()), np.float32)
        annotation = {f"{PREFIX}{last_id}": pack(ids=ids, room_kinds=rows)}
        try:
            self._file.annotate(annotation)
        except (MapFileError, DiskError):
            path = self._file.path
            logger.warning("%s cannot be written, so each run recognises its rooms again.", path)
            self._unsaved |= annotation


def room_kinds_of(file: MapFile) -> dict[int, np.ndarray]:
    """Returns the kinds that a file has for its keyframes, by id."""
    return AddedKinds(file).of_keyframes()
