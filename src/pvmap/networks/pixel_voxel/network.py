"""The trained part of the Pixel-Voxel network (Zhao et al., Figure 2)."""

from collections.abc import Sequence
from typing import Literal, Self

import torch
from torch import Tensor, nn

from pvmap.networks.layers import halved, resized
from pvmap.networks.model_file import Model
from pvmap.networks.pixel_voxel.architecture import Architecture
from pvmap.networks.pixel_voxel.fusion import SoftmaxFusion
from pvmap.networks.pixel_voxel.inputs import POINT_CHANNELS
from pvmap.networks.pixel_voxel.pixelnet import ContextStack, Skip
from pvmap.networks.pixel_voxel.upsampling import GuidedUpsampling
from pvmap.networks.voxelnet import VoxelNet

SCALES = 3


class PixelVoxelNet(nn.Module):
    """The Pixel-Voxel network without its backbone.

    At three scales, from coarse to fine, it fuses the class scores so far with those of a skip
    connection and of a VoxelNet.
    """

    def __init__(self, config: Architecture, tap_channels: Sequence[int], classes: int) -> None:
        super().__init__()
        self.config = config
        self.context = ContextStack(config, tap_channels, classes)
        self.skips = nn.ModuleList(
            Skip(config, channels, classes) for channels in tap_channels[-2::-1]
        )
        self.voxelnets = nn.ModuleList(
            VoxelNet(POINT_CHANNELS[config.geometry], config.point_width, classes)
            for _ in range(SCALES if config.voxelnet else 0)
        )
        self.upsamplings = nn.ModuleList(
            GuidedUpsampling(2 * config.point_width, config.window)
            for _ in range(SCALES - 1 if config.guided else 0)
        )
        self.fusions = nn.ModuleList(
            SoftmaxFusion(3, classes, per_class=config.fusion == "softmax_per_class")
            for _ in range(SCALES if config.voxelnet and config.fusion != "equal" else 0)
        )

    @classmethod
    def trained(cls, model: Model) -> Self:
        """Builds the network with a model's weights, in evaluation mode."""
        net = cls(model.card.architecture, model.card.trunk_channels, len(model.card.classes))
        net.load_state_dict({name: torch.tensor(weight) for name, weight in model.weights.items()})
        return net.eval()

    def scorers(self) -> list[nn.Module]:
        """Returns the linear layers that turn features into class scores."""
        return [layer for name, layer in self.named_modules() if name.endswith(".score")]

    def class_axes(self) -> dict[str, tuple[int, ...]]:
        """Returns the names of the weights that are indexed by class, each with those axes."""
        return {
            f"{name}.{kind}": tuple(range(weight.ndim)) if name.startswith("fusions") else (0,)
            for name, layer in self.named_modules()
            if layer in self.scorers() or name.startswith("fusions")
            for kind, weight in layer.named_parameters(recurse=False)
        }

    def forward(
        self,
        backbone_maps: Sequence[Tensor],
        cloud: Tensor,
        scales: int = SCALES,
        branch: Literal["pixel", "voxel", "both"] = "both",
        fusions: int = SCALES,
    ) -> list[Tensor]:
        """Returns the (batch, rows, columns, classes) scores at each scale, from coarse to fine.

        `cloud` is (batch, side, side, channels), and the three scales are a quarter, half and all
        of that side. The other arguments select the part that a training `Stage` runs.
        """
        clouds = [cloud[..., : POINT_CHANNELS[self.config.geometry]]]
        for _ in range(SCALES - 1):
            clouds.insert(0, halved(clouds[0]))
        voxelnets = self.voxelnets[: 0 if branch == "pixel" else scales]
        voxels = [voxelnet(clouds[scale]) for scale, voxelnet in enumerate(voxelnets)]
        if branch == "voxel":
            return [scores for scores, _ in voxels]

        outputs = [self.context(backbone_maps, voxels[0][1] if voxels else None)]
        for scale in range(scales):
            if scale and voxels and self.upsamplings:
                so_far = self.upsamplings[scale - 1](outputs[-1], guide=voxels[scale][1])
            else:
                so_far = resized(outputs[-1], like=clouds[scale])
            skip = self.skips[scale](backbone_maps[-2 - scale])
            score_maps = [so_far, resized(skip, like=so_far)]
            if voxels:
                score_maps.append(voxels[scale][0])
            weighted = voxels and self.fusions and scale < fusions
            fused = self.fusions[scale](score_maps) if weighted else sum(score_maps[1:], so_far)
            outputs.append(fused)
        return outputs[1:]
