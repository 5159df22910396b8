"""Points with their surroundings described, and windows of them."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from scipy.spatial import KDTree

NEIGHBOURS = 12
HEIGHT_COUNTS = 0.2  # against distance over the ground, in choosing a window


@dataclass(frozen=True, eq=False)
class Patches:
    """Points, each with what its nearest neighbours look like."""

    points: np.ndarray
    normals: np.ndarray  # either way round, since a bare cloud does not say which side is outside
    roughness: np.ndarray  # (n, 2): the two lesser spreads of the neighbours, over the largest
    colours: np.ndarray  # float32 RGB from 0 to 255; NaN if there are none
    texture: np.ndarray  # (n, 3): how much grey varies in its cube, in those nearby, between them

    @classmethod
    def of(cls, points: np.ndarray, looks: np.ndarray, rows: np.ndarray | slice) -> Self:
        """Around some of the means of cubes."""
        _, near = KDTree(points).query(points[rows], np.arange(min(NEIGHBOURS, len(points))) + 1)
        offsets = points[near] - points[near].mean(axis=1, keepdims=True)
        spreads, axes = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)
        roughness = np.sqrt(spreads[:, :2].clip(0) / (spreads[:, 2:] + 1e-12))
        grey, variance = looks[:, :3].mean(axis=1)[near], looks[near, 3]
        variances = np.column_stack([variance[:, 0], variance.mean(axis=1), grey.var(axis=1)])
        texture = np.sqrt(variances) / (grey.mean(axis=1, keepdims=True) + 16)
        return cls(points[rows], axes[..., 0], roughness, looks[rows, :3], texture)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    def turned(self, matrix: np.ndarray) -> Self:
        """By a rotation or a reflection."""
        matrix = matrix.astype(np.float32)
        return replace(self, points=self.points @ matrix.T, normals=self.normals @ matrix.T)

    def squaring_turn(self) -> np.ndarray:
        """It puts most upright surfaces along x and y, which leaves less to be learnt."""
        headings = self.normals[:, 0] + 1j * self.normals[:, 1]
        return turn_about_z(-np.angle(np.sum(headings**4)) / 4)


def window_around(
    points: np.ndarray, centre: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the nearest points, from floor to ceiling, and how well inside each one is."""
    if len(points) <= size:
        return np.arange(len(points)), np.ones(len(points))
    squares = np.sum(((points - centre) * (1, 1, HEIGHT_COUNTS)) ** 2, axis=1)
    rows = np.sort(np.argpartition(squares, size - 1)[:size])
    return rows, (1.001 - squares[rows] / squares[rows].max()) ** 2


def turn_about_z(radians: float) -> np.ndarray:
    cos, sin = np.cos(radians), np.sin(radians)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
