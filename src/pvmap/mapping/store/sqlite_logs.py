"""The logs that SQLite keeps beside a database. It ties them to the file by name alone."""

import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

WITHOUT_LOGS = "immutable=1"
ROLLBACK, WRITE_AHEAD = b"\x01", b"\x02"  # the journal modes, as the file's header has them


def connect(path: Path, options: str) -> sqlite3.Connection:
    uri = f"{path.resolve().as_uri()}?{options}"
    return sqlite3.connect(uri, uri=True, timeout=20, check_same_thread=False)


def logs_of(path: Path) -> list[Path]:
    """The write-ahead log, its index, and the rollback journal."""
    return [Path(f"{path.resolve()}{suffix}") for suffix in ("-wal", "-shm", "-journal")]


def has_pending_log(path: Path) -> bool:
    with suppress(FileNotFoundError):
        return logs_of(path)[0].stat().st_size > 0
    return False


def has_foreign_log(path: Path) -> bool:
    """Whether the log is that of an earlier file of this name. SQLite would replay it here."""
    return has_pending_log(path) and _journal_mode(path) == ROLLBACK and has_pending_log(path)


def has_lost_its_log(path: Path) -> bool:
    """Whether the file was parted from its log while it was open, or after a kill."""
    log = logs_of(path)[0]
    return not log.exists() and _journal_mode(path) == WRITE_AHEAD and not log.exists()


def _journal_mode(path: Path) -> bytes:
    """A writer may come or go meanwhile, so callers look at the log before and after."""
    # In another process, since closing a handle on the file would drop SQLite's locks on it.
    header = subprocess.run(["head", "-c", "19", path.resolve()], capture_output=True).stdout
    return header[18:]


def remove_logs(path: Path) -> None:
    for log in logs_of(path):
        log.unlink(missing_ok=True)


def fold_in_log(db: sqlite3.Connection) -> None:
    """Makes the database one file again. Beside a reader an empty log stays."""
    with suppress(sqlite3.Error):
        db.rollback()
        db.execute("PRAGMA busy_timeout = 2000")
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        db.execute("PRAGMA busy_timeout = 0")
        db.execute("PRAGMA journal_mode = DELETE")


def prepare_to_move(path: Path) -> None:
    """Leaves a database that nobody writes with no log, if that can be done."""
    if not path.exists() or has_foreign_log(path):
        remove_logs(path)
    elif any(log.exists() for log in logs_of(path)):
        with suppress(sqlite3.Error), closing(connect(path, "mode=rw")) as db:
            fold_in_log(db)


def move(path: Path, to: Path) -> None:
    """A database with its logs."""
    for file, target in zip([path, *logs_of(path)], [to, *logs_of(to)], strict=True):
        if file.exists():
            file.replace(target)


def has_rows(database: Path, table: str) -> bool:
    """Whether the table has a row. True for a damaged file, which must not be thrown away."""
    if not database.exists():
        return False
    is_alone = not has_pending_log(database) or has_foreign_log(database)
    options = WITHOUT_LOGS if is_alone else "mode=ro"
    with suppress(sqlite3.Error), closing(connect(database, options)) as db:
        return db.execute(f"SELECT EXISTS (SELECT * FROM {table})").fetchone()[0]
    return True
