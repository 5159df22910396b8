"""Atomic file writes, so that a crash or a full disk never leaves half a file."""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from pvmap.errors import Fault, InputError, diagnose


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which atomically replaces `path` if the block succeeds."""
    with temporary(path) as partial:
        yield partial
        sync(partial)  # or a power cut could leave the new name on an empty file
        partial.replace(path)


@contextmanager
def temporary(path: Path) -> Iterator[Path]:
    """Yields a hidden path beside `path`, and removes whatever is there when the block ends."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}.{path.name}")
    remove(partial)
    try:
        yield partial
    except OSError as error:
        error.filename = error.filename or str(path)  # a failed write names no file
        raise
    finally:
        remove(partial)


def temporaries(folder: Path, names: Collection[str]) -> dict[Path, int]:
    """Returns the paths that `temporary` has made for these names, with their process ids."""
    found = {path: re.fullmatch(r"\.(\d+)\.(.*)", path.name) for path in folder.glob(".*")}
    return {path: int(match[1]) for path, match in found.items() if match and match[2] in names}


def remove(path: Path) -> None:
    """Removes a file, a link or a whole folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Waits until a file, or a folder's list of names, is on the disk."""
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def check_folder(folder: Path, overwrite: bool, names: Iterable[str] = ()) -> None:
    """Refuses an output folder that cannot be written, or already holds one of `names`.

    With `overwrite`, existing names are allowed. Call this before the work starts.
    """
    if not overwrite and (taken := [name for name in names if (folder / name).exists()]):
        raise InputError(
            f"{folder} already holds {taken[0]}. Choose another folder, or pass --overwrite."
        )
    try:
        TemporaryFile(dir=next(p for p in (folder, *folder.parents) if p.exists())).close()
    except OSError as error:
        if diagnose(error)[0] is not Fault.INPUT:
            raise
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
