"""PixelNet above its backbone: the context stack and the skips (Zhao et al., section 3.2)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pvmap.networks.layers import ConvStack, PointStack, from_squares, resized, zero_linear
from pvmap.networks.pixel_voxel.architecture import Architecture


class ContextStack(nn.Module):
    """Convolutions that widen the deepest features' receptive field (Zhao et al., equation 1).

    Every layer's output contributes to the class scores.
    """

    def __init__(self, config: Architecture, tap_channels: Sequence[int], classes: int) -> None:
        super().__init__()
        self.taps, width = config.context_taps, config.context_width
        self.entry = PointStack(sum(tap_channels[-self.taps :]), width)
        self.point_entry = zero_linear(2 * config.point_width, width) if config.guided else None
        self.layers = nn.ModuleList(
            ConvStack(width, width, config.context_kernel) for _ in range(config.context_layers)
        )
        self.score = nn.Linear(width * (config.context_layers + 1), classes)

    def forward(self, backbone_maps: Sequence[Tensor], point_features: Tensor | None) -> Tensor:
        """Returns (batch, rows, columns, classes) scores on the grid of the deepest map."""
        features = self.entry(torch.cat(list(backbone_maps[-self.taps :]), dim=-1))
        if self.point_entry and point_features is not None:
            features = features + self.point_entry(resized(point_features, like=features))
        stages = [features]
        for layer in self.layers:
            stages.append(layer(stages[-1]))
        return self.score(torch.cat(stages, dim=-1))


class Skip(nn.Module):
    """A skip connection, which scores a shallower backbone map to restore detail."""

    def __init__(self, config: Architecture, inputs: int, classes: int) -> None:
        super().__init__()
        self.split = config.skip_split
        self.hidden = PointStack(inputs, config.skip_width * self.split**2)
        self.score = zero_linear(config.skip_width, classes)

    def forward(self, features: Tensor) -> Tensor:
        """Returns (batch, rows * split, columns * split, classes) scores."""
        parts = self.hidden(features).unflatten(-1, (self.split**2, -1))
        return self.score(from_squares(parts, self.split))
