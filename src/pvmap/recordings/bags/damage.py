"""Telling the errors that a damaged bag raises from those that are bugs."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_tb

# The modules that define the readers' and the decompressors' own error classes.
READER_ERRORS = re.compile(r"rosbags\.(rosbag|serde)|mcap|apsw|sqlite3|struct|.*(zstd|zstandard)")
# The readers trust the ids and the lengths in a file, and check some of them only by assertions.
BAD_ID_OR_LENGTH = (LookupError, AssertionError, EOFError, OverflowError, MemoryError)
# Raised when an MCAP index runs past the file's end, or an SQLite cell has the wrong type.
BAD_INDEX = re.compile(r"^ord\(\)|unsupported operand|not supported between")


@contextmanager
def suppress_damage() -> Iterator[None]:
    """Suppresses what reading a damaged bag raises, and lets any other error through."""
    try:
        yield
    except Exception as error:
        if not _is_damage(error):
            raise


def _is_damage(error: Exception) -> bool:
    if isinstance(error, TypeError | AttributeError):  # a changed API, except in two places
        calls = {frame.f_code.co_name for frame, _ in walk_tb(error.__traceback__)}
        return "parse_qos" in calls or ("_open" in calls and bool(BAD_INDEX.search(str(error))))
    if isinstance(error, ValueError):
        return "values to unpack" not in str(error)  # that is a changed return value
    if isinstance(error, OSError):  # from bz2, a seek to an impossible offset, or a bad sector
        return error.errno in (None, errno.EINVAL, errno.EIO)
    if isinstance(error, RuntimeError):
        return "LZ4F" in str(error)  # lz4 has no error class of its own
    return isinstance(error, BAD_ID_OR_LENGTH) or bool(READER_ERRORS.match(type(error).__module__))
