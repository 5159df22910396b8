"""Restarts a device's stream when it stalls or crashes.

The stream runs in a process of its own: libfreenect2 can hang for good on a camera that has gone,
and it lists the USB devices only once, so only a new process finds one that was plugged in again.
"""

import multiprocessing
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import Generic, TypeVar

from pvmap.common.signals import die_with_parent
from pvmap.errors import InputError

Item = TypeVar("Item")

STALL_S, START_S, RETRY_S, CLOSING_S = 2.0, 20.0, 1.0, 1.0


class Watchdog(Generic[Item]):
    """Runs a stream in a child process, and restarts it after any stall, crash or refusal.

    `prepare` returns the stream, at first and after each crash, which a lost display can cause.
    `problem` says what is wrong, and is empty while items arrive.
    """

    def __init__(self, prepare: Callable[[], Callable[[], Iterator[Item]]]) -> None:
        self.problem, self.reopenings = "opening the camera", 0
        self._prepare, self._stream = prepare, prepare()
        self._pipe: Connection | None = None
        self._start()

    def poll(self) -> Item | None:
        """Returns the next item, or None if there is none yet. Restarts the stream if due."""
        overdue = time.monotonic() > self._deadline_s
        if self._pipe is None:
            if overdue:
                self.reopenings += 1
                self._start()
        elif self._pipe.poll():
            return self._receive(self._pipe)
        elif overdue:
            self._fail(
                "The camera has stalled. If that recurs, give it a USB 3 bus of its own, or set "
                "another LIBFREENECT2_PIPELINE."
            )
        return None

    def close(self) -> None:
        self._process.terminate()
        self._process.join(CLOSING_S)
        self._process.kill()
        if self._pipe:
            self._pipe.close()
        self._pipe = None

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")  # a fork would copy DDS's threads' locks
        self._pipe, sender = context.Pipe(duplex=False)
        self._process = context.Process(target=_send, args=(self._stream, sender), daemon=True)
        resource_tracker.ensure_running()  # starting it later would unblock SIGINT
        with sender, _deaf_children():
            self._process.start()
        self._deadline_s = time.monotonic() + START_S

    def _receive(self, pipe: Connection) -> Item | None:
        try:
            item = pipe.recv()
        except (EOFError, OSError):
            item = InputError("The camera's driver has crashed.")
            self._stream = self._prepare()
        if isinstance(item, InputError):
            self._fail(str(item))
            return None
        self.problem, self._deadline_s = "", time.monotonic() + STALL_S
        return item

    def _fail(self, problem: str) -> None:
        self.close()
        self.problem, self._deadline_s = f"{problem} Trying again.", time.monotonic() + RETRY_S


@contextmanager
def _deaf_children() -> Iterator[None]:
    """Blocks SIGINT, which a child inherits. Ctrl-C is the parent's, even while the child loads."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _send(stream: Callable[[], Iterator[object]], pipe: Connection) -> None:
    """Runs in the child process, and sends the stream's items or its InputError to the parent."""
    die_with_parent(signal.SIGKILL)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the device is switched off
    with suppress(BrokenPipeError), closing(stream()) as items:  # type: ignore[type-var]
        try:
            for item in items:
                pipe.send(item)
        except InputError as error:
            pipe.send(error)
