"""Putting a training run on the machine: devices, precision and parallel processes."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs

from pvmap.common.progress import Progress
from pvmap.errors import InputError
from pvmap.networks.devices import resolve_device
from pvmap.networks.pixel_voxel.backbone_weights import BackboneWeights
from pvmap.networks.pixel_voxel.cpu_runtime import CpuBackbone
from pvmap.settings import SegmenterSettings
from pvmap.training.datasets import Sample
from pvmap.training.examples import Example, Examples
from pvmap.training.recipe import Recipe


def accelerator_for(recipe: Recipe, settings: SegmenterSettings) -> Accelerator:
    """Returns the Accelerator for the chosen device and the recipe's precision."""
    if ":" in settings.device:
        raise InputError("For training, choose GPUs with CUDA_VISIBLE_DEVICES and --device cuda.")
    on_cpu = resolve_device(settings.device).name == "cpu"
    suits = not on_cpu and torch.cuda.is_bf16_supported(including_emulation=False)
    mixed = recipe.precision == "bfloat16" or (recipe.precision == "auto" and suits)
    accelerator = Accelerator(
        cpu=on_cpu,
        mixed_precision="bf16" if mixed else "no",
        # A stage may leave whole branches and scales out.
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )
    if recipe.batch_size % accelerator.num_processes:
        raise InputError(
            f"{accelerator.num_processes} processes cannot share a batch of {recipe.batch_size}. "
            "Change the recipe's batch_size."
        )
    return accelerator


def backbone_on(
    weights: BackboneWeights, device: torch.device
) -> Callable[[np.ndarray], Sequence[np.ndarray]]:
    """Returns the backbone for a device: 8-bit ONNX Runtime on the CPU, or torch on a GPU."""
    if device.type == "cpu":
        return CpuBackbone(weights, torch.get_num_threads())
    from pvmap.networks.pixel_voxel.torch_runtime import TorchBackbone

    return TorchBackbone(weights, str(device))


def cached_in_parallel(
    source: Examples,
    samples: Sequence[Sample],
    views: int,
    accelerator: Accelerator,
    progress: Progress,
) -> list[list[Example]]:
    """Returns the views of every sample, after each process has cached its share of them."""
    share = samples[accelerator.process_index :: accelerator.num_processes]
    for sample in progress(share, "Caching features") if share else ():
        for view in range(views):
            source.prepare(sample, view)
    accelerator.wait_for_everyone()
    return [[source.prepare(sample, view) for view in range(views)] for sample in samples]
