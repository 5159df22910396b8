"""Letting stages run side by side, while each still takes its work in order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


def read_ahead(items: Iterable[Item], count: int = 4) -> Iterator[Item]:
    """The items, none of them None, made on another thread."""
    remaining = iter(items)
    with ThreadPoolExecutor(1, "reading") as thread:
        coming = deque(thread.submit(next, remaining, None) for _ in range(count))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, remaining, None))
            yield item


class SerialExecutor:
    """Runs jobs in order on its own thread. After a failure none runs, and the caller gets it."""

    def __init__(self, name: str, backlog: int) -> None:
        self._thread, self._backlog = ThreadPoolExecutor(1, name), backlog
        self._jobs: deque[Future[None]] = deque()

    def add(self, job: Callable[[], object]) -> None:
        """Waits while the backlog is full."""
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
        while self._jobs and (len(self._jobs) > until or self._jobs[0].done()):
            self._jobs[0].result()
            self._jobs.popleft()

    def close(self) -> None:
        """Jobs that have not begun are dropped."""
        self._thread.shutdown(cancel_futures=True)


def use_one_blas_thread() -> None:
    """For pvmap's own programs to call before they import NumPy.

    Our matrices are small, and idle BLAS threads would spin on the cores that the network needs.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
