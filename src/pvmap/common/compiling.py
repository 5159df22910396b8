"""Compiling with numba, through a cache that is never stale and never fatal."""

import hashlib
import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from backports import zstd
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps

Function = TypeVar("Function", bound=Callable[..., Any])

WITH_CHECKSUM: dict[int, int] = {zstd.CompressionParameter.checksum_flag: 1}
PACKAGE = Path(__file__).parents[1]
IMPORT = re.compile(r"^from pvmap([\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def jit(**options: Any) -> Callable[[Function], Function]:
    """As `numba.njit`, cached and without Python's lock."""

    def compiled(function: Function) -> Function:
        dispatcher: Any = numba.njit(nogil=True, **options)(function)
        with suppress(RuntimeError):  # no folder can be written
            dispatcher._cache = _Cache(function)
        return dispatcher

    return compiled


class _CheckedFile(IndexDataCacheFile):
    """Damaged machine code would load, and crash."""

    def save(self, key: Any, data: Any) -> None:
        super().save(key, zstd.compress(dumps(data), options=WITH_CHECKSUM))

    def load(self, key: Any) -> Any:
        return (packed := super().load(key)) and pickle.loads(zstd.decompress(packed))


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # numba checks only the function's own file, but compiles in what that imports.
        digest = _digest(Path(function.__code__.co_filename))
        name = f"{self._impl.filename_base}.{digest}"
        self._cache_file = _CheckedFile(self.cache_path, name, digest)

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # unpickling meets damage with errors of every kind
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):  # the disk is full, or a damaged index cannot be replaced
            super().save_overload(*arguments)


@cache
def _digest(file: Path) -> str:
    """Of a module, of all of ours that it imports, and of NumPy's version."""
    files, digest = [file], hashlib.sha256(np.__version__.encode())
    for each in files:
        digest.update(source := each.read_bytes())
        files += [imported for imported in _imports(source.decode()) if imported not in files]
    return digest.hexdigest()[:12]


@cache
def _imports(source: str) -> list[Path]:
    files = []
    for module, names in IMPORT.findall(source):
        path = PACKAGE.joinpath(*module.split("."))
        files += [path / name for name in re.findall(r"\w+", names)] if path.is_dir() else [path]
    return [file for path in files if (file := path.with_suffix(".py")).exists()]
