"""Stopping cleanly."""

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
    """This process gets the signal when its parent ends, even if that is killed."""
    _prctl(PR_SET_PDEATHSIG, by)


def interrupt_on_signals() -> None:
    """SIGTERM then unwinds the program, as Ctrl-C does, so that it cleans up."""

    def interrupt(*_: object) -> None:
        _was_interrupted.set()  # a library's callback may swallow the exception
        raise KeyboardInterrupt

    for number in STOPPING:
        signal.signal(number, interrupt)


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """In this block Ctrl-C only sets a flag, so it never lands amid an update or a save."""
    stop = threading.Event()
    if _was_interrupted.is_set():
        raise KeyboardInterrupt
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in STOPPING}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
