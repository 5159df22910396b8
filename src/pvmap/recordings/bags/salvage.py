"""Reading a bag file from its start, when a power loss has left it without an index."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mcap.records import Channel, Message, Schema
from mcap.stream_reader import StreamReader
from rosbags.rosbag1 import reader as ros1
from rosbags.typesys.msg import normalize_msgtype

from pvmap.errors import InputError

MAX_RECORD_BYTES = 1_000_000_000
MAX_ROWS_SKIPPED = 1_000_000


class Record(NamedTuple):
    """A serialised message, with its topic, its type and the time at which it was logged."""

    topic: str
    type: str
    logged_ns: int
    data: bytes


def check_chunk_size(size: int) -> None:
    """Refuses a chunk that is too large to unpack in memory."""
    if size > MAX_RECORD_BYTES:
        raise InputError(
            f"A chunk of the bag has {size:,} bytes. The limit is {MAX_RECORD_BYTES:,}."
        )


def mcap_records(path: Path) -> Iterator[Record]:
    types, channels = {}, {}
    with path.open("rb") as file:
        reader = StreamReader(file, validate_crcs=True, record_size_limit=MAX_RECORD_BYTES)
        for record in reader.records:
            if isinstance(record, Schema):
                types[record.id] = record.name
            elif isinstance(record, Channel):
                channels[record.id] = record.topic, types.get(record.schema_id, "")
            elif isinstance(record, Message):
                yield Record(*channels[record.channel_id], record.log_time, record.data)


def sqlite_records(path: Path) -> Iterator[Record]:
    """Yields the rows of a .db3 file, skipping ahead in growing steps over damaged pages."""
    # Only a write-ahead log calls for SQLite's locking, which makes files beside the bag.
    mode = "mode=ro" if has_write_ahead_log(path) else "immutable=1"
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)) as db:
        db.execute("PRAGMA writable_schema = ON")  # or SQLite refuses a truncated file
        rows = db.execute("SELECT id, name, type FROM topics")
        topics = {id: (name, type) for id, name, type in rows}
        query = "SELECT id, topic_id, timestamp, data FROM messages WHERE id >= ? ORDER BY id"
        start, skip = 0, 1
        while skip < MAX_ROWS_SKIPPED:
            with suppress(sqlite3.DatabaseError):
                for id, topic, logged_ns, data in db.execute(query, [start]):
                    if logged_ns is None:
                        return
                    start, skip = id, 1
                    yield Record(*topics[topic], int(logged_ns), data)
                return
            start, skip = start + skip, skip + skip // 2 + 1


def has_write_ahead_log(path: Path) -> bool:
    return (log := Path(f"{path}-wal")).exists() and log.stat().st_size > 0


def ros1_records(path: Path) -> Iterator[Record]:
    with path.open("rb") as file:
        if file.readline(20) != b"#ROSBAG V2.0\n":
            raise ValueError("it does not start as a ROS 1 bag does")
        yield from _ros1_records(file, path.stat().st_size, {})


def _ros1_records(file: BinaryIO, end: int, topics: dict[int, tuple[str, str]]) -> Iterator[Record]:
    while file.tell() < end:
        header = ros1.Header.read(file)
        kind, size = header.get_uint8("op"), ros1.read_uint32(file)
        if kind == ros1.RecordType.CHUNK and header.get_string("compression") == "none":
            continue  # its records follow, even if its size was never filled in
        if size > end - file.tell():
            raise EOFError
        data = file.read(size)
        if kind == ros1.RecordType.CHUNK:
            check_chunk_size(header.get_uint32("size"))
            data = ros1.decompressors[header.get_string("compression")](data)
            yield from _ros1_records(BytesIO(data), len(data), topics)
        elif kind == ros1.RecordType.CONNECTION:
            about = ros1.Header.read(BytesIO(size.to_bytes(4, "little") + data))
            name, type = header.get_string("topic"), about.get_string("type")
            topics[header.get_uint32("conn")] = ros1.normalize(name), normalize_msgtype(type)
        elif kind == ros1.RecordType.MSGDATA:
            yield Record(*topics[header.get_uint32("conn")], header.get_time("time"), data)


READERS = {".mcap": mcap_records, ".db3": sqlite_records, ".bag": ros1_records}
