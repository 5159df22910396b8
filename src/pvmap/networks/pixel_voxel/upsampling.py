"""Edge-aware upsampling of score maps."""

import torch
from torch import Tensor, nn

from pvmap.networks.layers import from_squares, halved, to_squares

EMBEDDING = 8


class GuidedUpsampling(nn.Module):
    """Joint bilateral upsampling (Kopf et al., 2007) with a learned measure of similarity.

    Each fine point takes a weighted mean of the nearby coarse cells that resemble it.
    """

    def __init__(self, guide_channels: int, window: int = 3) -> None:
        super().__init__()
        self.window = window
        self.embed = nn.Linear(guide_channels, EMBEDDING, bias=False)
        fine = torch.cartesian_prod(*2 * [torch.tensor([-0.25, 0.25])])
        coarse = torch.cartesian_prod(*2 * [torch.arange(window) - (window - 1) / 2])
        self.nearness = nn.Parameter(-torch.cdist(fine, coarse).square() / (window // 2))

    def forward(self, scores: Tensor, guide: Tensor) -> Tensor:
        """Upsamples (batch, rows, columns, classes) scores to the guide's grid, twice as fine."""
        embedding = self.embed(guide)
        fine, coarse = to_squares(embedding, 2), self._around(halved(embedding))
        # The negative squared distance, without the fine point's own norm, which softmax ignores.
        similarity = 2 * fine @ coarse.mT - coarse.square().sum(dim=-1).unsqueeze(-2)
        return from_squares((similarity + self.nearness).softmax(dim=-1) @ self._around(scores), 2)

    def _around(self, cells: Tensor) -> Tensor:
        """Returns each cell's window, (batch, rows, columns, cells, channels), edge-padded."""
        batch, rows, columns, channels = cells.shape

        def windows(length: int) -> Tensor:
            steps = torch.arange(length + self.window - 1, device=cells.device) - self.window // 2
            return steps.clamp(0, length - 1).unfold(0, self.window, 1)

        index = windows(rows)[:, None, :, None] * columns + windows(columns)[None, :, None, :]
        picked = cells.reshape(batch, -1, channels).index_select(1, index.flatten())
        return picked.view(batch, rows, columns, -1, channels)
