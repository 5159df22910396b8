"""The softmax weighted fusion stack (the paper's section 3.4)."""

from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor, nn

from pvmap.networks.layers import silent_linear


class SoftmaxFusion(nn.Module):
    """Weighs any number of score maps by a learned confidence for each pixel and class.

    The weights are scaled to a mean of one, so that an untrained stack is the plain sum.
    """

    def __init__(self, modalities: int, classes: int, per_class: bool) -> None:
        super().__init__()
        self.correlate = silent_linear(modalities * classes, modalities * classes)
        self.per_class = per_class

    def forward(self, score_maps: Sequence[Tensor]) -> Tensor:
        fused = self.correlate(torch.cat(list(score_maps), dim=-1))  # equation 6
        if not self.per_class:  # as equation 7 is printed: all weights sum to one
            weights = fused.softmax(dim=-1).chunk(len(score_maps), dim=-1)
            return fused.shape[-1] * _weighted_sum(score_maps, weights)
        # As equation 8 reads: each class's weights sum to one. This softmax is spelt out, since
        # libraries are slow over so short an axis.
        slices = fused.chunk(len(score_maps), dim=-1)
        peak = reduce(torch.maximum, slices).detach()
        weights = tuple((part - peak).exp() for part in slices)
        return len(score_maps) * _weighted_sum(score_maps, weights) / reduce(torch.add, weights)


def _weighted_sum(score_maps: Sequence[Tensor], weights: Sequence[Tensor]) -> Tensor:
    return reduce(torch.add, map(torch.mul, score_maps, weights))  # equation 8
