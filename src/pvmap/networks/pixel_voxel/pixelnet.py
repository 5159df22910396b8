"""PixelNet above its trunk: the context stack and the skips (the paper's section 3.2)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pvmap.networks.layers import ConvStack, PointStack, resized, silent_linear, spread_out
from pvmap.networks.pixel_voxel.architecture import Architecture


class ContextStack(nn.Module):
    """Each layer widens the receptive field (equation 1), and the scores of all are summed."""

    def __init__(self, shape: Architecture, trunk_channels: Sequence[int], classes: int) -> None:
        super().__init__()
        self.taps, width = shape.context_taps, shape.context_width
        self.entry = PointStack(sum(trunk_channels[-self.taps :]), width)
        self.point_entry = silent_linear(2 * shape.point_width, width) if shape.guided else None
        self.layers = nn.ModuleList(
            ConvStack(width, width, shape.context_kernel) for _ in range(shape.context_layers)
        )
        self.score = nn.Linear(width * (shape.context_layers + 1), classes)

    def forward(self, backbone_maps: Sequence[Tensor], point_features: Tensor | None) -> Tensor:
        features = self.entry(torch.cat(list(backbone_maps[-self.taps :]), dim=-1))
        if self.point_entry and point_features is not None:
            features = features + self.point_entry(resized(point_features, like=features))
        stages = [features]
        for layer in self.layers:
            stages.append(layer(stages[-1]))
        return self.score(torch.cat(stages, dim=-1))


class Skip(nn.Module):
    """Conv + BN + ReLU + Conv (score) on a shallower map."""

    def __init__(self, shape: Architecture, inputs: int, classes: int) -> None:
        super().__init__()
        self.split = shape.skip_split
        self.hidden = PointStack(inputs, shape.skip_width * self.split**2)
        self.score = silent_linear(shape.skip_width, classes)

    def forward(self, features: Tensor) -> Tensor:
        parts = self.hidden(features).unflatten(-1, (self.split**2, -1))
        return self.score(spread_out(parts, self.split))
