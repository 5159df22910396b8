"""Threads that let stages run in parallel while each takes its work in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Name = TypeVar("Name")


def read_ahead(items: Iterable[Item], count: int = 4) -> Iterator[Item]:
    """Yields the items while another thread prefetches up to `count`. No item may be None."""
    remaining = iter(items)
    with ThreadPoolExecutor(1, "reading") as thread:
        coming = deque(thread.submit(next, remaining, None) for _ in range(count))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, remaining, None))
            yield item


class SerialExecutor:
    """Runs jobs in order on its own thread.

    Once a job has failed, no later one runs, and `add` or `wait` raises its exception.
    """

    def __init__(self, name: str, backlog: int) -> None:
        self._thread, self._backlog = ThreadPoolExecutor(1, name), backlog
        self._jobs: deque[Future[None]] = deque()

    def add(self, job: Callable[[], object]) -> None:
        """Queues a job, and blocks while more than `backlog` jobs are unfinished."""
        before = self._jobs[-1] if self._jobs else None

        def in_turn() -> None:
            if before:
                before.result()
            job()

        self._jobs.append(self._thread.submit(in_turn))
        self.wait(until=self._backlog)

    @property
    def is_idle(self) -> bool:
        return not self._jobs or self._jobs[-1].done()

    def wait(self, until: int = 0) -> None:
        """Blocks until at most `until` jobs are unfinished."""
        while self._jobs and (len(self._jobs) > until or self._jobs[0].done()):
            self._jobs[0].result()
            self._jobs.popleft()

    def close(self) -> None:
        """Waits for the running job, and drops those that have not begun."""
        self._thread.shutdown(cancel_futures=True)


class TwoThreads:
    """Shares calls between the caller and one more thread. It pays if they release the GIL."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "second")

    def starmap(
        self, function: Callable[..., Item], calls: Mapping[Name, Sequence[Any]]
    ) -> dict[Name, Item]:
        """Returns the function's result for each sequence of arguments, under the same name."""
        results: dict[Name, Item] = {}
        left = iter(calls.items())

        def work() -> None:
            for name, arguments in left:
                results[name] = function(*arguments)

        helping = self._thread.submit(work)
        try:
            work()
        finally:
            if not helping.cancel():  # on a busy machine it may never have started
                helping.result()
        return {name: results[name] for name in calls}
