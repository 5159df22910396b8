"""Pages a volume's chunks between memory and the map file."""

from collections import OrderedDict
from collections.abc import Container

from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.voxels.chunk import Chunk, Key, Surface


class Pager:
    """A write-back LRU cache of the chunks of one volume."""

    def __init__(self, file: MapFile, is_next: bool = False) -> None:
        """Opens the file's volume, or starts its next generation, which has no chunks yet."""
        self._file, self._is_next, self.generation = file, is_next, file.generation + is_next
        self.sizes = {} if is_next else file.chunk_sizes()  # in voxels
        self.voxels, self.nbytes = sum(self.sizes.values()), 0
        self.news: set[Key] = set()  # the chunks that have changed since the layers were last told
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
        stored = key in self.sizes and self._file.chunk(key, self.generation)
        return stored or Chunk.empty(len(self._file.header.classes))

    def surface(self, key: Key) -> Surface:
        """Returns a chunk's voxels and free space, without reading the rest of it."""
        if key not in self._cache and (stored := self._file.surface(key, self.generation)):
            return stored
        chunk = self.peek(key)
        return Surface(key, chunk.voxels[: chunk.size], chunk.space)

    def put(self, key: Key, chunk: Chunk) -> None:
        """Replaces a cached chunk."""
        self._cache[key] = chunk, self._cache[key][1]
        self.changed(key)

    def changed(self, key: Key) -> None:
        """Marks a cached chunk as modified, and updates the totals."""
        chunk, old_bytes = self._cache[key]
        nbytes = chunk.nbytes
        self._cache[key] = chunk, nbytes
        self.nbytes += nbytes - old_bytes
        self.voxels += chunk.size - self.sizes.get(key, 0)
        self.sizes[key] = chunk.size
        self._dirty.add(key)
        self.news.add(key)

    def succeed(self, old: "Pager", replaced: Container[Key]) -> None:
        """Becomes the file's volume, with the old one's chunks wherever they are not replaced."""
        for key, size in old.sizes.items():
            if key not in replaced:
                self.sizes[key] = size
            elif key not in self.sizes:  # an empty chunk must hide the old one
                self.get(key)
                self.changed(key)
        self._cache = OrderedDict(
            [*((key, each) for key, each in old._cache.items() if key not in replaced),
             *self._cache.items()]
        )  # fmt: skip
        self._dirty |= {key for key in old._dirty if key not in replaced}
        self.voxels, self.nbytes = sum(self.sizes.values()), sum(n for _, n in self._cache.values())
        self._is_next = False
        self._file.put_metadata("generation", b"%d" % self.generation)

    def write(self) -> None:
        """Puts the modified chunks into the file, without committing them."""
        for key in self._dirty:
            self._file.put_chunk(key, self.generation, self._cache[key][0], self._is_next)
        self._dirty.clear()

    def shrink_to(self, nbytes: float) -> None:
        """Evicts the least recently used chunks. All must have been written first."""
        assert not self._dirty
        while self.nbytes > nbytes:
            self.nbytes -= self._cache.popitem(last=False)[1][1]
