"""Upsampling that stops at the edges of surfaces."""

import torch
from torch import Tensor, nn

from pvmap.networks.layers import halved

EMBEDDING = 8


class GuidedUpsampling(nn.Module):
    """Doubles a score map: each fine point draws on those of 3x3 coarse cells that resemble it.

    A joint bilateral filter (Kopf et al., 2007) whose measure of likeness is learned.
    """

    def __init__(self, guide_channels: int) -> None:
        super().__init__()
        self.embed = nn.Linear(guide_channels, EMBEDDING, bias=False)
        fine = torch.cartesian_prod(*2 * [torch.tensor([-0.25, 0.25])])
        coarse = torch.cartesian_prod(*2 * [torch.tensor([-1.0, 0, 1])])
        self.nearness = nn.Parameter(-torch.cdist(fine, coarse).square())

    def forward(self, scores: Tensor, guide: Tensor) -> Tensor:
        batch, rows, columns, classes = scores.shape
        embedding = self.embed(guide)
        fine = (
            embedding.reshape(batch, rows, 2, columns, 2, EMBEDDING).transpose(2, 3).flatten(3, 4)
        )
        coarse = _neighbourhoods(halved(embedding))
        # The squared distance, negated, less the term that all of a point's cells share.
        likeness = 2 * fine @ coarse.mT - coarse.square().sum(dim=-1).unsqueeze(-2)
        mixed = (likeness + self.nearness).softmax(dim=-1) @ _neighbourhoods(scores)
        return mixed.unflatten(3, (2, 2)).transpose(2, 3).reshape(batch, 2 * rows, -1, classes)


def _neighbourhoods(cells: Tensor) -> Tensor:
    """(batch, rows, columns, 9, channels), with the border repeated."""
    batch, rows, columns, channels = cells.shape

    def around(length: int) -> Tensor:
        steps = torch.arange(length + 2, device=cells.device) - 1
        return steps.clamp(0, length - 1).unfold(0, 3, 1)

    index = around(rows)[:, None, :, None] * columns + around(columns)[None, :, None, :]
    picked = cells.reshape(batch, -1, channels).index_select(1, index.flatten())
    return picked.view(batch, rows, columns, 9, channels)
