"""The one owner of a map's folder: who may write it, and how one map takes another's place.

The launch files use it too, so it needs only the standard library.
"""

import fcntl
import json
import logging
import os
import re
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Self

from pvmap.errors import InputError, MapInUseError
from pvmap.files import check_folder, remove, remove_abandoned, replacing, sync
from pvmap.mapping import sqlite_logs

DATABASE, MAP, PREVIEW = "map.db", "map.ply", "preview.png"
TRAJECTORY, REPORT, PIECES = "trajectory.txt", "report.json", "pieces"
FILES = (DATABASE, MAP, PREVIEW, TRAJECTORY, REPORT)
EXPORT = "pvmap_export.json"  # says which files were exported, and of which map
EXPORTS = {
    "ply": (MAP,),
    "pcd": ("map.pcd",),
    "mesh": ("mesh.ply",),
    "objects": ("objects.json",),
    "nav2": ("grid.yaml", "grid.pgm", "keepout.yaml", "keepout.pgm"),
}
EXPORTED = sum(EXPORTS.values(), ())
RESULTS = (*FILES, PIECES, *EXPORTED)  # a folder with any of these is taken
REFINEMENT = "map.refinement"
COMPANIONS = {*RESULTS, EXPORT, REFINEMENT} - {DATABASE}

UNFINISHED, BACKUP = "map.unfinished", "map.backup"
INCOMING, OUTGOING = "map.incoming", "map.outgoing"  # exist only while maps change places
RECORDING = ".recording"  # what an unfinished map is being made of
KEPT = re.compile(r"map_[\d-]{10}_[\d-]{15}")  # the dated name of what is kept for good

logger = logging.getLogger(__name__)


def dated_folder(name: str = "pvmap") -> Path:
    return Path(f"{name}_{datetime.now():%Y-%m-%d_%H-%M-%S}")


def check_holds_no_map(folder: Path) -> None:
    """For results that are not the map's own, and would be taken for that."""
    if (folder / DATABASE).exists():
        raise InputError(f"{folder} holds a map, and only its files belong there. Choose another.")


def export_in(folder: Path) -> tuple[str, set[str]]:
    """The identity of the map that was exported there, and which of those files are left."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        about = json.loads((folder / EXPORT).read_bytes())
        return about["map"], {n for n in EXPORTED if n in about["files"] and (folder / n).exists()}
    return "", set()


class MapFolder:
    """A `with` block in which this process alone writes the folder.

    A first map, or one that is resumed, is written in place. One that is to replace another is
    built in a subfolder, and takes the other's place at `commit`.
    """

    def __init__(
        self,
        path: Path,
        overwrite: bool = False,
        resume: bool = False,
        recording: Collection[str] = ("a camera",),
    ) -> None:
        """A resumed run goes on with an unfinished map, if its `recording` has a name in common."""
        if resume and overwrite:
            raise InputError("Pass either --resume or --overwrite.")
        self.path, self._overwrite, self._resume = path, overwrite, resume
        self._recording, self.work = (
            set(map(os.fsencode, recording)),
            path,
        )  # `work` is where the run writes
        self._locks: dict[Path, ExitStack] = {}
        self._created: list[Path] = []
        self._is_new = False

    @property
    def database(self) -> Path:
        return self.work / DATABASE

    @property
    def is_apart(self) -> bool:
        return self.work != self.path

    @property
    def resumed(self) -> Path | None:
        """The map that the run would go on with."""
        database = self.path / (UNFINISHED if self._continues() else "") / DATABASE
        return database if self._resume and database.exists() else None

    def check(self) -> None:
        """Refuses a folder that is taken, or cannot be written."""
        if _holds(self.path / DATABASE, "keyframes") and not (self._resume or self._overwrite):
            raise InputError(
                f"{self.path} already holds a map. Pass --resume to add to it, or --overwrite to "
                "replace it, or choose another folder."
            )
        may_be_taken = self._overwrite or self._continues() or bool(self.resumed)
        check_folder(self.path, may_be_taken, (name for name in RESULTS if name != DATABASE))

    def __enter__(self) -> Self:
        check_folder(self.path, overwrite=True)
        self._created = [each for each in (self.path, *self.path.parents) if not each.exists()]
        with ExitStack() as undo:
            undo.push(self)
            self._lock(self.path)
            self._recover()
            self.check()
            if not (self._resume or _holds(self.database, "keyframes")):
                sqlite_logs.remove_logs(self.database)
                remove(self.database)  # all that a run killed at its start has left
            if self._continues():
                logger.info("Going on with the map that is to replace the one in %s.", self.path)
                self._work_apart()
            elif not self.resumed and any((self.path / name).exists() for name in RESULTS):
                self._discard_unfinished()
                self._work_apart()
            self._is_new = not self.database.exists()
            for folder in (self.work, *self.work.glob(f"{PIECES}/*/")):
                remove_abandoned(folder, {*COMPANIONS, DATABASE, RECORDING})
            if self.is_apart:
                with replacing(self.work / RECORDING) as partial:
                    partial.write_bytes(b"\0".join(self._recording))
            undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        """A start that came to nothing is undone."""
        if self._is_new and self.work in self._locks and not _holds(self.database, "chunks"):
            for name in (DATABASE, *FILES, RECORDING):
                remove(self.work / name)
            sqlite_logs.remove_logs(self.database)
        with suppress(OSError):  # they are not empty
            for folder in [self.work] * self.is_apart + self._created:
                folder.rmdir()
        while self._locks:
            self._locks.popitem()[1].close()

    @contextmanager
    def held(self) -> Iterator[Self]:
        """For a job on the map that is there, in place of a run's own `with`."""
        with _locked(self.path):
            self._recover()
            yield self

    @contextmanager
    def lent(self) -> Iterator[None]:
        """In this block another process, the mapper's node, is the one that writes `work`."""
        if not self.is_apart:
            self._discard_unfinished()  # which the node, not knowing the recording, might resume
        self._locks.pop(self.work).close()
        try:
            yield
        finally:
            self._lock(self.work)

    def commit(self) -> None:
        """The run's result is whole, and its map closed. It now becomes the folder's map."""
        if not self.is_apart:
            self._discard_unfinished()
        elif _holds(self.database, "chunks"):
            self._swap_in(self.work)
            self._locks.pop(self.work).close()
            self.work, self._is_new = self.path, False

    def restore(self) -> None:
        """Swaps the map with its backup."""
        self._swap_in(self.path / BACKUP)

    def bring_back(self, kept: Path) -> Path | None:
        """Swaps the map with one that `set_aside` has kept, and says where the former is now."""
        if (source := kept.with_suffix("")).joinpath(DATABASE).exists():
            raise InputError(f"{source} holds another map. Move that folder elsewhere first.")
        former = self.set_aside() if self.database.exists() else None
        source.mkdir(exist_ok=True)
        sqlite_logs.prepare_to_move(kept)
        sqlite_logs.move(kept, source / DATABASE)
        self._swap_in(source)
        return former

    def set_aside(self) -> Path:
        """Keeps the run's closed map for good, under a dated name, to make way for an empty one."""
        kept, self._is_new = _dated_name(self.path), False
        _move_companions(self.work, kept)
        sqlite_logs.prepare_to_move(self.database)
        sqlite_logs.move(self.database, kept.with_suffix(".db"))
        return kept.with_suffix(".db")

    def _continues(self) -> bool:
        with suppress(OSError):
            names = (self.path / UNFINISHED / RECORDING).read_bytes().split(b"\0")
            return self._resume and not self._recording.isdisjoint(names)
        return False

    def _work_apart(self) -> None:
        self.work = self.path / UNFINISHED
        self._lock(self.work)

    def _swap_in(self, source: Path) -> None:
        with _locked(source) if source not in self._locks else ExitStack():
            sqlite_logs.prepare_to_move(source / DATABASE)
            source.rename(self.path / INCOMING)
            sync(self.path)
            self._recover()

    def _recover(self) -> None:
        """Carries out a swap, from wherever a kill may have left it.

        The old map's other files go first and the new one's come last, so the folder never holds
        files of both, and always holds one of the two maps.
        """
        incoming, outgoing = self.path / INCOMING, self.path / OUTGOING
        if (incoming / DATABASE).exists():
            outgoing.mkdir(exist_ok=True)
            _move_companions(self.path, outgoing)
            _share(self.path / DATABASE, outgoing / DATABASE)
            sync(outgoing)
            (incoming / DATABASE).replace(self.path / DATABASE)
        if incoming.exists():
            sqlite_logs.move(incoming / DATABASE, self.path / DATABASE)  # only its logs are left
            _move_companions(incoming, self.path)
            _delete(incoming)
        if outgoing.exists():
            backup = self.path / BACKUP
            if _holds(outgoing / DATABASE, "keyframes") or not (backup / DATABASE).exists():
                _delete(backup)
                if any(outgoing.iterdir()):
                    outgoing.rename(backup)
            _delete(outgoing)  # only a map displaces a map
            sync(self.path)

    def _discard_unfinished(self) -> None:
        if (unfinished := self.path / UNFINISHED).exists():
            with _locked(unfinished):  # its mapper may outlive a killed `pvmap live`
                if (unfinished / DATABASE).exists():
                    logger.info("Deleting %s, which an earlier run left.", unfinished)
                _delete(unfinished)

    def _lock(self, folder: Path) -> None:
        if folder not in self._locks:
            folder.mkdir(parents=True, exist_ok=True)
            self._locks[folder] = _locked(folder)


def _locked(folder: Path) -> ExitStack:
    # The folder, since closing any handle on the map itself would drop SQLite's own locks.
    with ExitStack() as held:
        held.callback(os.close, handle := os.open(folder, os.O_RDONLY))
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise MapInUseError(f"Another pvmap is writing a map in {folder}.") from error
        held.callback(fcntl.flock, handle, fcntl.LOCK_UN)  # a starting child may share the handle
        return held.pop_all()


def _move_companions(folder: Path, to: Path) -> None:
    for name in sorted(COMPANIONS):
        if (folder / name).exists():
            to.mkdir(exist_ok=True)
            (folder / name).replace(to / name)


def _share(database: Path, copy: Path) -> None:
    """Gives the map a second name and its logs only that one, so that the first can be reused."""
    if database.exists() and not copy.exists():
        sqlite_logs.prepare_to_move(database)
        try:
            os.link(database, copy, follow_symlinks=False)
        except OSError:  # exFAT has no links, and is left without a map for a moment
            database.rename(copy)
    for log, target in zip(*map(sqlite_logs.logs_of, (database, copy)), strict=True):
        if log.exists():
            log.replace(target) if copy.exists() else log.unlink()


def _dated_name(folder: Path) -> Path:
    """In the map's own folder, even for a mapper that was given the unfinished one."""
    folder = folder.parent if folder.name == UNFINISHED else folder
    return folder / f"map_{datetime.now():%Y-%m-%d_%H-%M-%S-%f}"


def _delete(folder: Path) -> None:
    """A map's subfolder. What pvmap is not known to have written is kept under a dated name."""
    if not folder.exists():
        return
    remove_abandoned(folder, {*COMPANIONS, DATABASE, RECORDING})
    for name in (RECORDING, *FILES[1:], REFINEMENT, *export_in(folder)[1], EXPORT, DATABASE):
        remove(folder / name)
    sqlite_logs.remove_logs(folder / DATABASE)
    pieces = [piece for piece in folder.glob(f"{PIECES}/*/") if piece.name.isdecimal()]
    for piece in pieces:
        remove_abandoned(piece, FILES)
        for name in (MAP, PREVIEW, TRAJECTORY):
            remove(piece / name)
    for each in (*pieces, folder / PIECES, folder):
        with suppress(OSError):  # it is not empty
            each.rmdir()
    if folder.exists():
        kept = folder.rename(_dated_name(folder.parent))
        logger.warning("Files that may be your own are kept in %s.", kept)


def _holds(database: Path, table: str) -> bool:
    """Whether the table has a row. True for a damaged file, which must not be thrown away."""
    if not database.exists():
        return False
    is_alone = not sqlite_logs.has_pending_log(database) or sqlite_logs.has_foreign_log(database)
    options = sqlite_logs.WITHOUT_LOGS if is_alone else "mode=ro"
    with suppress(sqlite3.Error), closing(sqlite_logs.connect(database, options)) as db:
        return db.execute(f"SELECT EXISTS (SELECT * FROM {table})").fetchone()[0]
    return True
