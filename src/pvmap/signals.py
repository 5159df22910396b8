"""Stopping cleanly."""

import ctypes
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl  # looked up before any fork


def die_with_parent(by: signal.Signals) -> None:
    """This process gets the signal when its parent ends, even if that is killed."""
    _prctl(PR_SET_PDEATHSIG, by)


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """In this block Ctrl-C only sets a flag, so it never lands amid an update or a save."""
    stop = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM)
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
