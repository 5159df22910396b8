"""The trained part of the Pixel-Voxel network (the paper's Figure 2)."""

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
    """From coarse to fine, each scale fuses the scores so far with a skip's and VoxelNet's."""

    def __init__(self, shape: Architecture, trunk_channels: Sequence[int], classes: int) -> None:
        super().__init__()
        self.shape = shape
        self.context = ContextStack(shape, trunk_channels, classes)
        self.skips = nn.ModuleList(
            Skip(shape, channels, classes) for channels in trunk_channels[-2::-1]
        )
        self.voxelnets = nn.ModuleList(
            VoxelNet(POINT_CHANNELS[shape.geometry], shape.point_width, classes)
            for _ in range(SCALES if shape.voxelnet else 0)
        )
        self.upsamplings = nn.ModuleList(
            GuidedUpsampling(2 * shape.point_width, shape.window)
            for _ in range(SCALES - 1 if shape.guided else 0)
        )
        self.fusions = nn.ModuleList(
            SoftmaxFusion(3, classes, per_class=shape.fusion == "softmax_per_class")
            for _ in range(SCALES if shape.voxelnet and shape.fusion != "equal" else 0)
        )

    @classmethod
    def trained(cls, model: Model) -> Self:
        net = cls(model.card.architecture, model.card.trunk_channels, len(model.card.classes))
        net.load_state_dict({name: torch.tensor(weight) for name, weight in model.weights.items()})
        return net.eval()

    def class_axes(self) -> dict[str, tuple[int, ...]]:
        """By name, the weights that belong to classes, and the axes along which they do."""
        scorers = [self.context.score, *(part.score for part in [*self.skips, *self.voxelnets])]
        return {
            f"{name}.{kind}": tuple(range(weight.ndim)) if name.startswith("fusions") else (0,)
            for name, layer in self.named_modules()
            if layer in scorers or name.startswith("fusions")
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
        """The scores after each scale. Training recipes run only a part: see `Stage`."""
        clouds = [cloud[..., : POINT_CHANNELS[self.shape.geometry]]]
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
            score_maps = [
                so_far,
                resized(self.skips[scale](backbone_maps[-2 - scale]), like=so_far),
            ]
            if voxels:
                score_maps.append(voxels[scale][0])
            weighted = voxels and self.fusions and scale < fusions
            outputs.append(
                self.fusions[scale](score_maps) if weighted else sum(score_maps[1:], so_far)
            )
        return outputs[1:]
