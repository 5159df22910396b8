"""The spherical interpolated convolution, with its distance-feature density."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from pvmap.networks.spherical.neighbours import Members

MIN_DENSITY = 1e-4  # a sigmoid can underflow


class Bags(NamedTuple):
    """`Members` on a device, with where each cell's rows start."""

    points: Tensor
    cells: Tensor
    weights: Tensor
    starts: Tensor

    @classmethod
    def of(cls, members: Members, cells: int, device: torch.device) -> Self:
        sizes = np.bincount(members.cells, minlength=cells)
        return cls(*(torch.from_numpy(a).to(device) for a in (*members, sizes.cumsum() - sizes)))


class Balls(NamedTuple):
    """Each point's neighbours, for its density."""

    bags: Bags
    positions: Tensor  # in units of the ball's radius


def shares(bags: Bags, density: Tensor | None = None) -> Tensor:
    """Each point's part in its cell's feature: equation 3, or with a density, equation 5."""
    weights = (
        bags.weights if density is None else bags.weights / density.index_select(0, bags.points)
    )
    totals = weights.new_zeros(len(bags.starts)).index_add(0, bags.cells, weights)
    return weights / totals.index_select(0, bags.cells)


def interpolate(features: Tensor, bags: Bags, density: Tensor | None = None) -> Tensor:
    """Each cell's feature; zero for an empty cell."""
    return _weighted_sums(features, bags.points, bags.starts, shares(bags, density))


class Density(nn.Module):
    """Equation 4."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.from_offset, self.from_feature = nn.Linear(3, 32, bias=False), nn.Linear(channels, 32)
        self.judge = nn.Sequential(nn.Linear(32, 16), nn.ReLU(inplace=True), nn.Linear(16, 1))

    def forward(self, features: Tensor, balls: Balls | None) -> Tensor:
        """Without `balls`, each point is alone in its own."""
        pooled = self.from_feature(features)
        if balls:
            # The 1x1 convolution is linear and ReLU keeps order, so it runs once for each point,
            # and the centre's own position comes off after the maximum.
            place, bags = self.from_offset(balls.positions), balls.bags
            pooled = embedding_bag(bags.points, pooled + place, bags.starts, mode="max") - place
        return self.judge(pooled.relu()).sigmoid()[:, 0].clamp(min=MIN_DENSITY)


class SphericalConvolution(nn.Module):
    """Equation 1, with batch normalisation for its offset."""

    def __init__(self, inputs: int, outputs: int, cells: int, has_density: bool) -> None:
        super().__init__()
        bound = (cells * inputs) ** -0.5
        self.weight = nn.Parameter(torch.empty(cells * inputs, outputs).uniform_(-bound, bound))
        self.density = Density(inputs) if has_density else None
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, features: Tensor, bags: Bags, balls: Balls | None = None) -> Tensor:
        cells = len(self.weight) // features.shape[1]
        density = self.density(features, balls) if self.density else None
        if len(bags.starts) <= cells * len(features):
            sums = interpolate(features, bags, density).view(-1, len(self.weight)) @ self.weight
        else:  # with more centres than points, it is cheaper to apply the weights first
            weighted = (features @ self.weight.unflatten(0, (cells, -1))).flatten(0, 1)
            rows, parts = bags.cells % cells * len(features) + bags.points, shares(bags, density)
            sums = _weighted_sums(weighted, rows, bags.starts[::cells], parts)
        return self.norm(sums).relu_()


def _weighted_sums(table: Tensor, rows: Tensor, starts: Tensor, parts: Tensor) -> Tensor:
    return embedding_bag(rows, table, starts, mode="sum", per_sample_weights=parts)
