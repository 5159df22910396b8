"""Maps as binary PLY files."""

from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyElement

from pvmap.mapping.semantic_map import Voxels

POSITION, COLOUR = ("x", "y", "z"), ("red", "green", "blue")
VERTEX = np.dtype(
    [
        *((axis, "<f4") for axis in POSITION),
        *((channel, "u1") for channel in COLOUR),
        ("label", "u1"),
        ("confidence", "<f4"),
    ]
)


def write_ply(path: Path, voxels: Voxels) -> None:
    columns = [*voxels.centres.T, *voxels.colours.T, voxels.labels, voxels.confidence]
    vertices = np.rec.fromarrays(columns, dtype=VERTEX)
    PlyData([PlyElement.describe(vertices, "vertex")], byte_order="<").write(str(path))


def read_vertices(path: Path) -> np.ndarray:
    return PlyData.read(str(path))["vertex"].data
