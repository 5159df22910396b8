"""Spin images (Johnson and Hebert, 1999) about a supposed up: how a scene looks if that is true."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pvmap.geometry.cloud import Cloud
from pvmap.networks.spherical.cubes import Cubes
from pvmap.networks.spherical.windows import Patches

REACH_M, CUBE_M = 6.0, 0.07
MAX_POINTS, MAX_PATCHES = 40_000, 4000
RADII_M = np.array([0.15, 0.3, 0.6, 1.2, 2.4])
_STEPS_M = np.array([0.05, 0.15, 0.3, 0.5, 0.7, 0.9, 1.2, 1.6, 2.1, 2.8, 4])
HEIGHTS_M = np.concatenate([-_STEPS_M[::-1], _STEPS_M])
SLOPES = np.array([0.3, 0.9])  # of a normal's part along up: upright, slanted or level
SHAPE = (len(HEIGHTS_M) + 1, len(RADII_M) + 1, len(SLOPES) + 1)


def patches_of(points: np.ndarray, cube: float) -> tuple[Patches, float]:
    """A bounded number, in no order; and how many cubes each stands for."""
    cubes = Cubes([Cloud(points[:MAX_POINTS])], cube)
    rows = np.random.default_rng(0).permutation(len(cubes))[:MAX_PATCHES]
    patches = Patches.of(cubes.points(np.arange(len(cubes))), cubes.looks, rows)
    return patches, len(cubes) / len(rows)


@dataclass(frozen=True, eq=False)
class Region:
    patches: Patches
    weight: float

    @classmethod
    def around(cls, points_m: np.ndarray, centre_m: np.ndarray) -> Self:
        """From points in random order, of which the centre is one."""
        offsets = points_m - centre_m
        near = np.einsum("ij,ij->i", offsets, offsets) < REACH_M**2
        return cls(*patches_of(offsets[near], CUBE_M))

    def spin_images(self, up: np.ndarray, count: int) -> np.ndarray:
        """(count, *SHAPE) log counts of what lies round some points. For -up, reverse axis 1."""
        points, centres = self.patches.points, np.arange(count) % len(self.patches)
        heights = points @ (up := up.astype(np.float32))
        level = points - np.outer(heights, up)
        lengths = np.sum(level**2, axis=1)
        squares = lengths[centres, None] + lengths - 2 * level[centres] @ level.T
        bins = (
            np.arange(count)[:, None],
            _bins(heights - heights[centres, None], HEIGHTS_M),
            _bins(squares, RADII_M**2),
            _bins(np.abs(self.patches.normals @ up), SLOPES),
        )
        shape = (count, *SHAPE)
        counts = np.bincount(np.ravel_multi_index(bins, shape).ravel(), minlength=np.prod(shape))
        return np.log1p(self.weight * counts.reshape(shape), dtype=np.float32)


def _bins(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """With so few edges, several times as fast as a search."""
    bins = np.zeros(values.shape, np.uint8)
    for edge in edges.tolist():
        bins += values > edge
    return bins
