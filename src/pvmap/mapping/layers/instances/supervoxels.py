"""Groups voxels into supervoxels: small patches of surface with one class and one direction."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pvmap.common.compiling import jit
from pvmap.mapping.layers.instances.graphs import components, contracted, pooling, root_of
from pvmap.mapping.voxels.arrays import cube_keys
from pvmap.mapping.voxels.bayes import NEW_VIEW_WEIGHT, posterior
from pvmap.mapping.voxels.chunk import UNIT

SUPERVOXEL_M = 0.1  # the edge of the cubes that bound them
DOUBTFUL_VIEWS = np.float32(0.25)  # what a voxel that was seen only at an outline counts for
SAME_DIRECTION = 0.85  # the cosine between the normals of neighbours in one supervoxel


@dataclass(frozen=True, eq=False)
class Supervoxels:
    """Supervoxels and the graph of those that touch. Positions are in a frame with z up."""

    of_voxels: np.ndarray  # the supervoxel that each voxel is in
    voxel_size_m: float
    sizes: np.ndarray  # in voxels
    centres: np.ndarray
    normals: np.ndarray
    evidence: np.ndarray  # (supervoxels, classes): its voxels' probabilities times their views
    pairs: np.ndarray  # (2, edges)
    contacts: np.ndarray  # of each edge: the number of pairs of voxels that touch

    def __len__(self) -> int:
        return len(self.sizes)

    @classmethod
    def of(
        cls,
        centres: np.ndarray,
        records: np.ndarray,
        costs: np.ndarray,
        voxel_size_m: float,
        R_level_map: np.ndarray,
    ) -> Self:
        """Groups voxels, given as their centres in the map, VOXEL records and class costs."""
        order = np.argsort(keys := cube_keys(centres, voxel_size_m), kind="stable")
        touching = order[_neighbours(keys[order])]
        normals = np.column_stack([records[f"normal_{axis}"] for axis in "xyz"]) / np.float32(UNIT)
        cubes = cube_keys(centres, voxel_size_m * max(round(SUPERVOXEL_M / voxel_size_m), 1))
        of_voxels = components(_grouped(touching, cubes, records["channel"].copy(), normals))
        views = np.maximum(records["weight"] / np.float32(NEW_VIEW_WEIGHT), DOUBTFUL_VIEWS)
        pool = pooling(of_voxels)
        sizes = pool.sum(axis=1)
        normals = pool @ normals @ R_level_map.T
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-6
        pairs, sums = contracted(touching, np.ones((touching.shape[1], 1), "f4"), of_voxels)
        return cls(
            of_voxels,
            voxel_size_m,
            sizes,
            pool @ centres.astype(float) @ R_level_map.T / sizes[:, None],
            normals,
            pool @ (posterior(costs) * views[:, None]),
            pairs,
            sums[:, 0],
        )


@jit()
def _neighbours(keys: np.ndarray) -> np.ndarray:
    """Returns the pairs (2, n) of sorted cube keys that share a face, an edge or a corner."""
    pairs, count = np.empty((2, 13 * len(keys)), np.int32), 0
    for x, y in (0, 0), (0, 1), (1, -1), (1, 0), (1, 1):
        step, start = (x << 42) + (y << 21), 0
        for first, key in enumerate(keys):
            while start < len(keys) and keys[start] < key + (step - 1 if step else 1):
                start += 1
            for second in range(start, min(start + 3, len(keys))):
                if keys[second] <= key + step + 1:
                    pairs[0, count], pairs[1, count] = first, second
                    count += 1
    return pairs[:, :count].copy()


@jit()
def _grouped(
    pairs: np.ndarray, cubes: np.ndarray, channels: np.ndarray, normals: np.ndarray
) -> np.ndarray:
    """Returns a union-find forest of the neighbours that are alike and in the same cube."""
    parents = np.arange(len(cubes))
    for a, b in zip(pairs[0], pairs[1]):  # noqa: B905
        if cubes[a] == cubes[b] and channels[a] == channels[b]:
            (x, y, z), (u, v, w) = normals[a], normals[b]
            if x * u + y * v + z * w > SAME_DIRECTION:
                parents[root_of(parents, a)] = root_of(parents, b)
    return parents
