"""MATLAB files, in which the public data sets keep their frames and splits."""

from pathlib import Path
from typing import Any

import h5py
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from pvmap.errors import InputError


def read_variable(path: Path, name: str) -> Any:
    try:
        with path.open("rb") as file:
            return loadmat(file, variable_names=[name], simplify_cells=True)[name]
    except (OSError, ValueError, KeyError, IndexError, MatReadError) as error:
        raise InputError(f"Cannot read '{name}' from {path}: {error}") from error


def open_large(path: Path) -> h5py.File:
    """Opens a version 7.3 (HDF5) file to read in pieces. Its arrays have their axes reversed."""
    try:
        return h5py.File(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}") from error


def check_split(name: str) -> None:
    if name not in ("train", "test", "all"):
        raise InputError(f"There is no split '{name}'. Use train, test or all.")
