"""Replaces one map's files by another's, in steps that survive a kill at any point."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from pvmap.common.files import remove, sync, temporaries
from pvmap.mapping.store import sqlite_logs
from pvmap.mapping.store.folder_layout import (
    BACKUP,
    COMPANIONS,
    DATABASE,
    EXPORT,
    FILES,
    INCOMING,
    MAP,
    OUTGOING,
    PIECES,
    PREVIEW,
    RECORDING,
    REFINEMENT,
    SOURCES,
    STAGING,
    TRAJECTORY,
    dated_name,
    export_in,
)

logger = logging.getLogger(__name__)


def swap_in(source: Path, folder: Path) -> None:
    """Makes the map in `source` the folder's map, and the one that was there its backup."""
    sqlite_logs.prepare_to_move(source / DATABASE)
    source.rename(folder / INCOMING)
    sync(folder)
    complete_swap(folder)


def complete_swap(folder: Path) -> None:
    """Carries out a swap, from wherever a kill may have left it.

    The old map's other files go first and the new one's come last, so the folder never holds
    files of both, and always holds one of the two maps.
    """
    incoming, outgoing = folder / INCOMING, folder / OUTGOING
    if (incoming / DATABASE).exists():
        outgoing.mkdir(exist_ok=True)
        move_companions(folder, outgoing)
        _link_as(folder / DATABASE, outgoing / DATABASE)
        sync(outgoing)
        (incoming / DATABASE).replace(folder / DATABASE)
    if incoming.exists():
        sqlite_logs.move(incoming / DATABASE, folder / DATABASE)  # only its logs are left
        move_companions(incoming, folder)
        delete_subfolder(incoming)
    if outgoing.exists():
        backup = folder / BACKUP
        if (
            sqlite_logs.has_rows(outgoing / DATABASE, "keyframes")
            or not (backup / DATABASE).exists()
        ):
            delete_subfolder(backup)
            if any(outgoing.iterdir()):
                outgoing.rename(backup)
        delete_subfolder(outgoing)  # if it held no keyframes, the older backup stays
        sync(folder)


def delete_subfolder(folder: Path) -> None:
    """Deletes a map's subfolder. Files that may be the user's are kept under a dated name."""
    if not folder.exists():
        return
    remove_abandoned(folder)
    for name in (RECORDING, *FILES[1:], REFINEMENT, *export_in(folder)[1], EXPORT, DATABASE):
        remove(folder / name)
    sqlite_logs.remove_logs(folder / DATABASE)
    pieces = [piece for piece in folder.glob(f"{PIECES}/*/") if piece.name.isdecimal()]
    for piece in pieces:
        for name in (MAP, PREVIEW, TRAJECTORY):
            remove(piece / name)
    for each in (*pieces, folder / PIECES, folder):
        with suppress(OSError):  # it is not empty
            each.rmdir()
    if folder.exists():
        kept = folder.rename(dated_name(folder.parent))
        logger.warning("Files that may be your own are kept in %s.", kept)


def move_companions(folder: Path, to: Path) -> None:
    """Moves the results and exports that belong to a map, but not map.db itself."""
    for name in sorted(COMPANIONS):
        if (folder / name).exists():
            to.mkdir(exist_ok=True)
            (folder / name).replace(to / name)


def _link_as(database: Path, copy: Path) -> None:
    """Hard-links the database as `copy` and moves its logs there, so its name can be reused."""
    if database.exists() and not copy.exists():
        sqlite_logs.prepare_to_move(database)
        try:
            os.link(database, copy, follow_symlinks=False)
        except OSError:  # exFAT has no links, and is left without a map for a moment
            database.rename(copy)
    for log, target in zip(*map(sqlite_logs.logs_of, (database, copy)), strict=True):
        if log.exists() and copy.exists():
            log.replace(target)
    if not copy.exists():
        sqlite_logs.remove_logs(database)


def remove_abandoned(folder: Path) -> None:
    """Removes the temporary files of killed runs. The caller must hold the folder's lock."""
    for each in (folder, *folder.glob(f"{PIECES}/*/")):
        for path in temporaries(each, {*COMPANIONS, DATABASE, RECORDING, SOURCES}):
            remove(path)
    remove_abandoned_exports(folder)


def remove_abandoned_exports(folder: Path) -> None:
    """Removes the staging folders of exports whose process is gone, as exports take no lock."""
    for path, process in temporaries(folder, [STAGING]).items():
        if not Path("/proc", str(process)).exists():
            remove(path)
