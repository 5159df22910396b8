"""Handles the logs beside an SQLite database, which SQLite matches to it by name alone."""

import hashlib
import sqlite3
import subprocess
import time
from collections.abc import Hashable
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path

WITHOUT_LOGS = "immutable=1"
HEADER_BYTES = 100
SETTLED_S = 3  # so long after a change, the next one is sure to give a file another time stamp
ROLLBACK, WRITE_AHEAD = b"\x01", b"\x02"  # the journal modes, as the file's header has them


def connect(path: Path, options: str) -> sqlite3.Connection:
    uri = f"{path.resolve().as_uri()}?{options}"
    return sqlite3.connect(uri, uri=True, timeout=20, check_same_thread=False)


def logs_of(path: Path) -> list[Path]:
    """Returns the paths of the write-ahead log, its index, and the rollback journal."""
    return [Path(f"{path.resolve()}{suffix}") for suffix in ("-wal", "-shm", "-journal")]


def has_pending_log(path: Path) -> bool:
    """Returns whether the database has a write-ahead log that is not empty."""
    with suppress(FileNotFoundError):
        return logs_of(path)[0].stat().st_size > 0
    return False


def has_foreign_log(path: Path) -> bool:
    """Returns whether the log belongs to an earlier file of this name, so must not be replayed."""
    return has_pending_log(path) and _journal_mode(path) == ROLLBACK and has_pending_log(path)


def has_lost_its_log(path: Path) -> bool:
    """Returns whether the file is in WAL mode but has no log, as after copying an open map."""
    log = logs_of(path)[0]
    return not log.exists() and _journal_mode(path) == WRITE_AHEAD and not log.exists()


def _journal_mode(path: Path) -> bytes:
    """Returns the mode in the file's header. It may change, so callers check the log twice."""
    state: Hashable = object()  # equal to no other
    with suppress(OSError):
        if time.time() - (status := path.stat()).st_ctime > SETTLED_S:
            state = status.st_ino, status.st_ctime_ns, status.st_mtime_ns
    return _mode_in_state(path.resolve(), state)


@lru_cache(maxsize=16)
def _mode_in_state(path: Path, _state: Hashable) -> bytes:
    # In another process, since closing a handle on the file would drop SQLite's locks on it.
    return subprocess.run(["head", "-c", "19", path], capture_output=True).stdout[18:]


def remove_logs(path: Path) -> None:
    for log in logs_of(path):
        log.unlink(missing_ok=True)


def fold_in_log(db: sqlite3.Connection) -> None:
    """Checkpoints the log and leaves WAL mode. If a reader is connected, an empty log stays."""
    with suppress(sqlite3.Error):
        db.rollback()
        db.execute("PRAGMA busy_timeout = 2000")
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        db.execute("PRAGMA busy_timeout = 0")
        db.execute("PRAGMA journal_mode = DELETE")


def prepare_to_move(path: Path) -> None:
    """Checkpoints or removes the logs of a database that nobody writes, if that is possible."""
    if not path.exists() or has_foreign_log(path):
        remove_logs(path)
    elif any(log.exists() for log in logs_of(path)):
        with suppress(sqlite3.Error), closing(connect(path, "mode=rw")) as db:
            fold_in_log(db)


def move(path: Path, to: Path) -> None:
    """Moves a database together with its logs."""
    for file, target in zip([path, *logs_of(path)], [to, *logs_of(to)], strict=True):
        if file.exists():
            file.replace(target)


def have_same_pages(path: Path, other: Path) -> bool:
    """Returns whether two databases differ at most in the header, which any writer changes."""
    if any(map(has_pending_log, (path, other))) or path.stat().st_size != other.stat().st_size:
        return False
    digests = []
    for each in path, other:
        with each.open("rb") as file:
            file.seek(HEADER_BYTES)
            digests.append(hashlib.file_digest(file, "sha256").digest())
    return digests[0] == digests[1]


def has_rows(database: Path, table: str) -> bool:
    """Returns whether the table has a row. A damaged file counts as full, so that it is kept."""
    if not database.exists():
        return False
    is_alone = not has_pending_log(database) or has_foreign_log(database)
    options = WITHOUT_LOGS if is_alone else "mode=ro"
    with suppress(sqlite3.Error), closing(connect(database, options)) as db:
        return db.execute(f"SELECT EXISTS (SELECT * FROM {table})").fetchone()[0]
    return True
