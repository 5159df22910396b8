"""Reads and writes map.db, the SQLite file of a map. docs/map_file.md gives the format."""

import hashlib
import logging
import math
import sqlite3
from collections.abc import Container, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal
from uuid import uuid4

import numpy as np
from pydantic import Field

from pvmap.common.compression import zstd
from pvmap.common.files import replacing
from pvmap.common.packing import OPTIONS
from pvmap.common.text_files import Strict
from pvmap.errors import InputError, MapFileError
from pvmap.mapping.store import sqlite_logs
from pvmap.mapping.store.database import Database
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.mapping.store.observation import Observation
from pvmap.mapping.store.sqlite_logs import WITHOUT_LOGS
from pvmap.mapping.voxels.chunk import Chunk, Key, Surface, unpack_space, unpack_voxels
from pvmap.semantics.classes import ClassTable

FORMAT = 2
APPLICATION_ID = int.from_bytes(b"pvmp")
INDEX = "CREATE INDEX chunks_by_key ON chunks (x, y, z, generation, size)"
SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE keyframes (id INTEGER PRIMARY KEY, place BLOB NOT NULL);
CREATE TABLE observations (id INTEGER PRIMARY KEY, images BLOB NOT NULL);
CREATE TABLE chunks (
    generation INTEGER, x INTEGER, y INTEGER, z INTEGER,
    size INTEGER NOT NULL, space BLOB, voxels BLOB NOT NULL, costs BLOB NOT NULL, tsdf BLOB,
    PRIMARY KEY (generation, x, y, z)
);
{INDEX};
"""
EVERYWHERE = np.array([[-(1 << 40)] * 3, [1 << 40] * 3])
PLACE = "place/"  # with a keyframe's id, the name of what SLAM recognises it by
# A range uses the index of names. Each keyframe has a fact, so a scan would grow with the map.
UNDER, LAST_CHARACTER = "FROM facts WHERE name BETWEEN ? AND ? ORDER BY rowid", chr(0x10FFFF)
AT_KEY = "x = ? AND y = ? AND z = ?"
# A rebuild writes only the chunks that it replaces, so the newest row of each key counts.
NEWEST = """generation = (
    SELECT max(generation) FROM chunks AS other
    WHERE (other.x, other.y, other.z) = (chunks.x, chunks.y, chunks.z) AND other.generation <= ?
)"""

logger = logging.getLogger(__name__)


class Header(Strict):
    """The properties that are fixed when a map is created, and that later runs must match."""

    classes: ClassTable
    voxel_size_m: float = Field(gt=0)
    fusion: Literal["calibrated", "plain"]


class MapFile(Database):
    """The tables of a map.db: its metadata, keyframes and chunks."""

    def __init__(self, path: Path, writable: bool = False) -> None:
        self._unpacked: dict[bytes, Keyframe] = {}  # as last read, since few change in between
        super().__init__(path, writable)

    @staticmethod
    def create(path: Path, header: Header) -> None:
        """Writes an empty map atomically."""
        sqlite_logs.remove_logs(path)  # of a map that was there
        with closing(sqlite3.connect(":memory:")) as db, replacing(path) as partial:
            db.executescript(SCHEMA)
            metadata = {"header": header.model_dump_json(), "generation": "0", "id": uuid4().hex}
            rows = ((name, _packed(value.encode())) for name, value in metadata.items())
            db.executemany("INSERT INTO facts VALUES (?, ?)", rows)
            db.commit()
            partial.write_bytes(db.serialize())

    def begin_format_2(self) -> None:
        """Starts a transaction that gives a format 1 file the tables of format 2."""
        self._one("DELETE FROM chunks WHERE generation != ?", self.generation)
        for column in ("space", "tsdf"):
            self._one(f"ALTER TABLE chunks ADD COLUMN {column} BLOB")
        self._one(INDEX)
        self._one(f"PRAGMA user_version = {FORMAT}")

    def _read_header(self) -> None:
        if self._one("PRAGMA application_id") != APPLICATION_ID:
            raise InputError(f"{self.path} is not a pvmap map, or is damaged.")
        if not 1 <= self.format <= FORMAT:
            raise InputError(
                f"{self.path} has map format {self.format}, and this is {FORMAT}. Upgrade pvmap."
            )
        self.header = Header.model_validate_json(self.metadata("header"))

    def _check_copy(self) -> None:
        """Accepts a file that has lost its write-ahead log only if it holds a whole save."""
        fault = f"{self.path} was not closed, and {self.path.name}-wal is missing beside it"
        self._db = sqlite_logs.connect(self.path, WITHOUT_LOGS)
        with closing(self._db), suppress(MapFileError):
            self._read_header()
            self.check()
            if self._one("SELECT count(*) FROM keyframes"):
                logger.warning("%s, so it may lack its last changes.", fault)
                return
        raise InputError(f"{fault}. Alone it is incomplete: copy the map's whole folder.")

    def check_kind(self, wanted: Header) -> None:
        """Raises InputError if the map's classes, voxel size or fusion differ from `wanted`."""
        path, stored = self.path, self.header
        if not stored.classes.means_the_same_as(wanted.classes):
            raise InputError(f"{path} has another class table. Use the model that made it.")
        if stored.voxel_size_m != wanted.voxel_size_m:
            raise InputError(
                f"{path} has another voxel size than {wanted.voxel_size_m:g} m. "
                f"Pass --voxel-size {stored.voxel_size_m:g}."
            )
        if stored.fusion != wanted.fusion:
            raise InputError(f"{path} was made with map.fusion: {stored.fusion}. Set that too.")

    def check(self, most_bytes: float = math.inf) -> None:
        """Reads the whole file, and raises MapFileError if it is damaged.

        Of a file with more bytes, it decompresses only an even sample of the pictures and chunks.
        """
        if self._one("PRAGMA integrity_check(1)") != "ok":
            raise MapFileError(f"{self.path} is damaged. Restore it from a copy.")
        columns = {
            "facts": "value",
            "keyframes": "place",
            "observations": "images",
            "chunks": "voxels, costs" + ", space, tsdf" * (self.format > 1),
        }
        nbytes = self._one("PRAGMA page_count") * self._one("PRAGMA page_size")
        steps = dict.fromkeys(("observations", "chunks"), int(nbytes // most_bytes) + 1)
        with self._translating_errors():
            for table, packed in columns.items():
                query = f"SELECT {packed} FROM {table} WHERE rowid % ? = 0"
                for row in self._db.execute(query, [steps.get(table, 1)]):
                    for value in row:
                        zstd.decompress(value)

    @property
    def format(self) -> int:
        """The number of the file's format, which a writer may raise while this reads."""
        return self._one("PRAGMA user_version")

    @property
    def generation(self) -> int:
        """The number of the last finished rebuild. Chunks of a later one are half built."""
        return int(self.metadata("generation"))

    @property
    def edition(self) -> tuple[int, int]:
        """A value that changes when the volume is rebuilt, or another file takes this name."""
        return self._inode, self.generation

    @property
    def revision(self) -> str:
        """A hash that changes with the keyframes, and so the voxels, with up and the objects."""
        names = "'generation', 'up', 'objects'"
        queries = (
            "SELECT place FROM keyframes ORDER BY id",
            f"SELECT value FROM facts WHERE name IN ({names}) ORDER BY name",
        )
        with self._translating_errors():
            packed = b"".join(value for query in queries for (value,) in self._db.execute(query))
        return hashlib.sha256(packed).hexdigest()[:16]

    @property
    def identity(self) -> str:
        """An id that is unique to this map, and stays the same as it grows."""
        return self.metadata("id").decode() or f"inode {self._inode}"

    def metadata(self, name: str) -> bytes:
        """Returns the value stored under a name, or empty bytes if there is none."""
        with self._translating_errors():
            packed = self._one("SELECT value FROM facts WHERE name = ?", name)
            return zstd.decompress(packed) if packed else b""

    def metadata_under(self, prefix: str) -> dict[str, bytes]:
        """Returns all metadata whose names start with the prefix."""
        with self._translating_errors():
            rows = self._db.execute(f"SELECT * {UNDER}", (prefix, prefix + LAST_CHARACTER))
            return {name: zstd.decompress(packed) for name, packed in rows}

    def names_under(self, prefix: str) -> list[str]:
        """Returns the names that start with the prefix, in the order in which they were written."""
        with self._translating_errors():
            rows = self._db.execute(f"SELECT name {UNDER}", (prefix, prefix + LAST_CHARACTER))
            return [name for (name,) in rows]

    def put_metadata(self, name: str, value: bytes) -> None:
        self._one("REPLACE INTO facts VALUES (?, ?)", name, _packed(value))

    def delete_metadata(self, name: str) -> None:
        self._one("DELETE FROM facts WHERE name = ?", name)

    def annotate(self, values: Mapping[str, bytes | None]) -> None:
        """Commits metadata at once, or deletes it, also while another program writes the map.

        It works on a file that is open for reading, but not inside a snapshot.
        """
        self._check_in_place(is_to_write=True)
        if sqlite_logs.has_foreign_log(self.path):
            sqlite_logs.remove_logs(self.path)
        with self._translating_errors(), closing(sqlite_logs.connect(self.path, "mode=rw")) as db:
            db.executemany("DELETE FROM facts WHERE name = ?", zip(values))
            rows = ((name, _packed(value)) for name, value in values.items() if value is not None)
            db.executemany("INSERT INTO facts VALUES (?, ?)", rows)
            db.commit()

    def keyframes(self) -> list[Keyframe]:
        with self._translating_errors():
            rows = self._db.execute("SELECT place FROM keyframes ORDER BY id")
            known = self._unpacked
            self._unpacked = {row: known.get(row) or Keyframe.unpacked(row) for (row,) in rows}
        return [replace(k, T_map_camera=k.T_map_camera.copy()) for k in self._unpacked.values()]

    def observation(self, id: int) -> Observation:
        with self._translating_errors():
            return Observation.unpacked(
                self._one("SELECT images FROM observations WHERE id = ?", id)
            )

    def has_keyframe(self, id: int) -> bool:
        return self._one("SELECT count(*) FROM keyframes WHERE id = ?", id) > 0

    def put_keyframe(self, keyframe: Keyframe, seen: Observation | None) -> None:
        """Writes a keyframe's place, and its images if they are given."""
        self._one("REPLACE INTO keyframes VALUES (?, ?)", keyframe.id, keyframe.packed())
        if seen:
            self._one("REPLACE INTO observations VALUES (?, ?)", keyframe.id, seen.packed())

    def copy_observation(self, id: int, other: "MapFile", other_id: int) -> None:
        """Writes the images of another map's keyframe as they are stored, so without loss."""
        images = other._one("SELECT images FROM observations WHERE id = ?", other_id)
        self._one("REPLACE INTO observations VALUES (?, ?)", id, images)

    def delete_keyframe(self, id: int) -> None:
        for table in ("keyframes", "observations"):
            self._one(f"DELETE FROM {table} WHERE id = ?", id)
        self.delete_metadata(f"{PLACE}{id}")

    def chunk_sizes(self) -> dict[Key, int]:
        """Returns the number of voxels in each chunk."""
        with self._translating_errors():
            query = f"SELECT x, y, z, size FROM chunks WHERE {self._current}"
            return {(x, y, z): size for x, y, z, size in self._db.execute(query, [self.generation])}

    def chunk(self, key: Key, generation: int) -> Chunk | None:
        with self._translating_errors():
            row = self._chunk_row("space, voxels, costs, tsdf", key, generation)
            return Chunk.unpacked(*row) if row else None

    def surface(self, key: Key, generation: int) -> Surface | None:
        with self._translating_errors():
            row = self._chunk_row("voxels, space", key, generation)
            return Surface(key, unpack_voxels(row[0]), unpack_space(row[1])) if row else None

    def surfaces(self, known: Container[int] = ()) -> Iterator[tuple[int, Surface | None]]:
        """Yields a hash of each chunk's surface, with the surface unless the hash is known."""
        with self._translating_errors():
            query = f"SELECT x, y, z, voxels, space FROM chunks WHERE {self._current}"
            for x, y, z, voxels, space in self._db.execute(query, [self.generation]):
                if (digest := hash((f"{x} {y} {z}", voxels, space))) in known:
                    yield digest, None
                else:
                    yield digest, Surface((x, y, z), unpack_voxels(voxels), unpack_space(space))

    def labels(self, key: Key, generation: int) -> Chunk | None:
        """Returns a chunk with only its voxels and costs, which files of all formats have."""
        with self._translating_errors():
            row = self._chunk_row("voxels, costs", key, generation)
            return Chunk.without_field(*row) if row else None

    def voxels(self, corners: np.ndarray = EVERYWHERE) -> Iterator[tuple[Key, np.ndarray]]:
        """Yields the key and the VOXEL records of each chunk between two corner keys."""
        has_normals = self.format > 1  # format 1 has other things in those bytes
        with self._translating_errors():
            for x, y, z, packed in self._db.execute(
                "SELECT x, y, z, voxels FROM chunks WHERE x BETWEEN ? AND ? AND y BETWEEN ? AND ? "
                f"AND z BETWEEN ? AND ? AND size > 0 AND {self._current} ORDER BY x, y, z",
                (*corners.T.ravel().tolist(), self.generation),
            ):
                voxels = unpack_voxels(packed)
                if not has_normals:
                    voxels["normal_x"] = voxels["normal_y"] = voxels["normal_z"] = 0
                yield (x, y, z), voxels

    def put_chunk(self, key: Key, generation: int, chunk: Chunk) -> None:
        columns = "x, y, z, generation, size, space, voxels, costs, tsdf"
        row = (*key, generation, chunk.size, *chunk.packed())
        self._one(f"REPLACE INTO chunks ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *row)

    def copy_chunks(self, other: "MapFile") -> None:
        """Writes another map's volume as it is stored. This one must have none yet."""
        columns = "x, y, z, size, space, voxels, costs, tsdf"
        insert = f"INSERT INTO chunks (generation, {columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        with self._translating_errors():
            query = f"SELECT ?, {columns} FROM chunks WHERE {other._current}"
            rows = other._db.execute(query, [self.generation, other.generation])
            self._db.executemany(insert, rows)

    def stale_rows(self) -> list[tuple[int, int, int, int]]:
        """Returns the key and generation of each row that is replaced, or of an aborted rebuild."""
        with self._translating_errors():
            query = f"SELECT x, y, z, generation FROM chunks WHERE ({NEWEST}) IS NOT TRUE"
            return self._db.execute(query, [self.generation]).fetchall()

    def delete_row(self, row: tuple[int, int, int, int]) -> None:
        self._one(f"DELETE FROM chunks WHERE {AT_KEY} AND generation = ?", *row)

    def delete_chunk(self, key: Key, before: int) -> None:
        """Deletes a chunk's rows of all generations before this one."""
        self._one(f"DELETE FROM chunks WHERE {AT_KEY} AND generation < ?", *key, before)

    @property
    def _current(self) -> str:
        return "generation = ?" if self.format == 1 else NEWEST

    def _chunk_row(self, columns: str, key: Key, generation: int) -> tuple[bytes, ...] | None:
        query = f"SELECT {columns} FROM chunks WHERE {AT_KEY} AND {self._current}"
        return next(iter(self._db.execute(query, (*key, generation)).fetchall()), None)


def _packed(value: bytes) -> bytes:
    return zstd.compress(value, options=OPTIONS)
