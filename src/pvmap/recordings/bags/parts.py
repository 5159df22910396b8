"""Reading one file of a bag: by its index if it has one, or else by salvaging it."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from pathlib import Path

from rosbags import rosbag1, rosbag2

from pvmap.recordings.bags.damage import suppress_damage
from pvmap.recordings.bags.files import kind_of
from pvmap.recordings.bags.salvage import READERS, Record, check_chunk_size, has_write_ahead_log

FIRST_SKIP_NS = 20_000_000
DAMAGED = "damaged stretch of the bag"


class IndexedPart:
    """A bag file that rosbags reads through its index."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as reader:
            self.counts: Counter[tuple[str, str]] = Counter()  # by topic and type
            for connection in reader.connections:
                self.counts[connection.topic, connection.msgtype] += connection.msgcount
            self.span_ns = reader.start_time, reader.end_time
            check_chunk_size(max(_chunk_sizes(reader), default=0))

    def records(self, topics: Collection[str], dropped: Counter[str]) -> Iterator[Record]:
        """Yields the topics' records, skipping ahead in growing steps over damaged stretches."""
        with self._opened() as reader:
            wanted = [each for each in reader.connections if each.topic in topics]
            start_ns, skip_ns = self.span_ns[0], FIRST_SKIP_NS
            while wanted and start_ns < self.span_ns[1]:
                with suppress_damage():
                    for connection, logged_ns, data in reader.messages(wanted, start_ns):
                        if isinstance(logged_ns, str | bytes | None):
                            raise ValueError("an SQLite cell has the wrong type")
                        if logged_ns > start_ns:
                            start_ns, skip_ns = logged_ns, FIRST_SKIP_NS
                        yield Record(connection.topic, connection.msgtype, logged_ns, data)
                    return
                dropped[DAMAGED] += skip_ns == FIRST_SKIP_NS
                start_ns, skip_ns = start_ns + skip_ns, skip_ns * 3 // 2

    def _opened(self) -> AbstractContextManager[rosbag1.Reader | rosbag2.Reader]:
        is_ros1 = kind_of(self.path) == ".bag"
        return nullcontext(_ros1_reader(self)) if is_ros1 else rosbag2.Reader(self.path)


@lru_cache(maxsize=1)
def _ros1_reader(part: IndexedPart) -> rosbag1.Reader:
    """Returns a reader that stays open, as loading a ROS 1 index takes seconds."""
    reader = rosbag1.Reader(part.path)
    reader.open()
    return reader


def _chunk_sizes(reader: rosbag1.Reader | rosbag2.Reader) -> Iterator[int]:
    if isinstance(reader, rosbag2.Reader):
        yield from (chunk.uncompressed_size for chunk in getattr(reader.storage, "chunks", ()))
    elif reader.bio:
        for chunk in reader.chunk_infos:
            reader.bio.seek(chunk.pos)
            yield rosbag1.reader.Header.read(reader.bio).get_uint32("size")


class SalvagedPart:
    """A bag file without a usable index, which is read from its start for as far as it is sound."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.counts: Counter[tuple[str, str]] = Counter()
        first_ns, last_ns = 2**63, 0
        for record in self._all():
            self.counts[record.topic, record.type] += 1
            first_ns, last_ns = min(first_ns, record.logged_ns), max(last_ns, record.logged_ns)
        self.span_ns = first_ns, last_ns

    def records(self, topics: Collection[str], dropped: Counter[str]) -> Iterator[Record]:
        if any(topic in topics for topic, _ in self.counts):
            yield from (record for record in self._all() if record.topic in topics)

    def _all(self) -> Iterator[Record]:
        with suppress_damage():
            yield from READERS[kind_of(self.path)](self.path)


def open_part(path: Path) -> IndexedPart | SalvagedPart:
    """Opens a bag file by its index, or for salvage if the index cannot be used."""
    path.open("rb").close()  # a lack of permission is not damage
    if not has_write_ahead_log(path):  # rosbags would ignore the log
        with suppress_damage():
            return IndexedPart(path)
    return SalvagedPart(path)
