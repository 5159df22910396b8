"""Compiles functions with numba, through a cache that survives edits, damage and full disks."""

import hashlib
import logging
import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps
from numba.extending import intrinsic

from pvmap.common.compression import zstd

Function = TypeVar("Function", bound=Callable[..., Any])

WITH_CHECKSUM: dict[int, int] = {zstd.CompressionParameter.checksum_flag: 1}
PACKAGE = Path(__file__).parents[1]
IMPORT = re.compile(r"^from pvmap([\w.]*) import (\([^)]*|.*)", re.MULTILINE)

logger = logging.getLogger(__name__)


def jit(**options: Any) -> Callable[[Function], Function]:
    """Returns a decorator like `numba.njit` that releases the GIL and caches the result on disk."""

    def compiled(function: Function) -> Function:
        dispatcher: Any = numba.njit(nogil=True, **options)(function)
        with suppress(RuntimeError):  # no folder can be written
            dispatcher._cache = _Cache(function)
        return dispatcher

    return compiled


# For a kernel that allocates nothing. It counts no references to arrays, which takes an atomic
# operation for each slice and each call, and so can double the time of a short loop.
loop_kernel = jit(fastmath=True, error_model="numpy", _nrt=False)


def _prefetch(_: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [arguments[1]])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # read, keep, data

    return numba.void(array, numba.int64), generate


# In a kernel, starts to load into the CPU's cache an array's data at an offset in bytes.
prefetch: Any = intrinsic(_prefetch)

# In a kernel, counts the bits that are set in a uint64.
popcount: Any = intrinsic(
    lambda _, word: (numba.int64(word), lambda _, builder, __, words: builder.ctpop(*words))
)


class _CheckedFile(IndexDataCacheFile):
    """A numba cache file with a checksum, since damaged machine code would load and crash."""

    def save(self, key: Any, data: Any) -> None:
        super().save(key, zstd.compress(dumps(data), options=WITH_CHECKSUM))

    def load(self, key: Any) -> Any:
        return (packed := super().load(key)) and pickle.loads(zstd.decompress(packed))


class _Cache(FunctionCache):
    """A numba cache that also expires when an imported module changes, and never raises."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # numba checks only the function's own file, but compiles in what that imports.
        digest = _digest(Path(function.__code__.co_filename))
        name = f"{self._impl.filename_base}.{digest}"
        self._cache_file = _CheckedFile(self.cache_path, name, digest)

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments) or _say_why_it_is_slow()
        except Exception:  # unpickling a damaged file can raise any kind of error
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):  # the disk is full, or a damaged index cannot be replaced
            super().save_overload(*arguments)


@cache
def _say_why_it_is_slow() -> None:
    logger.info("Compiling for this machine. That can take a minute, and is done only once.")


@cache
def _digest(file: Path) -> str:
    """Returns a hash of a module, all the pvmap modules it depends on, and NumPy's version."""
    files, digest = [file], hashlib.sha256(np.__version__.encode())
    for each in files:
        digest.update(source := each.read_bytes())
        files += [imported for imported in _imports(source.decode()) if imported not in files]
    return digest.hexdigest()[:12]


@cache
def _imports(source: str) -> list[Path]:
    """Returns the files of the pvmap modules that this source code imports."""
    files = []
    for module, names in IMPORT.findall(source):
        path = PACKAGE.joinpath(*module.split("."))
        files += [path / name for name in re.findall(r"\w+", names)] if path.is_dir() else [path]
    return [file for path in files if (file := path.with_suffix(".py")).exists()]
