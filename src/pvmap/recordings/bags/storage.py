"""A bag's messages, whatever its container and compression."""

import shutil
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from backports import zstd
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from pvmap.errors import InputError
from pvmap.paths import CACHE
from pvmap.recordings.bags.files import kind_of, missing_parts
from pvmap.recordings.bags.parts import SalvagedPart, open_part
from pvmap.recordings.bags.salvage import MAX_RECORD_BYTES, Record
from pvmap.recordings.messages import Message

FORMATS = {".mcap": "ROS 2 bag (MCAP)", ".db3": "ROS 2 bag (SQLite)", ".bag": "ROS 1 bag"}
TF_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
MAX_PAUSE_S = 60
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class TopicInfo(NamedTuple):
    type: str
    count: int  # type: ignore[assignment]


class Bag:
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
        return [name for name, topic in self.topics.items() if topic.type in types]

    def messages(
        self, topics: Collection[str], dropped: Counter[str] | None = None
    ) -> Iterator[tuple[str, int, Message]]:
        """Each one's topic, and when it was recorded."""
        dropped = Counter() if dropped is None else dropped
        for part in self._parts:
            for record in part.records(topics, dropped):
                try:
                    message = self._decoded(record)
                except Exception:  # damage shows as an error of any kind
                    dropped["damaged message"] += 1
                else:
                    yield record.topic, record.logged_ns, message

    def _decoded(self, record: Record) -> Message:
        """By the standard definitions, which older bags do not carry."""
        if record.type != self.topics[record.topic].type:
            raise TypeError
        if self._is_ros1:
            return _types(Stores.ROS1_NOETIC).deserialize_ros1(record.data, record.type)
        data = record.data
        if data[:4] == ZSTD_MAGIC:  # each message compressed by itself
            data = zstd.ZstdDecompressor().decompress(data, MAX_RECORD_BYTES)
        return _types(Stores.ROS2_JAZZY).deserialize_cdr(data, record.type)

    def _plain(self, file: Path) -> Path:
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
