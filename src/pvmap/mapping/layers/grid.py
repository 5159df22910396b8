"""An occupancy grid and its keepout mask, as Nav2 reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from pvmap.common.files import replacing
from pvmap.io.images import write_image

UNKNOWN, FREE, OCCUPIED = -1, 0, 100
UNDER_FLOOR_M = 0.15  # so far down, a point still belongs to a storey


@dataclass(frozen=True, eq=False)
class Grid:
    """A 2D occupancy grid and its keepout mask. Rows run along y, and columns along x."""

    resolution_m: float
    origin: tuple[float, float, float]  # the outer corner of the first cell, on the floor
    occupancy: np.ndarray  # int8: UNKNOWN, FREE or OCCUPIED
    keepout: (
        np.ndarray
    )  # int8: OCCUPIED, or else UNKNOWN, as Nav2 would copy FREE over unseen space
    opaque: np.ndarray | None = None  # bool: walls, and all else that is too tall to see over

    def write(self, folder: Path, suffix: str = "") -> None:
        """Writes both as the PGM and YAML files that Nav2's map_server reads."""
        for name, cells in ((f"grid{suffix}", self.occupancy), (f"keepout{suffix}", self.keepout)):
            grey = np.select([cells == FREE, cells == OCCUPIED], [254, 0], 205).astype(np.uint8)
            write_image(folder / f"{name}.pgm", grey[::-1])
            description = {
                "image": f"{name}.pgm",
                "mode": "trinary",
                "resolution": self.resolution_m,
                "origin": [*self.origin[:2], 0.0],
                "negate": 0,
                "occupied_thresh": 0.65,
                "free_thresh": 0.196,  # just under unknown's grey; the usual 0.25 would free it
            }
            with replacing(folder / f"{name}.yaml") as partial:
                partial.write_text(yaml.safe_dump(description, default_flow_style=None))


def storey_of(floors_m: Sequence[float], z: np.ndarray | float) -> np.ndarray:
    """Returns the index of the storey that a surface at each height belongs to."""
    return np.searchsorted(floors_m[1:], np.asarray(z) + UNDER_FLOOR_M)


def largest(grids: list[Grid]) -> Grid:
    """Returns the grid with the most free cells."""
    return max(grids, key=lambda grid: np.count_nonzero(grid.occupancy == FREE))
