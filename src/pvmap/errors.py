"""The errors that pvmap raises, sorted by cause: the input, the disk, the machine or a bug."""

import errno
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)
NO_TEMPORARY = "No usable temporary directory"  # how `tempfile` reports a full disk
SHORTAGES = (errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EAGAIN)
CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGILL, signal.SIGFPE)


class InputError(Exception):
    """Something that the user gave cannot be used. The message names the cause and the remedy."""


class MapFileError(InputError):
    """The map's file is damaged or out of reach, so mapping cannot go on."""


class MapInUseError(InputError):
    """Another process is writing the map."""


class DiskError(Exception):
    """The disk is full or failing. Trying again will not help until someone fixes it."""


class MachineError(Exception):
    """The machine has failed in a way that may pass, such as killing a process for memory."""


class Fault(IntEnum):
    """The kinds of failure. Each is also the exit status of a command or a node."""

    INPUT = 1
    BUG = os.EX_SOFTWARE
    DISK = os.EX_IOERR
    MACHINE = os.EX_TEMPFAIL

    @classmethod
    def of_status(cls, status: int) -> "Fault":
        """Returns the fault behind an exit status. A negative status is a signal's number."""
        if status in tuple(cls):
            return cls(status)
        return cls.BUG if -status in CRASHES else cls.MACHINE


class NodeError(Exception):
    """A node has exited unexpectedly. Unless a signal ended it, it has logged why itself."""

    def __init__(self, node: str, status: int) -> None:
        self.fault = Fault.of_status(status)
        causes = {
            Fault.INPUT: "has refused its input",
            Fault.BUG: "has crashed, from a bug in pvmap or one of its libraries",
            Fault.DISK: "has stopped, as the disk is full or failing",
            Fault.MACHINE: "was stopped by the machine, or from outside",
        }
        how = f"signal {-status}" if status < 0 else f"status {status}"
        super().__init__(f"The {node} node {causes[self.fault]} ({how}).")


@contextmanager
def errors_from(source: object, kind: type[InputError] = InputError) -> Iterator[None]:
    """Turns an error of this kind into an InputError whose message starts with `source`."""
    try:
        yield
    except kind as error:
        raise InputError(f"{source}: {error}") from error


def diagnose(error: BaseException) -> tuple[Fault, str]:
    """Returns the kind of fault that an error is, and the message to show the user."""
    if isinstance(error, NodeError):
        return error.fault, str(error)
    number = error.errno if isinstance(error, OSError) else None
    if isinstance(error, DiskError) or number in DISK_ERRORS or NO_TEMPORARY in str(error):
        return Fault.DISK, f"The disk is full or failing. {error}"
    if isinstance(error, MachineError | MemoryError) or number in SHORTAGES:
        return Fault.MACHINE, f"A fault of the machine: {str(error) or 'it is out of memory.'}"
    if isinstance(error, InputError | OSError):  # such as a path that is missing or forbidden
        return Fault.INPUT, str(error)
    return Fault.BUG, f"A bug in pvmap; please report it. {type(error).__name__}: {error}"
