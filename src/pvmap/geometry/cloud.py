"""Points that need not come from a camera."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Cloud:
    points: np.ndarray  # (n, 3) metres; some may not be finite
    colours: np.ndarray | None = None  # (n, 3) uint8 RGB
    labels: np.ndarray | None = None  # true class ids; 0 is unlabelled


def as_records(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    layout = np.dtype([(name, column.dtype) for name, column in columns.items()])
    return np.rec.fromarrays(list(columns.values()), layout)


def point_colours(records: np.ndarray) -> np.ndarray | None:
    """RGB from a field that packs it as PCL does, if there is one."""
    for name in ("rgb", "rgba"):
        if name in (records.dtype.names or ()) and records.dtype[name].itemsize == 4:
            packed = records[name].astype(records[name].dtype.newbyteorder("<"))
            return packed.view("u1").reshape(*records.shape, 4)[..., 2::-1].copy()
    return None
