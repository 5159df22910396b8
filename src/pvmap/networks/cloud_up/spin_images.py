"""Spin images (Johnson and Hebert, 1999), taken about a candidate up direction."""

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
SLOPES = np.array([0.3, 0.9])  # bin edges of |normal . up|: upright, slanted or level surfaces
SHAPE = (len(HEIGHTS_M) + 1, len(RADII_M) + 1, len(SLOPES) + 1)


def patches_of(points: np.ndarray, cube: float) -> tuple[Patches, float]:
    """Returns a bounded random sample of surface patches, and the cubes that each stands for."""
    cubes = Cubes([Cloud(points[:MAX_POINTS])], cube)
    rows = np.random.default_rng(0).permutation(len(cubes))[:MAX_PATCHES]
    patches = Patches.of(cubes.points(np.arange(len(cubes))), cubes.appearance, rows)
    return patches, len(cubes) / len(rows)


@dataclass(frozen=True, eq=False)
class Region:
    """The surface patches within REACH_M of a point. Each one stands for `weight` cubes."""

    patches: Patches
    weight: float

    @classmethod
    def around(cls, points_m: np.ndarray, centre_m: np.ndarray) -> Self:
        """Returns the region around `centre_m`, one of the points, which are in random order."""
        offsets = points_m - centre_m
        near = np.einsum("ij,ij->i", offsets, offsets) < REACH_M**2
        return cls(*patches_of(offsets[near], CUBE_M))

    def spin_images(self, up: np.ndarray, count: int) -> np.ndarray:
        """Returns (count, *SHAPE) log histograms of the patches around `count` of them.

        The bins are by height, horizontal distance and slope. Reversing axis 1 gives those for -up.
        """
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
    """Returns each value's bin. With so few edges, this is much faster than a binary search."""
    bins = np.zeros(values.shape, np.uint8)
    for edge in edges.tolist():
        bins += values > edge
    return bins
