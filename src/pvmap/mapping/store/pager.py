"""Pages a volume's chunks between memory and the map file."""

from collections import OrderedDict

from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.voxels.chunk import Chunk, Key


class Pager:
    """A write-back LRU cache of the chunks of one volume."""

    def __init__(self, file: MapFile, generation: int) -> None:
        """Opens one generation of the volume. Each rebuild makes the next generation."""
        self._file, self.generation = file, generation
        self.sizes = file.chunk_sizes(generation)  # in voxels
        self.voxels, self.nbytes = sum(self.sizes.values()), 0
        self._cache: OrderedDict[Key, tuple[Chunk, int]] = OrderedDict()  # with its bytes
        self._dirty: set[Key] = set()

    def get(self, key: Key) -> Chunk:
        """Returns a chunk and caches it. A key that has no chunk gets an empty one."""
        if key not in self._cache:
            chunk = self.peek(key)
            self._cache[key] = chunk, chunk.nbytes
            self.nbytes += chunk.nbytes
        self._cache.move_to_end(key)
        return self._cache[key][0]

    def peek(self, key: Key) -> Chunk:
        """Returns a chunk without caching it."""
        if key in self._cache:
            return self._cache[key][0]
        stored = key in self.sizes and self._file.chunk(self.generation, key)
        return stored or Chunk.empty(len(self._file.header.classes))

    def put(self, key: Key, chunk: Chunk) -> None:
        """Replaces a cached chunk."""
        self._cache[key] = chunk, self._cache[key][1]
        self.changed(key)

    def changed(self, key: Key) -> None:
        """Marks a cached chunk as modified, and updates the totals."""
        chunk, old_bytes = self._cache[key]
        self._cache[key] = chunk, chunk.nbytes
        self.nbytes += chunk.nbytes - old_bytes
        self.voxels += chunk.size - self.sizes.get(key, 0)
        self.sizes[key] = chunk.size
        self._dirty.add(key)

    def write(self) -> None:
        """Puts the modified chunks into the file, without committing them."""
        for key in self._dirty:
            self._file.put_chunk(self.generation, key, self._cache[key][0])
        self._dirty.clear()

    def shrink_to(self, nbytes: float) -> None:
        """Evicts the least recently used chunks. All must have been written first."""
        assert not self._dirty
        while self.nbytes > nbytes:
            self.nbytes -= self._cache.popitem(last=False)[1][1]
