"""Tuning a DINOv2 backbone's last blocks by low-rank updates (LoRA; Hu et al., 2021)."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pvmap.networks.pixel_voxel.backbone_weights import BackboneWeights
from pvmap.networks.pixel_voxel.backbones import Backbone, linear_layers
from pvmap.networks.pixel_voxel.network import PixelVoxelNet
from pvmap.training.batches import drop_channels


class TunedBlocks(nn.Module):
    """A backbone's last blocks, with a trainable low-rank update beside each linear layer."""

    def __init__(self, weights: BackboneWeights, rank: int, dropout: float) -> None:
        super().__init__()
        model: Any = Backbone(weights.spec, weights.folder).body.model
        self.taps, self.first, self.dropout = weights.spec.taps, weights.tuned_from or 0, dropout
        self.blocks, self.norm = model.encoder.layer[self.first : max(self.taps)], model.layernorm
        self.down, self.up = nn.ParameterDict(), nn.ParameterDict()
        for name, layer in linear_layers(self.blocks, self.first).items():
            self.down[name] = torch.randn(rank, layer.in_features) / layer.in_features**0.5
            self.up[name] = torch.zeros(layer.out_features, rank)
            layer.register_forward_hook(partial(self._updated, name))

    def forward(self, backbone_maps: Sequence[Tensor], tokens: Tensor) -> list[Tensor]:
        """Returns the maps, with the tuned blocks' made anew from the tokens that enter them."""
        grid, tuned = backbone_maps[0].shape[1:3], {}
        for tap, block in enumerate(self.blocks, start=self.first + 1):
            tokens = block(tokens)
            if tap in self.taps:
                features = self.norm(tokens)[:, 1:].unflatten(1, grid)
                tuned[tap] = drop_channels(features, self.dropout * self.training)
        return [tuned.get(tap, old) for tap, old in zip(self.taps, backbone_maps, strict=True)]

    def updates(self) -> dict[str, np.ndarray]:
        """Returns the factors as a model file holds them."""
        return {
            f"{name}.{side}": factor.detach().cpu().numpy()
            for side, factors in {"down": self.down, "up": self.up}.items()
            for name, factor in factors.items()
        }

    def _updated(self, name: str, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        return output + inputs[0] @ self.down[name].T @ self.up[name].T


class TunedNet(nn.Module):
    """The tuned blocks under a Pixel-Voxel network, as one module to train."""

    def __init__(self, trunk: TunedBlocks, head: PixelVoxelNet) -> None:
        super().__init__()
        self.trunk, self.head = trunk, head

    def forward(
        self, backbone_maps: Sequence[Tensor], *inputs: Any, tokens: Tensor | None = None
    ) -> list[Tensor]:
        """Returns the network's scores. Without `tokens`, it reads the untuned maps."""
        maps = backbone_maps if tokens is None else self.trunk(backbone_maps, tokens)
        return self.head(maps, *inputs)
