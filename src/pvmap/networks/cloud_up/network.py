"""The network that scores a candidate up direction and unit for a cloud."""

from math import prod

import torch
from torch import Tensor, nn

from pvmap.networks.cloud_up.spin_images import SHAPE


class UprightNet(nn.Module):
    """A Deep Sets network (Zaheer et al., 2017): an MLP for each spin image, then mean pooling."""

    def __init__(self) -> None:
        super().__init__()
        self.each = nn.Sequential(
            nn.Linear(prod(SHAPE), 96), nn.ReLU(), nn.Linear(96, 64), nn.ReLU()
        )
        self.pooled = nn.Sequential(nn.Linear(64, 48), nn.ReLU(), nn.Linear(48, 1))

    def forward(self, images: Tensor) -> Tensor:
        """Returns the log odds that the scene is upright and in metres, for up and for -up.

        The spin images are (..., count, *SHAPE), and the result is (..., 2).
        """
        both = torch.stack([images, images.flip(-3)], dim=-5).flatten(-3)
        return self.pooled(self.each(both / 2 - 0.5).mean(dim=-2))[..., 0]
