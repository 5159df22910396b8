"""Writes voxels and meshes as binary PLY and PCD files."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyElement

from pvmap.mapping.voxels.arrays import Voxels

POSITION, COLOUR = ("x", "y", "z"), ("red", "green", "blue")
VERTEX = np.dtype(
    [
        *((axis, "<f4") for axis in POSITION),
        *((channel, "u1") for channel in COLOUR),
        ("label", "u1"),
        ("confidence", "<f4"),
    ]
)
MESH_VERTEX = np.dtype([*VERTEX.descr, *((f"n{axis}", "<f4") for axis in POSITION)])
FACE = np.dtype([("count", "u1"), ("vertex_indices", "<i4", 3)])


def write_ply(path: Path, parts: Iterable[Voxels], count: int) -> None:
    """Writes batches of voxels, `count` in all, as a PLY point cloud."""
    write_records(path, map(_vertices, chain([Voxels.joined([])], parts)), count)


def write_records(path: Path, parts: Iterable[np.ndarray], count: int) -> None:
    """Streams structured arrays, `count` rows in all, to a PLY file as its vertices."""
    with path.open("wb") as file:
        for part in parts:
            if not file.tell():
                columns = PlyElement.describe(part[:0], "vertex").properties
                header = PlyData([PlyElement("vertex", columns, count)], byte_order="<").header
                file.write(f"{header}\n".encode())
            file.write(part.astype(part.dtype.newbyteorder("<"), copy=False).tobytes())


def write_mesh(path: Path, vertices: Voxels, normals: np.ndarray, triangles: np.ndarray) -> None:
    """Writes a PLY mesh whose vertices have a point cloud's fields, and then a normal."""
    rows = np.rec.fromarrays([*_columns(vertices), *normals.T], dtype=MESH_VERTEX)
    faces = np.ascontiguousarray(triangles, "<i4").view([("vertex_indices", "<i4", 3)])[:, 0]
    elements = [PlyElement.describe(rows, "vertex"), PlyElement.describe(faces, "face")]
    # plyfile would write the faces one by one, which takes longer than making the mesh.
    counted = np.rec.fromarrays([np.full(len(faces), 3), triangles], dtype=FACE)
    with path.open("wb") as file:
        file.write(f"{PlyData(elements, byte_order='<').header}\n".encode())
        file.writelines([rows.data, counted.data])


def write_pcd(path: Path, voxels: Voxels) -> None:
    from open3d.t import geometry, io  # takes a second, and the mapper does without it

    cloud = geometry.PointCloud(voxels.centres)
    cloud.point.colors = voxels.colours
    cloud.point.label = voxels.labels.astype(np.uint32)[:, None]  # as PCL's point types have it
    cloud.point.confidence = voxels.confidence[:, None]
    if not io.write_point_cloud(str(path), cloud):
        raise OSError(f"Cannot write {path}.")


def _vertices(voxels: Voxels) -> np.ndarray:
    return np.rec.fromarrays(_columns(voxels), dtype=VERTEX)


def _columns(voxels: Voxels) -> list[np.ndarray]:
    return [*voxels.centres.T, *voxels.colours.T, voxels.labels, voxels.confidence]
