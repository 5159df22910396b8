"""map.db: an SQLite file that holds a whole map. docs/map_file.md gives the format."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
from backports import zstd
from pydantic import Field

from pvmap.classes import ClassTable
from pvmap.errors import InputError, MapFileError
from pvmap.files import replacing
from pvmap.mapping.chunk import Chunk, Key, unpack_costs, unpack_voxels
from pvmap.mapping.keyframe import Keyframe
from pvmap.mapping.observation import Observation
from pvmap.mapping.packing import OPTIONS
from pvmap.text_files import Strict

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"pvmp")
SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE keyframes (id INTEGER PRIMARY KEY, place BLOB NOT NULL);
CREATE TABLE observations (id INTEGER PRIMARY KEY, images BLOB NOT NULL);
CREATE TABLE chunks (
    generation INTEGER, x INTEGER, y INTEGER, z INTEGER,
    size INTEGER NOT NULL, voxels BLOB NOT NULL, costs BLOB NOT NULL,
    PRIMARY KEY (generation, x, y, z)
);
"""
ADVICE = {
    "SQLITE_BUSY": "Another program is reading it. Try again when that has finished.",
    "SQLITE_CANTOPEN": "It, and the folder of a map that was not closed, must be open to you.",
}
EVERYWHERE = np.array([[-(1 << 40)] * 3, [1 << 40] * 3])
AT_KEY = "generation = ? AND x = ? AND y = ? AND z = ?"


class Header(Strict):
    """What all that is fused into one map must have in common."""

    classes: ClassTable
    voxel_size_m: float = Field(gt=0)
    fusion: Literal["calibrated", "plain"]


class MapFile:
    """Opens read-only. What is put into a writable one counts once it is committed."""

    def __init__(self, path: Path, writable: bool = False) -> None:
        self.path, self._writable = path, writable
        self._fault: MapFileError | None = None
        if not path.is_file():
            raise InputError(f"There is no map at {path}.")
        self._inode = path.stat().st_ino
        # A kill while the journal mode changes leaves this file, which only a writer can roll back.
        interrupted = Path(f"{path.resolve()}-journal").exists()
        with self._naming_faults():
            uri = f"{path.resolve().as_uri()}?mode={'rw' if writable or interrupted else 'ro'}"
            self._db = sqlite3.connect(uri, uri=True, timeout=20, check_same_thread=False)
        if self._one("PRAGMA application_id") != APPLICATION_ID:
            raise InputError(f"{path} is not a pvmap map, or is damaged.")
        if (format := self._one("PRAGMA user_version")) != FORMAT:
            raise InputError(
                f"{path} has map format {format}, and this is {FORMAT}. Upgrade pvmap."
            )
        with self._naming_faults():
            self.header = Header.model_validate_json(self.fact("header"))
        if writable:
            self._one("PRAGMA journal_mode = WAL")  # readers then never hold up the writer

    @staticmethod
    def create(path: Path, header: Header) -> None:
        with closing(sqlite3.connect(":memory:")) as db, replacing(path) as partial:
            db.executescript(SCHEMA)
            facts = {"header": header.model_dump_json().encode(), "generation": b"0"}
            db.executemany(
                "INSERT INTO facts VALUES (?, ?)", ((n, _packed(v)) for n, v in facts.items())
            )
            db.commit()
            partial.write_bytes(db.serialize())

    def close(self) -> None:
        if self._writable:
            self._fold_in_log()
        self._db.close()

    def _fold_in_log(self) -> None:
        with suppress(sqlite3.Error):  # beside a reader, the log's file has to stay
            self._db.rollback()
            self._db.execute("PRAGMA busy_timeout = 2000")
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self._db.execute("PRAGMA busy_timeout = 0")
            self._db.execute("PRAGMA journal_mode = DELETE")  # one file again, to copy or protect

    def commit(self) -> None:
        if self._fault:  # SQLite may have dropped a part of what was put
            raise self._fault
        with self._naming_faults():
            self._db.commit()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """All that is read in the block is of one moment, even while the map is being written."""
        self._one("SAVEPOINT reading")
        try:
            yield
        finally:
            self._one("RELEASE reading")

    def check(self) -> None:
        """Reads all of it."""
        if self._one("PRAGMA integrity_check(1)") != "ok":
            raise InputError(f"{self.path} is damaged. Restore it from a copy.")
        columns = {
            "facts": "value",
            "keyframes": "place",
            "observations": "images",
            "chunks": "voxels, costs",
        }
        with self._naming_faults():
            for table, packed in columns.items():
                for row in self._db.execute(f"SELECT {packed} FROM {table}"):
                    for value in row:
                        zstd.decompress(value)

    @property
    def generation(self) -> int:
        """That of the grid which is the map. Any other is half built or half deleted."""
        return int(self.fact("generation"))

    @property
    def edition(self) -> tuple[int, int]:
        """Changes when the grid is made anew, or another map takes this one's name."""
        return self._inode, self.generation

    def fact(self, name: str) -> bytes:
        """Empty if there is none."""
        with self._naming_faults():
            packed = self._one("SELECT value FROM facts WHERE name = ?", name)
            return zstd.decompress(packed) if packed else b""

    def put_fact(self, name: str, value: bytes) -> None:
        self._one("REPLACE INTO facts VALUES (?, ?)", name, _packed(value))

    def keyframes(self) -> list[Keyframe]:
        with self._naming_faults():
            rows = self._db.execute("SELECT place FROM keyframes ORDER BY id")
            return [Keyframe.unpacked(place) for (place,) in rows]

    def observation(self, id: int) -> Observation:
        with self._naming_faults():
            return Observation.unpacked(
                self._one("SELECT images FROM observations WHERE id = ?", id)
            )

    def has_keyframe(self, id: int) -> bool:
        return self._one("SELECT count(*) FROM keyframes WHERE id = ?", id) > 0

    def put_keyframe(self, keyframe: Keyframe, seen: Observation | None) -> None:
        self._one("REPLACE INTO keyframes VALUES (?, ?)", keyframe.id, keyframe.packed())
        if seen:
            self._one("REPLACE INTO observations VALUES (?, ?)", keyframe.id, seen.packed())

    def delete_keyframe(self, id: int) -> None:
        for table in ("keyframes", "observations"):
            self._one(f"DELETE FROM {table} WHERE id = ?", id)

    def chunk_sizes(self, generation: int) -> dict[Key, int]:
        with self._naming_faults():
            rows = self._db.execute(
                "SELECT x, y, z, size FROM chunks WHERE generation = ?", [generation]
            )
            return {(x, y, z): size for x, y, z, size in rows}

    def chunk(self, generation: int, key: Key) -> Chunk | None:
        with self._naming_faults():
            query = f"SELECT voxels, costs FROM chunks WHERE {AT_KEY}"
            rows = self._db.execute(query, (generation, *key)).fetchall()
            return Chunk(unpack_voxels(rows[0][0]), unpack_costs(rows[0][1])) if rows else None

    def voxels(self, corners: np.ndarray = EVERYWHERE) -> Iterator[tuple[Key, np.ndarray]]:
        """Of the map's chunks from one key to another."""
        with self._naming_faults():
            for x, y, z, packed in self._db.execute(
                "SELECT x, y, z, voxels FROM chunks WHERE generation = ? AND x BETWEEN ? AND ? "
                "AND y BETWEEN ? AND ? AND z BETWEEN ? AND ? ORDER BY x, y, z",
                (self.generation, *corners.T.ravel().tolist()),
            ):
                yield (x, y, z), unpack_voxels(packed)

    def put_chunk(self, generation: int, key: Key, chunk: Chunk) -> None:
        if chunk.size:
            row = (generation, *key, chunk.size, *chunk.packed())
            self._one("REPLACE INTO chunks VALUES (?, ?, ?, ?, ?, ?, ?)", *row)
        else:
            self._one(f"DELETE FROM chunks WHERE {AT_KEY}", generation, *key)

    def delete_stale_chunks(self, at_most: int) -> bool:
        """Those of other generations than the map's; says if there were any."""
        stale = "SELECT rowid FROM chunks WHERE generation < ? OR generation > ? LIMIT ?"
        self._one(f"DELETE FROM chunks WHERE rowid IN ({stale})", *[self.generation] * 2, at_most)
        return self._one("SELECT changes()") > 0

    def _one(self, statement: str, *values: object) -> Any:
        with self._naming_faults():
            rows = self._db.execute(statement, values).fetchall()
        return rows[0][0] if rows else None

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.ProgrammingError:  # such as use after closing
            raise
        except sqlite3.OperationalError as error:
            advice = ADVICE.get(error.sqlite_errorname, "It holds the map as last saved.")
            self._fault = MapFileError(f"Cannot use {self.path}: {error}. {advice}")
            raise self._fault from error
        except (sqlite3.DatabaseError, zstd.ZstdError, ValueError, TypeError) as error:
            self._fault = MapFileError(f"{self.path} is damaged, or is not a pvmap map.")
            raise self._fault from error


def _packed(value: bytes) -> bytes:
    return zstd.compress(value, options=OPTIONS)
