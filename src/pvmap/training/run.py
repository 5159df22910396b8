"""A training run: from a data set and a recipe to a model, its scores and pictures."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs

from pvmap.errors import InputError
from pvmap.networks.architecture import Architecture
from pvmap.networks.cpu_runtime import CpuTrunk
from pvmap.networks.devices import resolve_device
from pvmap.networks.model_file import Model, ModelCard, write_model
from pvmap.networks.pixel_voxel import PixelVoxelNet
from pvmap.networks.trunk_weights import TrunkWeights, find_trunk
from pvmap.progress import Progress, silently
from pvmap.settings import SegmenterSettings
from pvmap.training.datasets import Dataset, Sample
from pvmap.training.examples import Example, Examples
from pvmap.training.fine_tuning import inherit, with_guesses
from pvmap.training.plots import plot_curves, plot_samples
from pvmap.training.recipe import Recipe
from pvmap.training.trainer import Trainer
from pvmap.training.validation import fit_temperature, hold_out, predictions, score

MODEL, SCORES, CURVES, SAMPLES = "model.safetensors", "scores.json", "curves.png", "samples.png"
FILES = (MODEL, SCORES, CURVES, SAMPLES)
SAMPLES_SHOWN = 6


def train(
    dataset: Dataset,
    samples: Sequence[Sample],
    recipe: Recipe,
    out: Path,
    settings: SegmenterSettings,
    base: Model | None = None,
    progress: Progress = silently,
) -> dict[str, Any] | None:
    """Returns the held-out scores; None in all processes but the first of a parallel run."""
    if base and recipe.architecture not in (Architecture(), base.card.architecture):
        raise InputError("Fine-tuning keeps the model's architecture: take it out of the recipe.")
    accelerator = _accelerator(recipe, settings)
    progress = progress if accelerator.is_main_process else silently
    shape, classes = base.card.architecture if base else recipe.architecture, dataset.classes
    with accelerator.main_process_first():
        weights = find_trunk(shape.trunk, settings.trunk)
        trunk = _trunk(weights, accelerator.device)
    shape = shape.model_copy(update={"trunk": weights.spec})

    source = Examples(dataset, shape.point_grid, recipe.augmentation, weights, trunk)
    training_samples, held_samples = hold_out(samples, recipe.held_out)
    training = _cached(source, training_samples, recipe.augmentation.views, accelerator, progress)
    held = [views[0] for views in _cached(source, held_samples, 1, accelerator, progress)]
    state_file = _state_file(out, recipe, base and base.digest, classes.names, training, held)

    torch.manual_seed(recipe.seed)
    channels = [features.shape[-1] for features in training[0][0].load()[0]]
    net, scores = PixelVoxelNet(shape, channels, len(classes)), {}
    if base:
        inherit(net, base, classes)
        base_net = PixelVoxelNet.trained(base).to(accelerator.device)
        scores["before"] = score(predictions(base_net, held, classes), classes, base.card.classes)
        training = [
            [with_guesses(example, base_net, base, classes) for example in views]
            for views in progress(training, "Guessing unlabelled points")
        ]
    trainer = Trainer(net, recipe, classes, training, held, accelerator)
    for history in trainer.epochs(state_file, progress):
        if accelerator.is_main_process:
            plot_curves(out / CURVES, history)
    accelerator.end_training()
    if not accelerator.is_main_process:
        return None

    scores["after"] = score(predictions(net, held, classes), classes)
    temperature = fit_temperature(predictions(net, held, classes)) if held else 1
    card = ModelCard(
        architecture=shape, trunk_channels=channels, classes=classes, temperature=temperature
    )
    state = {name: weight.cpu().numpy() for name, weight in net.state_dict().items()}
    write_model(out / MODEL, Model(card, state))
    shown = (held_samples or training_samples)[:: len(held or training) // SAMPLES_SHOWN + 1]
    predicted = predictions(net, [source.prepare(sample, view=0) for sample in shown], classes)
    plot_samples(out / SAMPLES, dataset, shown, [s[0].argmax(dim=-1).numpy() for s, _ in predicted])
    report = {
        "frames": {"training": len(training), "held out": len(held)},
        **{when: {n: asdict(s) for n, s in sets.items()} for when, sets in scores.items()},
    }
    (out / SCORES).write_text(json.dumps(report, indent=2))
    return report


def _accelerator(recipe: Recipe, settings: SegmenterSettings) -> Accelerator:
    if ":" in settings.device:
        raise InputError("For training, choose GPUs with CUDA_VISIBLE_DEVICES and --device cuda.")
    on_cpu = resolve_device(settings.device) == "cpu"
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


def _trunk(
    weights: TrunkWeights, device: torch.device
) -> Callable[[np.ndarray], Sequence[np.ndarray]]:
    if device.type == "cpu":
        return CpuTrunk(weights, torch.get_num_threads())
    from pvmap.networks.torch_runtime import TorchTrunk

    return TorchTrunk(weights, str(device))


def _cached(
    source: Examples,
    samples: Sequence[Sample],
    views: int,
    accelerator: Accelerator,
    progress: Progress,
) -> list[list[Example]]:
    """Each process fills its share of the cache, and then finds the rest there."""
    share = samples[accelerator.process_index :: accelerator.num_processes]
    for sample in progress(share, "Caching features") if share else ():
        for view in range(views):
            source.prepare(sample, view)
    accelerator.wait_for_everyone()
    return [[source.prepare(sample, view) for view in range(views)] for sample in samples]


def _state_file(out: Path, *deciding: object) -> Path:
    """Named by all that decides the result, so that a run goes on only from its own state."""
    run = hashlib.sha1(repr(deciding).encode()).hexdigest()
    state_file = out / f"state-{run[:12]}.pt"
    if not state_file.exists() and (any(out.glob("state-*.pt")) or (out / MODEL).exists()):
        raise InputError(
            f"{out} holds a run with another recipe, classes or data. Use a new folder."
        )
    return state_file
