"""Runs jobs on a map that another process writes, so that a slow one holds up no quick one."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from pvmap.common.progress import Item
from pvmap.errors import InputError
from pvmap.mapping.stored_map import StoredMap
from pvmap.pipeline.asking import Asker
from pvmap.pipeline.preparing import Preparer
from pvmap.settings import GridSettings

if TYPE_CHECKING:
    from pvmap.pipeline.words import Words

Result = TypeVar("Result")


class NeedsNetworkError(Exception):
    """A job cannot be done by a worker that loads no network."""


class Worker:
    """A thread that does jobs in turn, and keeps what it has derived or loaded for the next."""

    def __init__(self, networks: tuple[str, str] | None = None) -> None:
        """`networks` has the folders that `Preparer` takes. Without it, none is ever loaded."""
        self._networks, self._thread = networks, ThreadPoolExecutor(1, "answering")
        self._preparer: Preparer | None = None
        self._identity, self._is_closed = "", False
        self.activity = ""  # the slow step that it is at

    def submit(
        self, job: Callable[[Asker], Result], path: Path, grid: GridSettings
    ) -> Future[Result]:
        return self._thread.submit(self._run, job, path, grid)

    def close(self) -> None:
        """Drops the jobs that wait, and ends the present one at its next step."""
        self._is_closed = True
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _run(self, job: Callable[[Asker], Result], path: Path, grid: GridSettings) -> Result:
        preparer = self._opened(path)
        try:
            return job(Asker(preparer, grid))
        finally:
            self.activity = ""
            preparer.stored.file.close()  # or the writer could not fold in its log when it stops

    def _opened(self, path: Path) -> Preparer:
        if self._preparer:
            (stored := self._preparer.stored).file.open(path)
            if (stored.path, stored.identity()) == (path, self._identity):
                return self._preparer
            self._preparer = None
            stored.close()
        stored = StoredMap(path, is_growing=True)
        self._identity = stored.identity()
        self._preparer = (
            Preparer(stored, *self._networks, self._progress)
            if self._networks
            else _WithoutNetworks(stored)
        )
        return self._preparer

    def _progress(self, items: Iterable[Item], description: str, /) -> Iterator[Item]:
        for index, item in enumerate(listed := list(items)):
            if self._is_closed:
                raise InputError("The question was dropped, as pvmap is stopping.")
            self.activity = f"{description}: {index} of {len(listed)}"
            yield item


class _WithoutNetworks(Preparer):
    @property
    def words(self) -> "Words":
        raise NeedsNetworkError

    def _recognise_rooms(self) -> None:
        raise NeedsNetworkError
