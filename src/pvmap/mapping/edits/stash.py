"""Keeps what an edit has replaced, so that undoing it is exact while the map is left as it is.

A rebuild would lack what culled keyframes and `pvmap refine` have added.
"""

from typing import Self

import numpy as np
from pydantic import BaseModel

from pvmap.common.packing import pack, unpack
from pvmap.mapping.layers.objects.records import Objects
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.voxels.chunk import Chunk, Key

STASH, CHUNK = "undo/", "undo chunk/"  # followed by the edit's key
PARTS = ("space", "voxels", "costs", "tsdf")


class Stash(BaseModel):
    """The objects and the chunks from before one edit."""

    edit: str  # its key
    state: str  # of the map just after the edit
    objects: Objects
    keys: list[Key]  # of all chunks that the edit has changed, made or removed

    @classmethod
    def all_in(cls, file: MapFile) -> list[Self]:
        return [cls.model_validate_json(each) for each in file.metadata_under(STASH).values()]

    def put(self, file: MapFile, before: MapFile) -> None:
        """Stores it with its chunks, which it reads from a snapshot of the map before the edit."""
        file.put_metadata(STASH + self.edit, self.model_dump_json().encode())
        for key in self.keys:
            if chunk := before.chunk(key, before.generation):
                parts = (np.frombuffer(part, np.uint8) for part in chunk.packed())
                file.put_metadata(self._name(key), pack(**dict(zip(PARTS, parts, strict=True))))

    def chunk(self, file: MapFile, key: Key) -> Chunk | None:
        if not (packed := file.metadata(self._name(key))):
            return None
        parts = unpack(packed)
        return Chunk.unpacked(*(parts[name].tobytes() for name in PARTS))

    def delete(self, file: MapFile) -> None:
        for name in (STASH + self.edit, *map(self._name, self.keys)):
            file.delete_metadata(name)

    def _name(self, key: Key) -> str:
        return f"{CHUNK}{self.edit} {key}"
