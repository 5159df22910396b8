"""The softmax weighted fusion stack (Zhao et al., section 3.4)."""

from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor, nn

from pvmap.networks.layers import zero_linear

TINY = 1e-30


class SoftmaxFusion(nn.Module):
    """Sums any number of score maps, weighted by a learned confidence for each pixel and class.

    The weights are scaled to a mean of one, so that an untrained stack is the plain sum.
    """

    def __init__(self, modalities: int, classes: int, per_class: bool) -> None:
        super().__init__()
        self.correlate = zero_linear(modalities * classes, modalities * classes)
        self.per_class = per_class

    def forward(self, score_maps: Sequence[Tensor]) -> Tensor:
        """Fuses (batch, rows, columns, classes) maps into one of the same shape."""
        scores = torch.cat(list(score_maps), dim=-1)
        weights = self.correlate(scores).softmax(dim=-1)  # equations 6 and 7
        by_modality = weights.chunk(len(score_maps), dim=-1)
        fused = reduce(torch.add, map(torch.mul, by_modality, score_maps))  # equation 8
        if not self.per_class:  # as equation 7 is printed: all weights sum to one
            return scores.shape[-1] * fused
        # As equation 8 reads: each class's weights sum to one. Normalising again is the same as
        # a softmax over the modalities, and libraries are slow over so short an axis.
        return len(score_maps) * fused / (reduce(torch.add, by_modality) + TINY)
