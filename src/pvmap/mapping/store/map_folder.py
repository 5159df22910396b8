"""Guards a map's folder: who may write it, and when one map replaces another."""

import fcntl
import logging
import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from pvmap.common.files import check_folder, remove, replacing
from pvmap.errors import InputError, MapInUseError
from pvmap.mapping.store import sqlite_logs
from pvmap.mapping.store.folder_layout import (
    BACKUP,
    DATABASE,
    FILES,
    RECORDING,
    RESULTS,
    UNFINISHED,
    dated_name,
)
from pvmap.mapping.store.swapping import (
    complete_swap,
    delete_subfolder,
    move_companions,
    remove_abandoned,
    swap_in,
)

WITH_VOXELS = "chunks WHERE size > 0"  # the others hold only free space

logger = logging.getLogger(__name__)


class MapFolder:
    """A map's folder, which a `with` block locks for this process to write.

    A first or a resumed map is written in place. One that is to replace another is built in a
    subfolder, and takes the other's place at `commit`.
    """

    def __init__(
        self,
        path: Path,
        overwrite: bool = False,
        resume: bool = False,
        recording: Collection[str] = ("a camera",),
    ) -> None:
        """Describes a run's use of the folder, without touching it yet.

        `recording` holds the names of the run's input. A resumed run continues an unfinished
        replacement only if the two have a name in common.
        """
        if resume and overwrite:
            raise InputError("Pass either --resume or --overwrite.")
        self.path, self._overwrite, self._resume = path, overwrite, resume
        self._recording = set(map(os.fsencode, recording))
        self.work = path  # where the run writes
        self._locks: dict[Path, ExitStack] = {}
        self._created: list[Path] = []
        self._is_new = False

    @property
    def database(self) -> Path:
        return self.work / DATABASE

    @property
    def is_apart(self) -> bool:
        """Whether the run writes a replacement in a subfolder, and not the folder's own map."""
        return self.work != self.path

    @property
    def resumed(self) -> Path | None:
        """The map.db that the run would continue, if there is one."""
        database = self.path / (UNFINISHED if self._continues() else "") / DATABASE
        return database if self._resume and database.exists() else None

    def check(self) -> None:
        """Refuses a folder that is taken, or cannot be written."""
        if sqlite_logs.has_rows(self.path / DATABASE, "keyframes") and not (
            self._resume or self._overwrite
        ):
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
            complete_swap(self.path)
            self.check()
            if not (self._resume or sqlite_logs.has_rows(self.database, "keyframes")):
                sqlite_logs.remove_logs(self.database)
                remove(self.database)  # all that a run killed at its start has left
            if self._continues():
                logger.info("Going on with the map that is to replace the one in %s.", self.path)
                self._work_apart()
            elif not self.resumed and any((self.path / name).exists() for name in RESULTS):
                self._discard_unfinished()
                self._work_apart()
            self._is_new = not self.database.exists()
            for folder in {self.path, self.work}:
                remove_abandoned(folder)
            if self.is_apart:
                with replacing(self.work / RECORDING) as partial:
                    partial.write_bytes(b"\0".join(self._recording))
            undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        """Releases the locks, and removes a new map that has no voxels."""
        is_ours = self._is_new and self.work in self._locks
        if is_ours and not sqlite_logs.has_rows(self.database, WITH_VOXELS):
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
        """Locks the folder for a job on its existing map, without starting a run."""
        with _locked(self.path):
            complete_swap(self.path)
            yield self

    @contextmanager
    def all_or_nothing(self) -> Iterator[Self]:
        """Starts a run whose map is committed if the block succeeds, and is otherwise deleted."""
        check_folder(self.path, self._overwrite, RESULTS)
        with self:
            if not self.is_apart:
                self._discard_unfinished()
                self._work_apart()
            try:
                yield self
                self.commit()
            finally:
                if self.is_apart:
                    delete_subfolder(self.work)
                    self.work, self._is_new = self.path, False

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Unlocks `work` during the block, so that the mapper's node can write it."""
        if not self.is_apart:
            self._discard_unfinished()  # which the node, not knowing the recording, might resume
        self._locks.pop(self.work).close()
        try:
            yield
        finally:
            self._lock(self.work)

    def commit(self) -> None:
        """Makes the run's finished and closed map the folder's. The old one becomes the backup."""
        if not self.is_apart:
            self._discard_unfinished()
        elif sqlite_logs.has_rows(self.database, WITH_VOXELS):
            self._swap_in(self.work)
            self._locks.pop(self.work).close()
            self.work, self._is_new = self.path, False

    def restore(self) -> None:
        """Swaps the map with its backup."""
        self._swap_in(self.path / BACKUP)

    def bring_back(self, kept: Path) -> Path | None:
        """Swaps the map with one that `set_aside` kept, and returns where the former now is."""
        if (source := kept.with_suffix("")).joinpath(DATABASE).exists():
            raise InputError(f"{source} holds another map. Move that folder elsewhere first.")
        former = self.set_aside() if self.database.exists() else None
        source.mkdir(exist_ok=True)
        sqlite_logs.prepare_to_move(kept)
        sqlite_logs.move(kept, source / DATABASE)
        self._swap_in(source)
        return former

    def set_aside(self) -> Path:
        """Moves the run's closed map to a dated name, where it stays, and returns that path."""
        kept, self._is_new = dated_name(self.path), False
        move_companions(self.work, kept)
        sqlite_logs.prepare_to_move(self.database)
        sqlite_logs.move(self.database, kept.with_suffix(".db"))
        return kept.with_suffix(".db")

    def _continues(self) -> bool:
        """Returns whether the run resumes an unfinished replacement of the same recording."""
        with suppress(OSError):
            names = (self.path / UNFINISHED / RECORDING).read_bytes().split(b"\0")
            return self._resume and not self._recording.isdisjoint(names)
        return False

    def _work_apart(self) -> None:
        self.work = self.path / UNFINISHED
        self._lock(self.work)

    def _swap_in(self, source: Path) -> None:
        with _locked(source) if source not in self._locks else ExitStack():
            swap_in(source, self.path)

    def _discard_unfinished(self) -> None:
        if (unfinished := self.path / UNFINISHED).exists():
            with _locked(unfinished):  # its mapper may outlive a killed `pvmap live`
                if (unfinished / DATABASE).exists():
                    logger.info("Deleting %s, which an earlier run left.", unfinished)
                delete_subfolder(unfinished)

    def _lock(self, folder: Path) -> None:
        if folder not in self._locks:
            folder.mkdir(parents=True, exist_ok=True)
            self._locks[folder] = _locked(folder)


def _locked(folder: Path) -> ExitStack:
    # Lock the folder: closing any handle on the map itself would drop SQLite's own locks.
    with ExitStack() as held:
        held.callback(os.close, handle := os.open(folder, os.O_RDONLY))
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise MapInUseError(f"Another pvmap is writing a map in {folder}.") from error
        held.callback(fcntl.flock, handle, fcntl.LOCK_UN)  # a starting child may share the handle
        return held.pop_all()
