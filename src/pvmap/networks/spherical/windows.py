"""Local surface descriptors of points, and the windows that the network reads at one time."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from scipy.spatial import KDTree

NEIGHBOURS = 12
HEIGHT_WEIGHT = 0.2  # scales vertical distances in choosing a window, which makes it tall


@dataclass(frozen=True, eq=False)
class Patches:
    """Points, each with the normal, roughness, colour and texture of the surface around it."""

    points: np.ndarray
    normals: np.ndarray  # unoriented, since a bare cloud does not say which side is outside
    roughness: np.ndarray  # (n, 2): the two smaller PCA standard deviations, over the largest
    colours: np.ndarray  # float32 RGB from 0 to 255; NaN if there are none
    texture: np.ndarray  # (n, 3): how much grey varies in its cube, in those nearby, between them

    @classmethod
    def of(cls, points: np.ndarray, appearance: np.ndarray, rows: np.ndarray | slice) -> Self:
        """Describes the points at `rows` by PCA of their neighbours.

        `Cubes` explains `appearance`.
        """
        _, near = KDTree(points).query(points[rows], np.arange(min(NEIGHBOURS, len(points))) + 1)
        spreads, axes = principal_axes(points[near])
        roughness = np.sqrt(spreads[:, :2].clip(0) / (spreads[:, 2:] + 1e-12))
        grey, variance = appearance[:, :3].mean(axis=1)[near], appearance[near, 3]
        variances = np.column_stack([variance[:, 0], variance.mean(axis=1), grey.var(axis=1)])
        texture = np.sqrt(variances) / (grey.mean(axis=1, keepdims=True) + 16)
        return cls(points[rows], axes[..., 0], roughness, appearance[rows, :3], texture)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    def turned(self, matrix: np.ndarray) -> Self:
        """Returns the patches under a rotation or a reflection."""
        matrix = matrix.astype(np.float32)
        return replace(self, points=self.points @ matrix.T, normals=self.normals @ matrix.T)

    def aligning_rotation(self) -> np.ndarray:
        """Returns the rotation about z that best aligns vertical surfaces with x and y.

        The network then has fewer orientations to learn.
        """
        headings = self.normals[:, 0] + 1j * self.normals[:, 1]
        return turn_about_z(-np.angle(np.sum(headings**4)) / 4)


def principal_axes(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the ascending spreads, and the axes as columns, of groups of points (n, k, 3)."""
    offsets = groups - groups.mean(axis=1, keepdims=True)
    return np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)


def window_around(
    points: np.ndarray, centre: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows of the `size` points nearest to `centre`, and a weight for each.

    The weights fall from 1 at the centre to almost 0 at the window's edge.
    """
    if len(points) <= size:
        return np.arange(len(points)), np.ones(len(points))
    squares = np.sum(((points - centre) * (1, 1, HEIGHT_WEIGHT)) ** 2, axis=1)
    rows = np.sort(np.argpartition(squares, size - 1)[:size])
    return rows, (1.001 - squares[rows] / squares[rows].max()) ** 2


def turn_about_z(radians: float) -> np.ndarray:
    cos, sin = np.cos(radians), np.sin(radians)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
