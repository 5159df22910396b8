"""VoxelNet, the point-cloud branch of the Pixel-Voxel network (Zhao et al., section 3.3)."""

import torch
from torch import Tensor, nn

from pvmap.networks.layers import PointStack, zero_linear


class VoxelNet(nn.Module):
    """A PointNet that scores each point from its own feature and a max-pooled global one."""

    def __init__(self, channels: int, width: int, classes: int) -> None:
        super().__init__()
        self.local = nn.Sequential(PointStack(channels, width), PointStack(width, width))
        self.widen = nn.Linear(width, width)
        # One layer over the concatenation of equation 3, split in two to avoid tiling.
        self.from_local, self.from_global = nn.Linear(width, width), nn.Linear(width, width)
        self.score = zero_linear(width, classes)

    def forward(self, cloud: Tensor) -> tuple[Tensor, Tensor]:
        """Returns class scores and features for a (batch, rows, columns, channels) cloud.

        Both are on the cloud's grid, with `classes` and 2 * `width` channels.
        """
        local = self.local(cloud.flatten(1, 2))
        whole = self.widen(local).max(dim=1, keepdim=True).values  # equation 2
        combined = torch.relu(self.from_local(local) + self.from_global(whole))
        # Each point was drawn on its cell's ray, so back-projection (4 and 5) is a reshape.
        grid = cloud.shape[1:3]
        features = torch.cat([local, combined], dim=-1)
        return self.score(combined).unflatten(1, grid), features.unflatten(1, grid)
