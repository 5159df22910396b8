"""Unorganised point clouds, and their form as NumPy record arrays."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

PACKED_COLOURS = ("rgb", "rgba")  # fields that hold a whole colour in four bytes


@dataclass(frozen=True, eq=False)
class Cloud:
    """A point cloud, with optional colours and ground-truth labels."""

    points: np.ndarray  # (n, 3) metres; some may not be finite
    colours: np.ndarray | None = None  # (n, 3) uint8 RGB
    labels: np.ndarray | None = None  # true class ids; 0 is unlabelled


def as_records(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """Joins named columns into one record array."""
    layout = np.dtype([(name, column.dtype) for name, column in columns.items()])
    return np.rec.fromarrays(list(columns.values()), layout)


def point_colours(records: np.ndarray) -> np.ndarray | None:
    """Returns the RGB colours in a field that is packed as PCL does it, or None."""
    for name in PACKED_COLOURS:
        if name in (records.dtype.names or ()) and records.dtype[name].itemsize == 4:
            packed = records[name].astype(records[name].dtype.newbyteorder("<"))
            return packed.view("u1").reshape(*records.shape, 4)[..., 2::-1].copy()
    return None
