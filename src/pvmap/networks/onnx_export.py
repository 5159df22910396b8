"""Turning torch modules into ONNX Runtime graphs."""

import logging
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxruntime.quantization import quantize_dynamic

from pvmap.files import replacing


def export(
    module: torch.nn.Module, example: tuple[Any, ...], free_sizes: Any, path: Path, int8: bool
) -> None:
    # The exporters report on their own internals, which is nothing that a user can act on.
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), replacing(path) as partial:
            program = torch.onnx.export(
                module, example, dynamic_shapes=free_sizes, dynamo=True, verbose=False
            )
            assert program is not None
            graph = program.model_proto
            if int8:
                _quantise(graph, partial)
            else:
                onnx.save(graph, partial)
    finally:
        logging.disable(logging.NOTSET)


def _quantise(graph: onnx.ModelProto, path: Path) -> None:
    del graph.graph.value_info[:]  # the quantiser transposes weights, then trips over these shapes
    # With a full range, 8-bit products overflow on x86 processors that lack VNNI.
    quantize_dynamic(graph, path, ["MatMul"], per_channel=True, reduce_range=True)
