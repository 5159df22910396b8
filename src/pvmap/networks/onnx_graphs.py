"""Exporting torch modules as ONNX Runtime graphs."""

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
from transformers import AttentionInterface, Dinov2Model, SiglipTextModel, SiglipVisionModel

# A layer is quantised only if its input spans at most this many standard deviations. Most stay
# under 100, but a few in DINOv2-B reach several hundred, where 8 bits round most values to zero.
MAX_INPUT_RANGE = 200


def export_quantised(module: nn.Module, example: tuple[Tensor, ...], free_sizes: Any) -> bytes:
    """Returns a graph with dynamic 8-bit quantisation. `example` must provoke its outliers."""
    with _quietly(), TemporaryDirectory() as folder:
        ranges = _input_ranges(module, example)
        quantisable = [repr(name) for name, span in ranges.items() if span <= MAX_INPUT_RANGE]
        AttentionInterface.register("onnxruntime", _attention)
        for part in module.modules():
            if isinstance(part, Dinov2Model | SiglipTextModel | SiglipVisionModel):
                part.set_attn_implementation("onnxruntime")
        graph = exported(module, example, free_sizes)
        del graph.graph.value_info[:]  # the quantiser transposes weights, then trips over these
        in_8_bits = [
            node.name
            for node in graph.graph.node
            if any(name in scope.value for scope in node.metadata_props for name in quantisable)
        ]
        quantize_dynamic(
            graph,
            path := Path(folder, "graph.onnx"),
            ["MatMul"],
            per_channel=True,
            reduce_range=True,  # the full range overflows on x86 processors that lack VNNI
            nodes_to_quantize=in_8_bits,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
        return path.read_bytes()


def exported(module: nn.Module, example: tuple[Any, ...], free_sizes: Any) -> onnx.ModelProto:
    """Returns a module's graph as it is."""
    with _quietly():
        program = torch.onnx.export(module, example, dynamic_shapes=free_sizes, verbose=False)
    assert program is not None
    return program.model_proto


def probe_image() -> Tensor:
    """Returns noise on a plain background, where transformers produce their outlier activations."""
    image = torch.linspace(90, 200, 448).expand(1, 3, 224, -1).permute(0, 2, 3, 1).clone()
    image[:, 60:160, 100:220] = 255 * torch.rand(100, 120, 3, generator=torch.Generator())
    return image.to(torch.uint8).contiguous()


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


def _input_ranges(module: nn.Module, example: tuple[Tensor, ...]) -> dict[str, float]:
    """Returns the range of each linear layer's input, in median standard deviations."""
    ranges = {}

    def measure(name: str, _: nn.Module, inputs: tuple[Tensor]) -> None:
        ranges[name] = float((inputs[0].max() - inputs[0].min()) / inputs[0].std(dim=-1).median())

    with ExitStack() as hooks:
        for name, layer in module.named_modules():
            if isinstance(layer, nn.Linear):
                hooks.enter_context(layer.register_forward_pre_hook(partial(measure, name)))
        module(*example)
    return ranges


@contextmanager
def _quietly() -> Iterator[None]:
    """Silences the exporters, whose warnings are about internals that a user cannot act on."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
