"""A cloud as oriented discs that close up into a surface."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from pvmap.mapping.layers.instances.graphs import members_of
from pvmap.mapping.voxels.arrays import cube_keys
from pvmap.networks.spherical.cubes import Cubes
from pvmap.networks.spherical.windows import NEIGHBOURS, principal_axes

RADIUS_SHARE = 0.55  # of the distance to a point's furthest neighbour
STRAY = 2.0  # a point is an outlier if that distance is so many times a neighbour's
MAX_RADIUS_CUBES, BLOCK_CUBES = 5, 25
GREY = 180


@dataclass(frozen=True, eq=False)
class Discs:
    """A disc for each of a cloud's cubes, in the same order."""

    points: np.ndarray  # float32
    normals: np.ndarray  # unoriented
    radii_m: np.ndarray  # 0 for outliers, which would hide much of a view
    colours: np.ndarray  # uint8 RGB
    block_m: float  # the edge of the blocks in which they are looked up

    @classmethod
    def of(cls, cubes: Cubes, origin_m: np.ndarray) -> Self:
        """Fits each disc to its neighbours, which also smooths the surface."""
        points, normals = np.empty((2, len(cubes), 3), np.float32)
        radii_m, largest_m = np.empty(len(cubes), np.float32), MAX_RADIUS_CUBES * cubes.edge_m
        for rows, own in cubes.tiles(largest_m):
            tile, ranks = cubes.points(rows), np.arange(min(NEIGHBOURS, len(rows))) + 1
            distances_m, near = KDTree(tile).query(tile, ranks)
            reaches_m, near = distances_m[:, -1], near[own]
            is_stray = reaches_m[own] > STRAY * reaches_m[near].min(axis=1)
            normal = principal_axes(tile[near])[1][..., 0]
            heights_m = np.sum((tile[own] - tile[near].mean(axis=1)) * normal, axis=1)
            on_plane = tile[own] - heights_m.clip(-cubes.edge_m, cubes.edge_m)[:, None] * normal
            points[rows[own]] = on_plane + (cubes.corner_m(rows[0]) - origin_m)
            normals[rows[own]] = normal
            radii_m[rows[own]] = np.minimum(RADIUS_SHARE * reaches_m[own], largest_m) * ~is_stray
        colours = np.nan_to_num(cubes.appearance[:, :3], nan=GREY).round().astype(np.uint8)
        return cls(points, normals, radii_m, colours, BLOCK_CUBES * cubes.edge_m)

    def __len__(self) -> int:
        return len(self.points)

    def near(self, point: np.ndarray, within_m: float) -> np.ndarray:
        """Returns the rows of at least those discs that are so near, whatever the cloud's size."""
        tree, members = self._blocks
        blocks = tree.query_ball_point(point, within_m + self.block_m, return_sorted=True)
        return np.concatenate([np.zeros(0, int), *(members[block] for block in blocks)])

    @cached_property
    def _blocks(self) -> tuple[KDTree, list[np.ndarray]]:
        keys = cube_keys(self.points, self.block_m)
        _, first, blocks = np.unique(keys, return_index=True, return_inverse=True)
        return KDTree((self.points[first] // self.block_m + 0.5) * self.block_m), members_of(blocks)
