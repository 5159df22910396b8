"""Exporting the Pixel-Voxel network as ONNX Runtime graphs."""

import torch

from pvmap.networks.model_file import Model
from pvmap.networks.onnx_graphs import export_quantised, exported, probe_image
from pvmap.networks.pixel_voxel.backbone_weights import BackboneWeights
from pvmap.networks.pixel_voxel.backbones import Backbone
from pvmap.networks.pixel_voxel.inputs import POINT_CHANNELS
from pvmap.networks.pixel_voxel.torch_runtime import Head


def export_backbone(weights: BackboneWeights) -> bytes:
    """Returns the backbone's graph for images of any size, with dynamic 8-bit quantisation."""
    backbone, image = Backbone.of(weights), probe_image()
    return export_quantised(backbone, (image,), ({1: "height", 2: "width"},))


def export_head(model: Model) -> bytes:
    """Returns the trained head's graph, for backbone maps of any size."""
    side, free = model.card.architecture.point_grid, torch.export.Dim.DYNAMIC
    maps = [torch.zeros(1, 9, 11, channels) for channels in model.card.trunk_channels]
    cloud = torch.zeros(1, side, side, POINT_CHANNELS["surface"])
    return exported(
        Head(model), (maps, cloud), (4 * [{1: free, 2: free}], None)
    ).SerializeToString()
