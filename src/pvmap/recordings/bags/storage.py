"""Reading a bag's messages, whatever its container and compression."""

import shutil
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from pvmap.common.compression import zstd
from pvmap.common.paths import CACHE
from pvmap.errors import InputError
from pvmap.recordings.bags.combined import COMBINED_TYPES, part_topics, split
from pvmap.recordings.bags.damage import suppress_damage
from pvmap.recordings.bags.files import kind_of, missing_parts
from pvmap.recordings.bags.parts import SalvagedPart, open_part
from pvmap.recordings.bags.salvage import MAX_RECORD_BYTES, Record
from pvmap.recordings.messages import Message
from pvmap.recordings.video_codecs import VIDEO_TYPES

FORMATS = {".mcap": "ROS 2 bag (MCAP)", ".db3": "ROS 2 bag (SQLite)", ".bag": "ROS 1 bag"}
TF_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
READ_IN_PART = COMBINED_TYPES | VIDEO_TYPES  # by the definitions of their first fields
MAX_PAUSE_S = 60
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class TopicInfo(NamedTuple):
    """A topic's message type and its number of messages."""

    type: str
    count: int  # type: ignore[assignment]


class Bag:
    """A ROS 1 or ROS 2 bag of one or more files. `notes` tells of damage and missing files."""

    def __init__(self, files: list[Path]) -> None:
        self.name = str(files[0] if len(files) == 1 else files[0].parent)
        self.format, self._is_ros1 = FORMATS[kind_of(files[0])], kind_of(files[0]) == ".bag"
        self._unpacked: list[TemporaryDirectory[str]] = []
        parts = [open_part(self._plain(file)) for file in files]
        self._parts = [part for part in parts if part.counts.total()]
        if not self._parts:
            raise InputError(f"{self.name} holds no message: it is empty, damaged, or not a bag.")
        counts = sum((part.counts for part in parts), Counter())
        self.topics = {name: TopicInfo(type, n) for (name, type), n in sorted(counts.items())}
        self.combined_in: dict[str, str] = {}  # for each part of an RGB-D message, its real topic
        for name in self.topics_of(*COMBINED_TYPES):
            for piece, type in part_topics(name, self.topics[name].type).items():
                if piece not in self.topics:
                    self.topics[piece] = TopicInfo(type, self.topics[name].count)
                    self.combined_in[piece] = name
        self.duration_s = sum(part.span_ns[1] - part.span_ns[0] for part in self._parts) / 1e9
        self.notes = [
            f"{part.path.name} is damaged, or was cut short. {part.counts.total():,} messages can "
            f"be read, over {max(part.span_ns[1] - part.span_ns[0], 0) / 1e9:.1f} s."
            for part in parts
            if isinstance(part, SalvagedPart)
        ]
        if missing := missing_parts(files):
            self.notes.append(f"{missing} of the bag's files are missing, between the others.")
        for earlier, later in pairwise(self._parts):
            if abs(gap_s := (later.span_ns[0] - earlier.span_ns[1]) / 1e9) > MAX_PAUSE_S:
                self.notes.append(
                    f"{later.path.name} starts {gap_s:,.0f} s after {earlier.path.name} ends. If "
                    "they are not parts of one recording, name one of them."
                )

    def topics_of(self, *types: str) -> list[str]:
        """Returns the names of the topics that have one of these message types."""
        return [name for name, topic in self.topics.items() if topic.type in types]

    def messages(
        self, topics: Collection[str], dropped: Counter[str] | None = None
    ) -> Iterator[tuple[str, int, Message]]:
        """Yields each message with its topic and log time, and counts damage in `dropped`."""
        dropped = Counter() if dropped is None else dropped
        recorded = {self.combined_in.get(topic, topic) for topic in topics}
        for part in self._parts:
            for record in part.records(recorded, dropped):
                if (message := self._decoded(record)) is None:
                    dropped["damaged message"] += 1
                    continue
                if record.topic in topics:
                    yield record.topic, record.logged_ns, message
                if record.type in COMBINED_TYPES:
                    names = part_topics(record.topic, record.type)
                    for name, piece in zip(names, split(message), strict=True):
                        if name in topics and name in self.combined_in:
                            yield name, record.logged_ns, piece

    def _decoded(self, record: Record) -> Message | None:
        """Returns the message, or None if it is damaged.

        The standard definitions are used, as older bags do not carry their own.
        """
        data, type = record.data, record.type
        # A damaged SQLite row may hold a value of any type in place of its bytes.
        if type != self.topics[record.topic].type or isinstance(data, str | int | float | None):
            return None
        store = _types(Stores.ROS1_NOETIC if self._is_ros1 else Stores.ROS2_JAZZY)
        with suppress_damage():
            if not self._is_ros1 and data[:4] == ZSTD_MAGIC:  # each message compressed by itself
                data = zstd.ZstdDecompressor().decompress(data, MAX_RECORD_BYTES)
            if type in READ_IN_PART:
                return self._first_fields(store, data, type)
            return (store.deserialize_ros1 if self._is_ros1 else store.deserialize_cdr)(data, type)
        return None

    def _first_fields(self, store: Typestore, data: bytes | memoryview, type: str) -> Message:
        """Decodes only the leading fields, as the store's own methods refuse trailing data."""
        if type not in store.types:
            store.register(get_types_from_msg(READ_IN_PART[type], type))
        definition = store.get_msgdef(type)
        if self._is_ros1:
            return definition.deserialize_ros1(data, 0, definition.cls, store)[0]
        read = definition.deserialize_cdr_le if data[1] else definition.deserialize_cdr_be
        return read(data[4:], 0, definition.cls, store)[0]

    def _plain(self, file: Path) -> Path:
        """Returns the file, or a temporary unpacked copy if it is compressed as a whole."""
        if file.suffix != ".zstd":
            return file
        CACHE.mkdir(parents=True, exist_ok=True)  # /tmp is often held in memory
        self._unpacked.append(folder := TemporaryDirectory(dir=CACHE, prefix="unpacked-"))
        plain = Path(folder.name, file.stem)
        with zstd.open(file) as packed, plain.open("wb") as out, suppress(EOFError, zstd.ZstdError):
            shutil.copyfileobj(packed, out)
        return plain


@cache
def _types(distribution: Stores) -> Typestore:
    store = get_typestore(distribution)
    for name in set(TF_TYPES) - set(store.types):
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return store
