"""The spherical network's five-level U-Net (Wang et al., Figure 8), and its PointNet baseline."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pvmap.networks.layers import PointStack
from pvmap.networks.spherical.architecture import CloudArchitecture
from pvmap.networks.spherical.blocks import CHANNELS, Block
from pvmap.networks.spherical.convolution import Bags, Balls, SphericalConvolution
from pvmap.networks.spherical.kernels import KERNELS
from pvmap.networks.spherical.neighbours import ball_query, members
from pvmap.networks.voxelnet import VoxelNet

DENSITY_NEIGHBOURS = 64


class Level(NamedTuple):
    """The neighbourhoods of one level: from the finer points, among its own, and back."""

    down: Bags
    across: Bags
    up: Bags
    # Only for the finer points. A level's own, and the input, lie at least a radius apart.
    balls: Balls | None


class SphericalNet(nn.Module):
    """A U-Net of spherical interpolated convolutions on farthest-point samples."""

    def __init__(self, config: CloudArchitecture, classes: int) -> None:
        super().__init__()
        self.config, self.classes = config, classes
        self._offsets = KERNELS[config.kernel](config.kernel_size)

        def convolutions(inputs: Sequence[int], outputs: Sequence[int]) -> nn.ModuleList:
            pairs = zip(inputs, outputs, strict=True)
            cells = len(self._offsets)
            return nn.ModuleList(
                SphericalConvolution(*pair, cells, config.density) for pair in pairs
            )

        skips = (CHANNELS, *config.encoder[:-1])
        self.down = convolutions(skips, config.encoder)
        self.across = convolutions(config.encoder, config.encoder)
        self.up = convolutions((*config.decoder[1:], config.encoder[-1]), config.decoder)
        self.merge = nn.ModuleList(
            PointStack(skip + width, width)
            for skip, width in zip(skips, config.decoder, strict=True)
        )
        self.head = nn.Sequential(
            PointStack(config.decoder[0], config.head),
            nn.Dropout(config.dropout),
            nn.Linear(config.head, classes),
        )

    def forward(self, blocks: Sequence[Block]) -> Tensor:
        """Returns (points, classes) scores for the points of all blocks, concatenated."""
        device = next(self.parameters()).device
        levels, skips = self._levels(blocks, device), []
        features = torch.from_numpy(np.concatenate([block.features for block in blocks])).to(device)
        for level, down, across in zip(levels, self.down, self.across, strict=True):
            skips.append(features)
            features = across(down(features, level.down, level.balls), level.across)
        for level, up, merge in reversed(list(zip(levels, self.up, self.merge, strict=True))):
            features = merge(torch.cat([up(features, level.up), skips.pop()], dim=1))
        return self.head(features)

    def _levels(self, blocks: Sequence[Block], device: torch.device) -> list[Level]:
        config, offsets = self.config, self._offsets

        def bags(points: np.ndarray, centres: np.ndarray, radius_m: float) -> Bags:
            found = members(points, centres, offsets, radius_m)
            return Bags.of(found, len(centres) * len(offsets), device)

        def balls(points: np.ndarray, radius_m: float) -> Balls:
            found = Bags.of(ball_query(points, radius_m, DENSITY_NEIGHBOURS), len(points), device)
            return Balls(found, torch.from_numpy(points / radius_m).to(device))

        # The blocks are laid out along x, beyond each other's reach, so one search serves them all.
        gap_m = 16 * config.radius_m * (np.abs(offsets).max() + 2)
        ends_m = np.cumsum([np.ptp(block.points[:, 0]) + gap_m for block in blocks])
        placed = [
            (block.points - block.points.max(axis=0) + (end_m, 0, 0)).astype(np.float32)
            for block, end_m in zip(blocks, ends_m, strict=True)
        ]
        finer, levels = np.concatenate(placed), []
        for index, spacing_m in enumerate(config.level_spacings_m):
            sizes = (np.count_nonzero(block.spacings_m >= spacing_m) or 1 for block in blocks)
            points = np.concatenate([each[:size] for each, size in zip(placed, sizes, strict=True)])
            r = config.radius_m * 2**index
            with ThreadPoolExecutor(torch.get_num_threads()) as threads:
                down, across, up = threads.map(
                    bags, (finer, points, points), (points, points, finer), (r, r, r)
                )
            neighbourhoods = balls(finer, r) if config.density and index else None
            levels.append(Level(down, across, up, neighbourhoods))
            finer = points
        return levels


class VoxelNetAlone(nn.Module):
    """The baseline: Zhao et al.'s VoxelNet, on the same features and the points' positions."""

    def __init__(self, config: CloudArchitecture, classes: int) -> None:
        super().__init__()
        self.config, self.classes = config, classes
        self.net = VoxelNet(CHANNELS + 3, config.head, classes)

    def forward(self, blocks: Sequence[Block]) -> Tensor:
        device, scores = next(self.parameters()).device, []
        for block in blocks:
            positions = (block.points - block.points.mean(axis=0)) / self.config.height_unit_m
            cloud = torch.from_numpy(np.hstack([block.features, positions])).to(device)
            scores.append(self.net(cloud[None, None])[0][0, 0])
        return torch.cat(scores)


CloudNet = SphericalNet | VoxelNetAlone


def network_for(config: CloudArchitecture, classes: int) -> CloudNet:
    """Builds the untrained network that an architecture describes."""
    return (VoxelNetAlone if config.kernel == "none" else SphericalNet)(config, classes)
