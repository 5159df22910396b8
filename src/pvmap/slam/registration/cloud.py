"""A surface as voxels, each with its mean position, normal and looks."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from pvmap.geometry.poses import Pose, transform

SLOPE_NEIGHBOURS = 9


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points of a surface, each of which stands for a square of side `spacing_m`."""

    points: np.ndarray  # (n, 3)
    normals: np.ndarray  # (n, 3)
    hues: np.ndarray  # (n, 2)
    contrasts: np.ndarray  # (n,)
    codes: np.ndarray  # (n, k) of the classes
    spacing_m: float = 0.0

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: np.ndarray) -> "Cloud":
        columns = self.points, self.normals, self.hues, self.contrasts, self.codes
        points, normals, hues, contrasts, codes = (column[rows] for column in columns)
        return Cloud(points, normals, hues, contrasts, codes, self.spacing_m)

    @property
    def area_m2(self) -> float:
        return len(self) * self.spacing_m**2

    def moved(self, pose: Pose) -> "Cloud":
        points, normals = transform(pose, self.points), self.normals @ pose[:3, :3].T
        return Cloud(points, normals, self.hues, self.contrasts, self.codes, self.spacing_m)

    def sample(self, count: int) -> "Cloud":
        """Returns at most so many of the points, always the same ones, with a wider spacing."""
        if len(self) <= count:
            return self
        some = self[np.sort(np.random.default_rng(0).choice(len(self), count, replace=False))]
        return replace(some, spacing_m=self.spacing_m * np.sqrt(len(self) / count))

    def voxels(self, voxel_m: float, shift: float = 0) -> tuple[np.ndarray, np.ndarray]:
        """Returns each point's voxel, and each voxel's count. A wall's two sides share none."""
        cells = np.floor(self.points / voxel_m + shift).astype(np.int64)
        facing = np.hstack([self.normals, -self.normals]).argmax(axis=1)
        keys = cells @ (1 << 43, 1 << 23, 1 << 3) + facing
        return np.unique(keys, return_inverse=True, return_counts=True)[1:]

    def averaged(self, voxel_m: float, min_points: int = 1) -> "Cloud":
        voxels, counts = self.voxels(voxel_m)
        columns = [self.points, self.normals, self.hues, self.contrasts, self.codes]
        means = np.transpose([np.bincount(voxels, each) for each in np.column_stack(columns).T])
        means = (means / counts[:, None])[counts >= min_points]
        points, normals, hues, contrasts, codes = np.split(means, [3, 6, 8, 9], axis=1)
        normals = normals / np.linalg.norm(normals, axis=1, keepdims=True)
        return Cloud(points, normals, hues, contrasts[:, 0], codes, voxel_m)

    def partners(self, other: "Cloud", reach_m: float) -> tuple[np.ndarray, np.ndarray]:
        """Returns the other's rows that have a like-facing point here within reach, and those."""
        distances, rows = self._tree.query(self._keys(other), distance_upper_bound=reach_m)
        found = np.flatnonzero(np.isfinite(distances))
        found = found[np.sum(other.normals[found] * self.normals[rows[found]], axis=1) > 0.6]
        return found, rows[found]

    def slopes(self, rows: np.ndarray) -> np.ndarray:
        """Returns the gradient of the contrast along the surface. Each is fitted on first use."""
        if len(new := np.unique(rows[np.isnan(self._slopes[rows, 0])])):
            reach_m, ranks = 2 * self.spacing_m, range(1, SLOPE_NEIGHBOURS + 1)
            _, near = self._tree.query(self._tree.data[new], ranks, distance_upper_bound=reach_m)
            near = np.where(near < len(self), near, new[:, None])
            steps, normals = self.points[near] - self.points[new, None], self.normals[new, None]
            steps -= np.sum(steps * normals, axis=2, keepdims=True) * normals
            rises = (self.contrasts[near] - self.contrasts[new, None])[..., None]
            spreads = steps.swapaxes(1, 2) @ steps + 0.2 * self.spacing_m**2 * np.eye(3)
            self._slopes[new] = np.linalg.solve(spreads, steps.swapaxes(1, 2) @ rises)[..., 0]
        return self._slopes[rows]

    @cached_property
    def _slopes(self) -> np.ndarray:
        return np.full((len(self), 3), np.nan)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._keys(self), balanced_tree=False)

    def _keys(self, cloud: "Cloud") -> np.ndarray:
        return np.hstack([cloud.points, self.spacing_m * cloud.normals])
