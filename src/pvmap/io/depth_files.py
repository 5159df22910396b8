"""Reads depth files: 16-bit or float images, and NumPy arrays."""

from contextlib import suppress
from pathlib import Path
from tokenize import TokenError

import numpy as np

from pvmap.errors import InputError
from pvmap.io.images import check_size, read_image

FLOAT_SUFFIXES = (".npy", ".pfm", ".exr")


def read_raw_depth(path: Path) -> np.ndarray:
    """Reads a depth image in the file's own units."""
    if (suffix := path.suffix.lower()) == ".exr":
        raise InputError(f"{path} is OpenEXR, which pvmap does not read. Save it as .npy or TIFF.")
    raw = _array(path) if suffix == ".npy" else read_image(path)
    if raw.ndim != 2 or raw.dtype.kind not in "uif" or raw.itemsize < 2:
        raise InputError(f"{path} is not a depth image: it must have one 16-bit or float channel.")
    return np.maximum(raw, 0) if raw.dtype.kind == "i" else raw


def is_depth(path: Path) -> bool:
    """Returns whether the file can be read as a depth image."""
    with suppress(InputError):
        return read_raw_depth(path) is not None
    return False


def _array(path: Path) -> np.ndarray:
    try:
        mapped = np.lib.format.open_memmap(path, "r").squeeze()  # so that its size is seen first
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, EOFError, SyntaxError, TokenError) as error:
        raise InputError(f"{path} is damaged, or is not a NumPy array of numbers.") from error
    if mapped.ndim != 2:
        return mapped
    check_size(mapped.shape[1], mapped.shape[0], path)
    return np.array(mapped, order="C")
