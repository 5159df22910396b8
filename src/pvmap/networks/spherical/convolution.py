"""The spherical interpolated convolution with distance-feature density (Wang et al.)."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from pvmap.networks.spherical.neighbours import Members

MIN_DENSITY = 1e-4  # a sigmoid can underflow


class Bags(NamedTuple):
    """`Members` as tensors, with the row at which each cell starts, as `embedding_bag` needs."""

    points: Tensor
    cells: Tensor
    weights: Tensor
    starts: Tensor

    @classmethod
    def of(cls, members: Members, cells: int, device: torch.device) -> Self:
        sizes = np.bincount(members.cells, minlength=cells)
        return cls(*(torch.from_numpy(a).to(device) for a in (*members, sizes.cumsum() - sizes)))


class Balls(NamedTuple):
    """Each point's neighbours from a ball query, from which its density is computed."""

    bags: Bags
    positions: Tensor  # in units of the ball's radius


def interpolation_weights(bags: Bags, density: Tensor | None = None) -> Tensor:
    """Returns each point's normalised weight in its cell: equation 3, or 5 with a density."""
    weights = bags.weights
    if density is not None:
        weights = weights / density.index_select(0, bags.points)
    totals = weights.new_zeros(len(bags.starts)).index_add(0, bags.cells, weights)
    return weights / totals.index_select(0, bags.cells)


def interpolate(features: Tensor, bags: Bags, density: Tensor | None = None) -> Tensor:
    """Returns (cells, channels) features by inverse-distance weighting; zero for an empty cell."""
    return _weighted_sums(features, bags.points, bags.starts, interpolation_weights(bags, density))


class Density(nn.Module):
    """The distance-feature density (equation 4), which learns to discount redundant points."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.from_offset, self.from_feature = nn.Linear(3, 32, bias=False), nn.Linear(channels, 32)
        self.judge = nn.Sequential(nn.Linear(32, 16), nn.ReLU(inplace=True), nn.Linear(16, 1))

    def forward(self, features: Tensor, balls: Balls | None) -> Tensor:
        """Returns (points,) densities. Without `balls`, each point is its own only neighbour."""
        pooled = self.from_feature(features)
        if balls:
            # The 1x1 convolution is linear and ReLU is monotonic, so it runs once for each point,
            # and the centre's own position is subtracted after the max pooling.
            place, bags = self.from_offset(balls.positions), balls.bags
            pooled = embedding_bag(bags.points, pooled + place, bags.starts, mode="max") - place
        return self.judge(pooled.relu()).sigmoid()[:, 0].clamp(min=MIN_DENSITY)


class SphericalConvolution(nn.Module):
    """Interpolates point features into a kernel's cells and convolves them (equation 1).

    Batch normalisation takes the place of the equation's bias.
    """

    def __init__(self, inputs: int, outputs: int, cells: int, has_density: bool) -> None:
        super().__init__()
        bound = (cells * inputs) ** -0.5
        self.weight = nn.Parameter(torch.empty(cells * inputs, outputs).uniform_(-bound, bound))
        self.density = Density(inputs) if has_density else None
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, features: Tensor, bags: Bags, balls: Balls | None = None) -> Tensor:
        """Maps (points, inputs) features to (centres, outputs) features."""
        cells = len(self.weight) // features.shape[1]
        density = self.density(features, balls) if self.density else None
        if len(bags.starts) <= cells * len(features):
            sums = interpolate(features, bags, density).view(-1, len(self.weight)) @ self.weight
        else:  # with more centres than points, it is cheaper to apply the weights first
            weighted = (features @ self.weight.unflatten(0, (cells, -1))).flatten(0, 1)
            rows = bags.cells % cells * len(features) + bags.points
            parts = interpolation_weights(bags, density)
            sums = _weighted_sums(weighted, rows, bags.starts[::cells], parts)
        return self.norm(sums).relu_()


def _weighted_sums(table: Tensor, rows: Tensor, starts: Tensor, parts: Tensor) -> Tensor:
    return embedding_bag(rows, table, starts, mode="sum", per_sample_weights=parts)
