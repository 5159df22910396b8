"""Damage to a bag is worked around, but a change in the libraries that read it is a bug."""

import errno
import sqlite3
import struct
from collections import Counter
from contextlib import closing

import pytest
import wire
from mcap.stream_reader import StreamReader
from recordings.bag_writer import CONTAINERS, write_bag
from rosbags import rosbag1, rosbag2
from rosbags.rosbag2.storage_mcap import McapReader
from rosbags.typesys.store import Typestore
from scenes import camera_pose

from pvmap.errors import Fault, InputError, diagnose
from pvmap.recordings.bags.storage import Bag

STAMPS = [i * 10**9 for i in range(1, 5)]


def bag_file(folder, container):
    messages = [("/tf", at, wire.tf(at, ("map", "base", camera_pose()))) for at in STAMPS]
    path = write_bag(folder / "a", messages, container)
    return next(path.glob("a*")) if path.is_dir() else path


def read(file):
    """Returns the log times of the messages that can be read, the losses, and the notes."""
    bag, dropped = Bag([file]), Counter()
    return [at for _, at, _ in bag.messages(bag.topics, dropped)], dropped, bag.notes


def raising(error):
    def method(*_):
        raise error

    return method


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_flipped_bit_or_a_cut_gives_a_salvage_or_a_refusal(tmp_path, container):
    data = (file := bag_file(tmp_path, container)).read_bytes()
    assert read(file) == (STAMPS, {}, [])
    used = [at for at, byte in enumerate(data) if byte not in b"\0 "]  # not the padding
    noticed = 0
    for at in used[:: len(used) // 40]:
        for damaged in data[:at], data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]:
            file.write_bytes(damaged)
            try:
                _, dropped, notes = read(file)
                noticed += bool(dropped or notes)
            except InputError:
                noticed += 1
    assert noticed >= 40


@pytest.mark.parametrize(
    ("change", "count"),
    [
        ("DROP TABLE schema; CREATE TABLE schema AS SELECT 'x' AS schema_version", 4),
        ("UPDATE topics SET offered_qos_profiles = '[1]'", 4),
        ("UPDATE topics SET offered_qos_profiles = '[{history: null}]'", 4),
        ("UPDATE messages SET data = 7 WHERE id = 2", 3),
        ("UPDATE messages SET data = 'some text' WHERE id = 2", 3),
    ],
)
def test_an_sqlite_cell_of_the_wrong_type_is_damage(tmp_path, change, count):
    with closing(sqlite3.connect(file := bag_file(tmp_path, "sqlite3"))) as db:
        db.executescript(change)
    stamps, dropped, notes = read(file)
    assert len(stamps) == count
    assert dropped or notes


def test_an_mcap_index_that_runs_past_the_files_end_is_damage(tmp_path):
    data = bytearray((file := bag_file(tmp_path, "mcap")).read_bytes())
    (start,) = struct.unpack_from("<Q", data, len(data) - 28)  # the footer's summary_start
    struct.pack_into("<BQ", data, start, 0x80, len(data) - start - 9)
    file.write_bytes(data)
    stamps, _, notes = read(file)
    assert stamps == STAMPS
    assert "damaged" in notes[0]


@pytest.mark.parametrize("kind", [AttributeError, TypeError, NotImplementedError, ImportError])
@pytest.mark.parametrize(
    ("container", "owner", "method"),
    [
        ("bag", rosbag1.Reader, "open"),
        ("bag", rosbag1.Reader, "messages"),
        ("bag", Typestore, "deserialize_ros1"),
        ("mcap", McapReader, "read_index"),
        ("sqlite3", rosbag2.Reader, "messages"),
        ("sqlite3", Typestore, "deserialize_cdr"),
    ],
)
def test_a_changed_api_is_a_bug(tmp_path, monkeypatch, container, owner, method, kind):
    file = bag_file(tmp_path, container)
    monkeypatch.setattr(owner, method, raising(kind("changed")))
    with pytest.raises(kind, match="changed") as raised:
        read(file)
    assert diagnose(raised.value)[0] is Fault.BUG


def test_a_changed_api_is_a_bug_while_salvaging_too(tmp_path, monkeypatch):
    (file := bag_file(tmp_path, "mcap")).write_bytes(file.read_bytes()[:-20])
    assert read(file)[0] == STAMPS
    monkeypatch.delattr(StreamReader, "records")
    with pytest.raises(AttributeError, match="records"):
        read(file)


def test_a_changed_return_value_is_a_bug(tmp_path, monkeypatch):
    file = bag_file(tmp_path, "mcap")
    monkeypatch.setattr(rosbag2.Reader, "messages", lambda *_: [(1, 2, 3, 4)])
    with pytest.raises(ValueError, match="unpack"):
        read(file)


def test_running_out_of_file_handles_is_not_damage(tmp_path, monkeypatch):
    file = bag_file(tmp_path, "bag")
    monkeypatch.setattr(rosbag1.Reader, "open", raising(OSError(errno.EMFILE, "too many files")))
    with pytest.raises(OSError, match="too many files"):
        read(file)
