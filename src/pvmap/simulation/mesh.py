"""Joins a room's parts into one triangle mesh."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from pvmap.simulation.materials import Material, Part
from pvmap.simulation.shapes import PointGrid, unit


class Mesh:
    """A triangle mesh with texture coordinates.

    A face is one point grid of a part. Faces share no vertices, so their edges stay sharp.
    """

    def __init__(self, parts: Sequence[Part]) -> None:
        self.face_parts = [part for part in parts for _ in part.shape]
        self._grids = [grid for part in parts for grid in part.shape]
        self._starts = np.cumsum([0] + [grid.size // 3 for grid in self._grids])
        self.vertices = np.concatenate([grid.reshape(-1, 3) for grid in self._grids])
        self.vertex_faces = np.repeat(np.arange(len(self._grids)), np.diff(self._starts))
        shapes = zip((grid.shape[:2] for grid in self._grids), self._starts[:-1], strict=True)
        self.triangles = np.concatenate([_triangles(*shape) + start for shape, start in shapes])
        materials = (part.material for part in self.face_parts)
        coordinates = map(_texture_coordinates, self._grids, materials)
        self.uv = np.concatenate([each.reshape(-1, 2) for each in coordinates])

    def vertex_normals(self) -> np.ndarray:
        a, b, c = self.vertices[self.triangles.T]
        sums = np.zeros_like(self.vertices)
        np.add.at(sums, self.triangles, unit(np.cross(b - a, c - a))[:, None])
        return unit(sums)

    def inset_vertices(self, distance_m: float) -> np.ndarray:
        """Returns the vertices moved towards their face's middle, off adjoining faces."""
        middles = np.add.reduceat(self.vertices, self._starts[:-1]) / np.diff(self._starts)[:, None]
        return self.vertices + distance_m * unit(middles[self.vertex_faces] - self.vertices)

    def tiles_per_metre(self) -> np.ndarray:
        """Returns each triangle's texture density, the greater along two of its sides."""
        uv, xyz = (
            np.linalg.norm(np.diff(values[self.triangles], axis=1), axis=-1)
            for values in (self.uv, self.vertices)
        )
        return (uv / np.maximum(xyz, 1e-6)).max(axis=1)

    def smoothed(self, colours: np.ndarray) -> np.ndarray:
        """Returns the vertex colours, blurred within each face."""
        faces = zip(np.split(colours, self._starts[1:-1]), self._grids, strict=True)
        blurred = (cv2.GaussianBlur(face.reshape(grid.shape), (3, 3), 0.7) for face, grid in faces)
        return np.concatenate([face.reshape(-1, 3) for face in blurred])


@cache
def _triangles(rows: int, columns: int) -> np.ndarray:
    corners = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    return (corners + np.array([0, columns, columns + 1, columns + 1, 1, 0])).reshape(-1, 3)


def _texture_coordinates(grid: PointGrid, material: Material) -> np.ndarray:
    u, v = _distances_along(grid[len(grid) // 2]), _distances_along(grid[:, grid.shape[1] // 2])
    uv = np.empty((len(v), len(u), 2))
    if material.tile_m is None:
        uv[..., 0], uv[..., 1] = np.interp(u, (0, u[-1]), material.columns), v[:, None] / v[-1]
        return uv
    uv[..., 0], uv[..., 1] = u, v[:, None]
    # Grain runs along a board, and each board is cut from another place.
    return (uv if u[-1] > v[-1] else uv[..., ::-1]) / material.tile_m + 7 * grid[0, 0].sum() % 1


def _distances_along(line: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.sqrt(((line[1:] - line[:-1]) ** 2).sum(axis=1)).cumsum()])
