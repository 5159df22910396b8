"""The pretrained image networks under PixelNet: DINOv2, ResNet and VGG-16."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional
from transformers import Dinov2Model, ResNetModel
from transformers.utils import logging

from pvmap.errors import InputError
from pvmap.networks.pixel_voxel.architecture import BackboneSpec
from pvmap.networks.pixel_voxel.backbone_weights import BackboneWeights

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
VGG16_BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # width, convolutions


class Backbone(nn.Module):
    """A frozen, pretrained image network that gives four feature maps, from shallow to deep."""

    mean: Tensor
    std: Tensor

    def __init__(self, spec: BackboneSpec, folder: Path) -> None:
        super().__init__()
        self.taps = spec.taps
        self.tuned_from: int | None = None
        family = {"dinov2": _Dinov2, "resnet": _ResNet, "vgg16": _Vgg16}[spec.family]
        self.body: Any = family(folder)
        self.register_buffer("mean", 255 * torch.tensor(IMAGENET_MEAN)[:, None, None])
        self.register_buffer("std", 255 * torch.tensor(IMAGENET_STD)[:, None, None])
        self.requires_grad_(False).eval()

    @classmethod
    def of(cls, weights: BackboneWeights) -> Self:
        """Builds the backbone with any updates merged into its weights, so they cost no time."""
        backbone = cls(weights.spec, weights.folder)
        backbone.tuned_from = weights.tuned_from
        if weights.updates:
            backbone.body.merge(weights.updates)
        return backbone

    def forward(self, rgb: Tensor) -> list[Tensor]:
        """Returns channels-last feature maps of uint8 (batch, height, width, 3) images.

        With `tuned_from`, the tokens that enter that block follow the maps.
        """
        image = (rgb.permute(0, 3, 1, 2).to(self.mean.dtype) - self.mean) / self.std
        tokens: list[Tensor] = []
        stages = list(self.body(image) if self.tuned_from is None else self.body(image, tokens))
        if max(self.taps) > len(stages):
            raise InputError(f"The backbone has {len(stages)} stages, so no tap {max(self.taps)}.")
        maps = [stages[tap - 1] for tap in self.taps]
        return maps if self.tuned_from is None else [*maps, tokens[self.tuned_from]]


def linear_layers(blocks: Iterable[nn.Module], first: int = 0) -> dict[str, nn.Linear]:
    """Returns the blocks' linear layers by number, as the library's names change over time."""
    return {
        f"{number}_{index}": layer
        for number, block in enumerate(blocks, start=first)
        for index, layer in enumerate(m for m in block.modules() if isinstance(m, nn.Linear))
    }


class _Dinov2(nn.Module):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.model = _pretrained(Dinov2Model, folder, attn_implementation="sdpa")

    def merge(self, updates: dict[str, np.ndarray]) -> None:
        """Adds low-rank updates to the weights of the linear layers."""
        for name, layer in linear_layers(self.model.encoder.layer).items():
            if f"{name}.up" in updates:
                update = torch.tensor(updates[f"{name}.up"] @ updates[f"{name}.down"])
                layer.weight = nn.Parameter(layer.weight + update, requires_grad=False)

    def forward(self, image: Tensor, entering: list[Tensor] | None = None) -> Iterator[Tensor]:
        """Yields each block's map, and adds the tokens that enter the block to `entering`."""
        # The model's own forward exports an all-zero attention mask, which costs 10 % of the time.
        grid = [side // self.model.config.patch_size for side in image.shape[2:]]
        tokens = self._embedded(image, *grid)
        for layer in self.model.encoder.layer:
            if entering is not None:
                entering.append(tokens)
            tokens = layer(tokens)
            yield self.model.layernorm(tokens)[:, 1:].unflatten(1, grid)

    def _embedded(self, image: Tensor, rows: int, columns: int) -> Tensor:
        """Returns the class and patch tokens with their position embeddings, as DINOv2 does.

        The bicubic resize is two matrix products, as ONNX Runtime resizes many channels slowly.
        """
        parts = self.model.embeddings
        of_class, of_patches = parts.position_embeddings[0, 0], parts.position_embeddings[0, 1:]
        side = math.isqrt(len(of_patches))
        unit = torch.eye(side, device=image.device)[None, None]
        down, across = (
            functional.interpolate(unit, (length, side), mode="bicubic")[0, 0]
            for length in (rows, columns)
        )
        positions = across @ (down @ of_patches.view(side, -1)).unflatten(1, (side, -1))
        patches = parts.patch_embeddings(image) + positions.flatten(0, 1)
        return torch.cat([(parts.cls_token + of_class).expand(len(image), 1, -1), patches], dim=1)


class _ResNet(nn.Module):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.model = _pretrained(ResNetModel, folder)

    def forward(self, image: Tensor) -> Iterator[Tensor]:
        _stem, *stages = self.model(image, output_hidden_states=True).hidden_states
        return (features.permute(0, 2, 3, 1) for features in stages)


class _Vgg16(nn.Module):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.features = nn.Sequential()
        channels = 3
        for width, convolutions in VGG16_BLOCKS:
            for _ in range(convolutions):
                self.features.extend([nn.Conv2d(channels, width, 3, padding=1), nn.ReLU()])
                channels = width
            self.features.append(nn.MaxPool2d(2))
        if self.load_state_dict(load_file(folder / "model.safetensors"), strict=False).missing_keys:
            raise InputError(f"{folder} does not hold the weights of a VGG-16.")

    def forward(self, image: Tensor) -> Iterator[Tensor]:
        for layer in self.features:
            image = layer(image)
            if isinstance(layer, nn.MaxPool2d):
                yield image.permute(0, 2, 3, 1)


def _pretrained(kind: Any, folder: Path, **options: str) -> Any:
    logging.disable_progress_bar()
    logging.set_verbosity_error()  # it would list a classifier's weights as unused
    model, report = kind.from_pretrained(folder, output_loading_info=True, **options)
    if report["missing_keys"]:  # the library leaves these random
        raise InputError(f"{folder} does not hold the weights of a {kind.__name__}.")
    return model
