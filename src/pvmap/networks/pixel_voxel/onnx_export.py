"""Exporting the Pixel-Voxel network as ONNX Runtime graphs."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn
from transformers import AttentionInterface, Dinov2Model

from pvmap.networks.model_file import Model
from pvmap.networks.pixel_voxel.backbone_weights import BackboneWeights
from pvmap.networks.pixel_voxel.backbones import Backbone
from pvmap.networks.pixel_voxel.inputs import POINT_CHANNELS
from pvmap.networks.pixel_voxel.torch_runtime import Head

# A layer is quantised only if its input spans at most this many standard deviations. Most stay
# under 100, but a few in DINOv2-B reach several hundred, where 8 bits round most values to zero.
MAX_INPUT_RANGE = 200


def export_backbone(weights: BackboneWeights) -> bytes:
    """Returns the backbone's graph for images of any size, with dynamic 8-bit quantisation."""
    backbone, image = Backbone(weights.spec, weights.folder), _probe_image()
    with _quietly(), TemporaryDirectory() as folder:
        ranges = _input_ranges(backbone, image)
        quantisable = [repr(name) for name, span in ranges.items() if span <= MAX_INPUT_RANGE]
        AttentionInterface.register("onnxruntime", _attention)
        for part in backbone.modules():
            if isinstance(part, Dinov2Model):
                part.set_attn_implementation("onnxruntime")
        graph = _exported(backbone, (image,), ({1: "height", 2: "width"},))
        del graph.graph.value_info[:]  # the quantiser transposes weights, then trips over these
        in_8_bits = [
            node.name
            for node in graph.graph.node
            if any(name in scope.value for scope in node.metadata_props for name in quantisable)
        ]
        quantize_dynamic(
            graph,
            path := Path(folder, "backbone.onnx"),
            ["MatMul"],
            per_channel=True,
            reduce_range=True,  # the full range overflows on x86 processors that lack VNNI
            nodes_to_quantize=in_8_bits,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
        return path.read_bytes()


def export_head(model: Model) -> bytes:
    """Returns the trained head's graph, for backbone maps of any size."""
    side, free = model.card.architecture.point_grid, torch.export.Dim.DYNAMIC
    maps = [torch.zeros(1, 9, 11, channels) for channels in model.card.trunk_channels]
    cloud = torch.zeros(1, side, side, POINT_CHANNELS["surface"])
    with _quietly():
        graph = _exported(Head(model), (maps, cloud), (4 * [{1: free, 2: free}], None))
    return graph.SerializeToString()


def _exported(module: nn.Module, example: tuple[Any, ...], free_sizes: Any) -> onnx.ModelProto:
    program = torch.onnx.export(module, example, dynamic_shapes=free_sizes, verbose=False)
    assert program is not None
    return program.model_proto


def _attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, *_: Any, **options: Any
) -> tuple[Tensor, None]:
    """Exports attention as ONNX Runtime's fused kernel, which is faster than matrix products."""
    merged = [part.transpose(1, 2).flatten(2) for part in (query, key, value)]
    attended = torch.onnx.ops.symbolic(
        "com.microsoft::MultiHeadAttention",
        merged,
        {"num_heads": query.shape[1], "scale": options["scaling"]},
        dtype=query.dtype,
        shape=merged[0].shape,
        version=1,
    )
    return attended, None


def _probe_image() -> Tensor:
    """Returns noise on a plain background, where transformers produce their outlier activations."""
    image = torch.linspace(90, 200, 448).expand(1, 3, 224, -1).permute(0, 2, 3, 1).clone()
    image[:, 60:160, 100:220] = 255 * torch.rand(100, 120, 3, generator=torch.Generator())
    return image.to(torch.uint8).contiguous()


def _input_ranges(module: nn.Module, image: Tensor) -> dict[str, float]:
    """Returns the range of each linear layer's input, in median standard deviations."""
    ranges = {}

    def measure(name: str, _: nn.Module, inputs: tuple[Tensor]) -> None:
        ranges[name] = float((inputs[0].max() - inputs[0].min()) / inputs[0].std(dim=-1).median())

    with ExitStack() as hooks:
        for name, layer in module.named_modules():
            if isinstance(layer, nn.Linear):
                hooks.enter_context(layer.register_forward_pre_hook(partial(measure, name)))
        module(image)
    return ranges


@contextmanager
def _quietly() -> Iterator[None]:
    """Silences the exporters, whose warnings are about internals that a user cannot act on."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
