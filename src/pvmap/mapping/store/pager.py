"""The chunks of a volume: those used last are in memory, and all are in the map file."""

from collections import OrderedDict

from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.voxels.chunk import Chunk, Key


class Pager:
    def __init__(self, file: MapFile, generation: int) -> None:
        """A volume that is rebuilt, after a correction, is the next generation."""
        self._file, self.generation = file, generation
        self.sizes = file.chunk_sizes(generation)  # in voxels
        self.voxels, self.nbytes = sum(self.sizes.values()), 0
        self._held: OrderedDict[Key, tuple[Chunk, int]] = OrderedDict()  # with its bytes
        self._unsaved: set[Key] = set()

    def get(self, key: Key) -> Chunk:
        """An empty one where there is none."""
        if key not in self._held:
            chunk = self.peek(key)
            self._held[key] = chunk, chunk.nbytes
            self.nbytes += chunk.nbytes
        self._held.move_to_end(key)
        return self._held[key][0]

    def peek(self, key: Key) -> Chunk:
        """Without keeping it in memory."""
        if key in self._held:
            return self._held[key][0]
        stored = key in self.sizes and self._file.chunk(self.generation, key)
        return stored or Chunk.empty(len(self._file.header.classes))

    def put(self, key: Key, chunk: Chunk) -> None:
        """In place of one that is held."""
        self._held[key] = chunk, self._held[key][1]
        self.changed(key)

    def changed(self, key: Key) -> None:
        chunk, old_bytes = self._held[key]
        self._held[key] = chunk, chunk.nbytes
        self.nbytes += chunk.nbytes - old_bytes
        self.voxels += chunk.size - self.sizes.get(key, 0)
        self.sizes[key] = chunk.size
        self._unsaved.add(key)

    def write(self) -> None:
        for key in self._unsaved:
            self._file.put_chunk(self.generation, key, self._held[key][0])
        self._unsaved.clear()

    def shrink_to(self, nbytes: float) -> None:
        """Only what has been written may go."""
        assert not self._unsaved
        while self.nbytes > nbytes:
            self.nbytes -= self._held.popitem(last=False)[1][1]
