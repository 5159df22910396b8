"""A region adjacency graph over supervoxels, whose regions are merged greedily."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from pvmap.mapping.layers.instances.graphs import components, contracted, pooling, row_products
from pvmap.mapping.layers.instances.supervoxels import Supervoxels
from pvmap.mapping.layers.instances.views import Sightings

# The columns of an array of borders. All are sums over the pairs of voxels that touch.
CONTACT, AGREEMENT, CONCAVITY = range(3)
PRIOR_VIEWS = 0.5  # how many views the likeness of the fused class probabilities counts for
TOUCHING = 3  # voxels across a border, for each voxel along it


@dataclass(frozen=True, eq=False)
class Regions:
    """A partition of the supervoxels, with what is known of each region and each border."""

    of_supervoxels: np.ndarray
    sizes: np.ndarray  # in voxels
    evidence: np.ndarray
    sightings: Sightings
    pairs: np.ndarray  # (2, borders)
    borders: np.ndarray

    def __len__(self) -> int:
        return len(self.sizes)

    @classmethod
    def of(cls, graph: Supervoxels, sightings: Sightings) -> Self:
        """Makes each supervoxel a region."""
        each, (a, b) = np.arange(len(graph), dtype=np.int32), graph.pairs
        borders = np.empty((len(a), 3), np.float32)
        regions = cls(each, graph.sizes, graph.evidence, sightings, graph.pairs, borders)
        apart = graph.centres[a] - graph.centres[b]
        apart /= np.linalg.norm(apart, axis=1, keepdims=True) + 1e-6
        bend = np.einsum("ij,ij->i", graph.normals[b] - graph.normals[a], apart)
        values = np.ones(len(a)), regions.agreement, bend.clip(0, 1)
        borders[:] = np.column_stack(values) * graph.contacts[:, None]
        return regions

    @cached_property
    def probabilities(self) -> np.ndarray:
        """The mean class probabilities of each region's voxels."""
        return self.evidence / self.evidence.sum(axis=1, keepdims=True)

    @cached_property
    def likeliest(self) -> np.ndarray:
        return self.evidence.argmax(axis=1)

    @cached_property
    def contact(self) -> np.ndarray:
        """For each pair, their border's length beside the smaller one's size, from 0 to 1."""
        sides = np.sqrt(self.sizes[self.by_size[0]])
        return np.minimum(self.borders[:, CONTACT] / (TOUCHING * sides), 1)

    @cached_property
    def likeness(self) -> np.ndarray:
        """For each pair, the Bhattacharyya coefficient of their class probabilities."""
        roots, (a, b) = np.sqrt(self.probabilities), self.pairs
        return np.einsum("ij,ij->i", roots[a], roots[b])

    @cached_property
    def agreement(self) -> np.ndarray:
        """For each pair, the share of the views showing both that have them in one mask."""
        prior = PRIOR_VIEWS * np.sqrt(self.sizes[self.pairs].prod(axis=0))
        together, both = (self._overlap(counts) for counts in self.sightings)
        return (together + prior * self.likeness) / (both + prior)

    @cached_property
    def by_size(self) -> np.ndarray:
        """The smaller and the larger region of each pair."""
        a, b = self.pairs
        smaller = np.where(self.sizes[a] <= self.sizes[b], a, b)
        return np.array([smaller, a + b - smaller])

    def along_borders(self, column: int) -> np.ndarray:
        """Returns the mean of a column over each border."""
        return self.borders[:, column] / self.borders[:, CONTACT]

    def joined(self, scores: np.ndarray, threshold: float) -> Self:
        """Merges each region into its best larger neighbour, if that pair scores enough."""
        smaller, larger = self.by_size
        return self.absorbed(smaller, larger, scores, threshold)

    def absorbed(
        self, parts: np.ndarray, hosts: np.ndarray, scores: np.ndarray, threshold: float
    ) -> Self:
        """Merges each of `parts` into the best of its `hosts`, which must not form a cycle."""
        good = np.flatnonzero(scores > threshold)
        if not len(good):
            return self
        good = good[np.argsort(-scores[good], kind="stable")]
        best = good[np.unique(parts[good], return_index=True)[1]]
        parents = np.arange(len(self))
        parents[parts[best]] = hosts[best]
        return self.grouped(components(parents))

    def grouped(self, groups: np.ndarray) -> Self:
        """Merges the regions that have the same number in `groups`."""
        pool = pooling(groups)
        return type(self)(
            groups[self.of_supervoxels],
            pool @ self.sizes,
            pool @ self.evidence,
            self.sightings.pooled(pool),
            *contracted(self.pairs, self.borders, groups),
        )

    def _overlap(self, counts: csr_array) -> np.ndarray:
        counts.sort_indices()
        return row_products(counts.indptr, counts.indices, np.sqrt(counts.data), self.pairs)
