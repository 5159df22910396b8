"""Signal handling that lets a process stop cleanly."""

import ctypes
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl  # looked up before any fork
STOPPING = (signal.SIGINT, signal.SIGTERM)
_was_interrupted = threading.Event()


def die_with_parent(by: signal.Signals) -> None:
    """Asks Linux to send this process the signal when its parent ends, even if killed."""
    _prctl(PR_SET_PDEATHSIG, by)


def interrupt_on_signals() -> None:
    """Makes SIGTERM raise KeyboardInterrupt, as Ctrl-C does, so that cleanup runs."""

    def interrupt(*_: object) -> None:
        _was_interrupted.set()  # a library's callback may swallow the exception
        raise KeyboardInterrupt

    for number in STOPPING:
        signal.signal(number, interrupt)


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """Yields an event that SIGINT and SIGTERM set, so they cannot interrupt a save."""
    stop = threading.Event()
    if _was_interrupted.is_set():
        raise KeyboardInterrupt
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in STOPPING}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
