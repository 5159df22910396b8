"""The one owner of a map's folder: who may write it, and how one map takes another's place.

The launch files use it too, so it needs only the standard library.
"""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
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
EXPORT = "pvmap_export.json"  # says which map an export is of
EXPORTS = {
    "ply": (MAP,),
    "pcd": ("map.pcd",),
    "mesh": ("mesh.ply",),
    "objects": ("objects.json",),
    "nav2": ("grid.yaml", "grid.pgm", "keepout.yaml", "keepout.pgm"),
}
RESULTS = (*FILES, PIECES, EXPORT)  # a folder with any of these is taken
COMPANIONS = {*RESULTS, *sum(EXPORTS.values(), ()), "map.refinement"} - {DATABASE}

UNFINISHED, BACKUP = "map.unfinished", "map.backup"
INCOMING, OUTGOING = "map.incoming", "map.outgoing"  # exist only while maps change places
RECORDING = ".recording"  # the fingerprint of what an unfinished map is being made of


def dated_folder(name: str = "pvmap") -> Path:
    return Path(f"{name}_{datetime.now():%Y-%m-%d_%H-%M-%S}")


def check_holds_no_map(folder: Path) -> None:
    """For results that are not the map's own, and would be taken for that."""
    if (folder / DATABASE).exists():
        raise InputError(f"{folder} holds a map, and only its files belong there. Choose another.")


class MapFolder:
    """A `with` block in which this process alone writes the folder.

    A first map, or one that is resumed, is written in place. One that is to replace another is
    built in a subfolder, and takes the other's place at `commit`.
    """

    def __init__(
        self, path: Path, overwrite: bool = False, resume: bool = False, recording: str = ""
    ) -> None:
        """A resumed run goes on with an unfinished map of its `recording`, if there is one."""
        if resume and overwrite:
            raise InputError("Pass either --resume or --overwrite.")
        self.path, self._overwrite, self._resume = path, overwrite, resume
        self._recording, self.work = recording.encode(), path  # `work` is where the run writes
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
        unfinished = self.path / UNFINISHED
        with suppress(OSError):
            is_ours = (unfinished / RECORDING).read_bytes() == self._recording
            if self._resume and is_ours and (unfinished / DATABASE).exists():
                return unfinished / DATABASE
        return self.path / DATABASE if self._resume and (self.path / DATABASE).exists() else None

    def check(self) -> None:
        """Refuses a folder that is taken, or cannot be written."""
        if (self.path / DATABASE).exists() and not (self._resume or self._overwrite):
            raise InputError(
                f"{self.path} already holds a map. Pass --resume to add to it, or --overwrite to "
                "replace it, or choose another folder."
            )
        check_folder(self.path, self._overwrite or bool(self.resumed), RESULTS)

    def __enter__(self) -> Self:
        check_folder(self.path, overwrite=True)
        self._created = [each for each in (self.path, *self.path.parents) if not each.exists()]
        with ExitStack() as undo:
            undo.push(self)
            self._lock(self.path)
            self._recover()
            self.check()
            if resumed := self.resumed:
                self.work = resumed.parent
                self._lock(self.work)
            elif any((self.path / name).exists() for name in RESULTS):
                self._discard_unfinished()
                self.work = self.path / UNFINISHED
                self._lock(self.work)
                with replacing(self.work / RECORDING) as partial:
                    partial.write_bytes(self._recording)
            self._is_new = not resumed
            for folder in (self.work, *self.work.glob(f"{PIECES}/*/")):
                remove_abandoned(folder, {*COMPANIONS, DATABASE, RECORDING})
            undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        """A start that came to nothing is undone."""
        if self._is_new and self.work in self._locks and not _has_voxels(self.database):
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
        elif _has_voxels(self.database):
            self._swap_in(self.work)
            self._locks.pop(self.work).close()
            self.work, self._is_new = self.path, False

    def restore(self, kept: Path | None = None) -> None:
        """Swaps the map with its backup, or with a map that `set_aside` has kept."""
        source = self.path / BACKUP
        if kept:
            source = kept.with_suffix("")
            source.mkdir(exist_ok=True)
            sqlite_logs.prepare_to_move(kept)
            sqlite_logs.move(kept, source / DATABASE)
        self._swap_in(source)

    def set_aside(self) -> Path:
        """Keeps the run's closed map for good, under a dated name, to make way for an empty one."""
        kept, self._is_new = self.path / f"map_{datetime.now():%Y-%m-%d_%H-%M-%S-%f}.db", False
        _move_companions(self.work, kept.with_suffix(""))
        sqlite_logs.prepare_to_move(self.database)
        sqlite_logs.move(self.database, kept)
        return kept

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
            remove(incoming / RECORDING)
            for file in sorted(incoming.iterdir()):
                file.replace(self.path / file.name)
            incoming.rmdir()
        if outgoing.exists():
            backup = self.path / BACKUP
            if (outgoing / DATABASE).exists() or not (backup / DATABASE).exists():
                remove(backup)
                outgoing.rename(backup)
            remove(outgoing)  # only a map displaces a map
            sync(self.path)

    def _discard_unfinished(self) -> None:
        if (unfinished := self.path / UNFINISHED).exists():
            with _locked(unfinished):  # its mapper may outlive a killed `pvmap live`
                for kept in unfinished.glob("map_*"):
                    kept.rename(self.path / kept.name)
                remove(unfinished / RECORDING)
                remove(unfinished)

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


def _has_voxels(database: Path) -> bool:
    if not database.exists():
        return False
    with suppress(sqlite3.Error), closing(sqlite_logs.connect(database, "mode=ro")) as db:
        return db.execute("SELECT EXISTS (SELECT * FROM chunks)").fetchone()[0]
    return True  # what cannot be read is not thrown away
