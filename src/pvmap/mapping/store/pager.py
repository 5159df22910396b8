"""Pages a volume's chunks between memory and the map file."""

from collections import OrderedDict
from collections.abc import Iterable, Set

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
        self.dirty: set[Key] = set()  # those that the file does not have as they are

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
        self.dirty.add(key)
        self.news.add(key)

    def discard(self, key: Key) -> None:
        """Forgets a chunk of a generation that is still being built."""
        self.nbytes -= self._cache.pop(key, (None, 0))[1]
        self.voxels -= self.sizes.pop(key, 0)
        self.dirty.discard(key)
        self._file.delete_row((*key, self.generation))

    def succeed(self, old: "Pager", redone: Set[Key]) -> set[Key]:
        """Becomes the file's volume, with the old one's chunks wherever they were not redone.

        Returns the keys of the chunks that are new, replaced or gone.
        """
        gone = (old.sizes.keys() & redone) - self.sizes.keys()
        replaced = self.sizes.keys() | gone
        for key in gone:
            self._file.delete_chunk(key, before=self.generation)
        kept = old.sizes.keys() - replaced
        self.sizes |= {key: old.sizes[key] for key in kept}
        ours = {key: each for key, each in self._cache.items() if key in replaced}
        self._cache = OrderedDict({k: each for k, each in old._cache.items() if k in kept} | ours)
        self.dirty |= old.dirty & kept
        self.voxels, self.nbytes = sum(self.sizes.values()), sum(n for _, n in self._cache.values())
        self.news, self._is_next = old.news, False
        self._file.put_metadata("generation", b"%d" % self.generation)
        return replaced

    def write(self, keys: Iterable[Key] | None = None) -> None:
        """Puts the modified chunks, or those among `keys`, into the file, without committing."""
        for key in sorted(self.dirty if keys is None else self.dirty.intersection(keys)):
            if not self._is_next:
                self._file.delete_chunk(key, before=self.generation)
            self._file.put_chunk(key, self.generation, self._cache[key][0])
            self.dirty.remove(key)

    def shrink_to(self, nbytes: float) -> None:
        """Evicts the least recently used chunks, and writes those that are modified."""
        while self._cache and self.nbytes > nbytes:
            self.write([key := next(iter(self._cache))])
            self.nbytes -= self._cache.pop(key)[1]
