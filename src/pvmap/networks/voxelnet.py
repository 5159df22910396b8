"""VoxelNet: a PointNet whose scores are laid out as an image (the paper's section 3.3)."""

import torch
from torch import Tensor, nn

from pvmap.networks.layers import PointStack, silent_linear


class VoxelNet(nn.Module):
    def __init__(self, channels: int, width: int, classes: int) -> None:
        super().__init__()
        self.local = nn.Sequential(PointStack(channels, width), PointStack(width, width))
        self.widen = nn.Linear(width, width)
        # One layer over the concatenation of equation 3, split so that nothing need be tiled.
        self.from_local, self.from_global = nn.Linear(width, width), nn.Linear(width, width)
        self.score = silent_linear(width, classes)

    def forward(self, cloud: Tensor) -> tuple[Tensor, Tensor]:
        """Class scores and features for a cloud (batch, rows, columns, channels)."""
        local = self.local(cloud.flatten(1, 2))
        whole = self.widen(local).max(dim=1, keepdim=True).values  # equation 2
        combined = torch.relu(self.from_local(local) + self.from_global(whole))
        # Each point was drawn on its cell's ray, so back-projection (4 and 5) is a reshape.
        grid = cloud.shape[1:3]
        features = torch.cat([local, combined], dim=-1)
        return self.score(combined).unflatten(1, grid), features.unflatten(1, grid)
