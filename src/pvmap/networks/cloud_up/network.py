"""The network, which pools spin images as Deep Sets does (Zaheer et al., 2017)."""

from math import prod

import torch
from torch import Tensor, nn

from pvmap.networks.cloud_up.spin_images import SHAPE


class UprightNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.each = nn.Sequential(
            nn.Linear(prod(SHAPE), 96), nn.ReLU(), nn.Linear(96, 64), nn.ReLU()
        )
        self.pooled = nn.Sequential(nn.Linear(64, 48), nn.ReLU(), nn.Linear(48, 1))

    def forward(self, images: Tensor) -> Tensor:
        """From (..., count, *SHAPE): the log odds of 'upright and in metres', for up and -up."""
        both = torch.stack([images, images.flip(-3)], dim=-5).flatten(-3)
        return self.pooled(self.each(both / 2 - 0.5).mean(dim=-2))[..., 0]
