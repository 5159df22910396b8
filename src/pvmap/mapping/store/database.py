"""A connection to a map's SQLite file: its transactions, its logs and its errors."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from pvmap.common.compression import zstd
from pvmap.errors import DiskError, InputError, MapFileError
from pvmap.mapping.store import sqlite_logs
from pvmap.mapping.store.sqlite_logs import WITHOUT_LOGS

ADVICE = {
    "SQLITE_BUSY": "Another program is reading it. Try again when that has finished.",
    "SQLITE_CANTOPEN": "It, and the folder of a map that was not closed, must be open to you.",
}
DISK_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


class Database(ABC):
    """A connection that is read-only by default. Writes take effect at `commit`."""

    def __init__(self, path: Path, writable: bool = False) -> None:
        self._writable = writable
        self._error: Exception | None = None
        self.open(path)

    def open(self, path: Path) -> None:
        """Connects to the file. It may be called again after `close`, if the file has moved."""
        if not path.is_file():
            raise InputError(f"There is no map at {path}.")
        self.path, self._place, self._inode = path, path.resolve(), path.stat().st_ino
        with ExitStack() as undo, self._translating_errors():
            if sqlite_logs.has_lost_its_log(path):
                self._check_copy()
            self._db = undo.enter_context(closing(self._connect()))
            self._read_header()
            if self._writable:
                # First the log, or a reader could take the file for one that has lost it.
                sqlite_logs.logs_of(path)[0].touch(path.stat().st_mode & 0o666)
                self._one("PRAGMA journal_mode = WAL")  # readers then never hold up the writer
                self._one("PRAGMA secure_delete = OFF")  # or each replaced row is written twice
            undo.pop_all()

    def close(self) -> None:
        if self._writable:
            sqlite_logs.fold_in_log(self._db)
        self._db.close()

    def commit(self) -> None:
        if self._error:  # SQLite may have rolled back a part of the transaction
            raise self._error
        with self._translating_errors():
            self._db.commit()
            self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")  # so the file alone is current too

    def copy_to(self, path: Path) -> None:
        """Writes what has been committed as another file."""
        with self._translating_errors(), closing(sqlite3.connect(path)) as copy:
            self._db.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Makes all reads in the block see one moment, even while the map is being written."""
        if not self._db.in_transaction:
            self._check_in_place()
        self._one("SAVEPOINT reading")
        try:
            self._one("PRAGMA schema_version")  # the moment is that of the first read
            yield
        finally:
            self._one("RELEASE reading")

    @abstractmethod
    def _read_header(self) -> None:
        """Reads what kind of file it is, and refuses a wrong one before it can be changed."""

    @abstractmethod
    def _check_copy(self) -> None:
        """Refuses a file that has lost its write-ahead log, if it is incomplete without."""

    def _connect(self) -> sqlite3.Connection:
        path = self.path
        if sqlite_logs.has_foreign_log(path):
            if not self._writable:
                return sqlite_logs.connect(path, WITHOUT_LOGS)
            sqlite_logs.remove_logs(path)
        # A kill while the journal mode changes leaves this file, which only a writer can roll back.
        if self._writable or sqlite_logs.logs_of(path)[-1].exists():
            return sqlite_logs.connect(path, "mode=rw")
        db = sqlite_logs.connect(path, "mode=ro")
        try:
            db.execute("PRAGMA schema_version")
        except sqlite3.OperationalError as error:
            db.close()
            if error.sqlite_errorname == "SQLITE_BUSY" or sqlite_logs.has_pending_log(path):
                raise
            return sqlite_logs.connect(path, WITHOUT_LOGS)  # the folder is read-only, or full
        return db

    def _check_in_place(self, is_to_write: bool = False) -> None:
        """Refuses to go on if another map has taken this name, as SQLite goes by the name."""
        with suppress(OSError):
            if self._place.stat().st_ino != self._inode and (
                is_to_write or sqlite_logs.has_pending_log(self._place)
            ):
                raise MapFileError(f"Another map has replaced {self.path}. Open it again.")

    def _one(self, statement: str, *values: object) -> Any:
        """Runs a statement, and returns the first value of its first row, or None."""
        with self._translating_errors():
            rows = self._db.execute(statement, values).fetchall()
        return rows[0][0] if rows else None

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        """Turns errors of SQLite and of decoding into messages, and blocks later commits."""
        try:
            yield
        except sqlite3.ProgrammingError:  # such as use after closing
            raise
        except sqlite3.OperationalError as error:
            advice = ADVICE.get(error.sqlite_errorname, "It holds the map as last saved.")
            kind = DiskError if error.sqlite_errorcode & 0xFF in DISK_CODES else MapFileError
            self._error = kind(f"Cannot use {self.path}: {error}. {advice}")
            raise self._error from error
        except (sqlite3.DatabaseError, zstd.ZstdError, ValueError, TypeError) as error:
            self._error = MapFileError(f"{self.path} is damaged, or is not a pvmap map.")
            raise self._error from error
