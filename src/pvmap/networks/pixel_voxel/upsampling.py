"""Upsampling that stops at the edges of surfaces."""

import torch
from torch import Tensor, nn

from pvmap.networks.layers import gathered, halved, spread_out

EMBEDDING = 8


class GuidedUpsampling(nn.Module):
    """Doubles a score map: each fine point draws on the coarse cells around that resemble it.

    A joint bilateral filter (Kopf et al., 2007) whose measure of likeness is learned.
    """

    def __init__(self, guide_channels: int, window: int = 3) -> None:
        super().__init__()
        self.window = window
        self.embed = nn.Linear(guide_channels, EMBEDDING, bias=False)
        fine = torch.cartesian_prod(*2 * [torch.tensor([-0.25, 0.25])])
        coarse = torch.cartesian_prod(*2 * [torch.arange(window) - (window - 1) / 2])
        self.nearness = nn.Parameter(-torch.cdist(fine, coarse).square() / (window // 2))

    def forward(self, scores: Tensor, guide: Tensor) -> Tensor:
        embedding = self.embed(guide)
        fine, coarse = gathered(embedding, 2), self._around(halved(embedding))
        # The squared distance, negated, less the term that all of a point's cells share.
        likeness = 2 * fine @ coarse.mT - coarse.square().sum(dim=-1).unsqueeze(-2)
        return spread_out((likeness + self.nearness).softmax(dim=-1) @ self._around(scores), 2)

    def _around(self, cells: Tensor) -> Tensor:
        """Each cell's window, (batch, rows, columns, cells, channels), with the border repeated."""
        batch, rows, columns, channels = cells.shape

        def windows(length: int) -> Tensor:
            steps = torch.arange(length + self.window - 1, device=cells.device) - self.window // 2
            return steps.clamp(0, length - 1).unfold(0, self.window, 1)

        index = windows(rows)[:, None, :, None] * columns + windows(columns)[None, :, None, :]
        picked = cells.reshape(batch, -1, channels).index_select(1, index.flatten())
        return picked.view(batch, rows, columns, -1, channels)
