"""Writes voxels and meshes as binary PLY and PCD files."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyElement, PlyListProperty, PlyProperty

from pvmap.mapping.voxels.arrays import Voxels

BATCH_ROWS = 50_000
POSITION, COLOUR = ("x", "y", "z"), ("red", "green", "blue")
LABELLED = [
    *((axis, "<f4") for axis in POSITION),
    *((channel, "u1") for channel in COLOUR),
    ("label", "u1"),
    ("confidence", "<f4"),
]
NORMAL = [(f"n{axis}", "<f4") for axis in POSITION]
OBJECT = ("object", "<i4")  # Open3D skips a PLY property of the type uint
VERTEX, MESH_VERTEX = np.dtype([*LABELLED, OBJECT]), np.dtype([*LABELLED, *NORMAL, OBJECT])
FACE = np.dtype([("count", "u1"), ("vertex_indices", "<i4", 3)])
PCD_POINT = np.dtype("<f4, <f4, <f4, <u4, <f4, <u4, <u4")  # a label has 32 bits, as in PCL
PCD_HEADER = """\
# .PCD v0.7 - Point Cloud Data file format
VERSION 0.7
FIELDS x y z rgb confidence label object
SIZE 4 4 4 4 4 4 4
TYPE F F F U F U U
COUNT 1 1 1 1 1 1 1
WIDTH {count}
HEIGHT 1
VIEWPOINT 0 0 0 1 0 0 0
POINTS {count}
DATA binary
"""


def write_ply(path: Path, parts: Iterable[Voxels], count: int) -> None:
    """Writes batches of voxels, `count` in all, as a PLY point cloud."""
    write_records(path, map(_vertices, chain([Voxels.joined([])], parts)), count)


def write_records(path: Path, parts: Iterable[np.ndarray], count: int) -> None:
    """Streams structured arrays, `count` rows in all, to a PLY file as its vertices."""
    with path.open("wb") as file:
        for part in parts:
            if not file.tell():
                file.write(_header([PlyElement("vertex", _properties(part.dtype), count)]))
            file.write(part.astype(part.dtype.newbyteorder("<"), copy=False).tobytes())


def write_mesh(path: Path, vertices: Voxels, normals: np.ndarray, triangles: np.ndarray) -> None:
    """Writes a PLY mesh whose vertices have a point cloud's fields and a normal."""
    elements = [
        PlyElement("vertex", _properties(MESH_VERTEX), len(vertices)),
        PlyElement("face", [PlyListProperty("vertex_indices", "u1", "i4")], len(triangles)),
    ]
    with path.open("wb") as file:
        file.write(_header(elements))
        for rows in _batches(len(vertices)):
            columns = [*_columns(vertices[rows]), *normals[rows].T, vertices.objects[rows]]
            file.write(np.rec.fromarrays(columns, dtype=MESH_VERTEX).data)
        # plyfile would write the faces one by one, which takes longer than making the mesh.
        for rows in _batches(len(triangles)):
            counts = np.full(len(triangles[rows]), 3, np.uint8)
            file.write(np.rec.fromarrays([counts, triangles[rows]], dtype=FACE).data)


def write_pcd(path: Path, parts: Iterable[Voxels], count: int) -> None:
    """Writes batches of voxels as a PCD file. Open3D would put the fields in its own order."""
    with path.open("wb") as file:
        file.write(PCD_HEADER.format(count=count).encode())
        for voxels in parts:
            rgb = voxels.colours @ np.array([1 << 16, 1 << 8, 1], np.uint32)
            columns = [*voxels.centres.T, rgb, voxels.confidence, voxels.labels, voxels.objects]
            file.write(np.rec.fromarrays(columns, dtype=PCD_POINT).data)


def _header(elements: list[PlyElement]) -> bytes:
    return f"{PlyData(elements, byte_order='<').header}\n".encode()


def _properties(record: np.dtype) -> tuple[PlyProperty, ...]:
    return PlyElement.describe(np.empty(0, record), "vertex").properties


def _batches(count: int) -> Iterator[slice]:
    return (slice(start, start + BATCH_ROWS) for start in range(0, count, BATCH_ROWS))


def _vertices(voxels: Voxels) -> np.ndarray:
    return np.rec.fromarrays([*_columns(voxels), voxels.objects], dtype=VERTEX)


def _columns(voxels: Voxels) -> list[np.ndarray]:
    return [*voxels.centres.T, *voxels.colours.T, voxels.labels, voxels.confidence]
