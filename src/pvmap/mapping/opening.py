"""Getting hold of a map file to write, without ever losing one that is there."""

import fcntl
import os
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path

from pvmap.errors import InputError, MapInUseError
from pvmap.mapping.map_file import Header, MapFile


def open_for_writing(path: Path, header: Header, held: ExitStack) -> MapFile:
    """Goes on with the map there, or starts one. `held` closes and unlocks it."""
    _lock(path.parent, held)
    if path.exists():
        check_kind(path, header)
        with closing(MapFile(path)) as file:
            file.check()
    else:
        delete(path)  # the log of a map that was there would be replayed into the new one
        MapFile.create(path, header)
    return held.enter_context(closing(MapFile(path, writable=True)))


def check_kind(path: Path, wanted: Header) -> None:
    with closing(MapFile(path)) as file:
        stored = file.header
        if not stored.classes.means_the_same_as(wanted.classes):
            raise InputError(f"{path} has another class table. Use the model that made it.")
        if stored.voxel_size_m != wanted.voxel_size_m:
            raise InputError(
                f"{path} has another voxel size than {wanted.voxel_size_m:g} m. "
                f"Pass --voxel-size {stored.voxel_size_m:g}."
            )
        if stored.fusion != wanted.fusion:
            raise InputError(f"{path} was made with map.fusion: {stored.fusion}. Set that too.")


def set_aside(path: Path) -> Path:
    """Renames a map that makes way for a new one."""
    backup = path.with_stem(f"{path.stem}_{datetime.now():%Y-%m-%d_%H-%M-%S-%f}")
    move(path, backup)
    return backup


def move(path: Path, to: Path) -> None:
    with ExitStack() as held:
        _lock(path.parent, held)
        for file, target in zip(_files(path), _files(to), strict=True):
            if file.exists():
                file.rename(target)


def delete(path: Path) -> None:
    for file in _files(path):
        file.unlink(missing_ok=True)


def _files(path: Path) -> list[Path]:
    """SQLite's logs belong with the map."""
    return [Path(f"{path}{suffix}") for suffix in ("-wal", "-shm", "-journal", "")]


def _lock(folder: Path, held: ExitStack) -> None:
    # The folder, since closing any handle on the file itself would drop SQLite's own locks.
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    held.callback(os.close, handle)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        raise MapInUseError(f"Another pvmap is writing a map in {folder}.") from error
