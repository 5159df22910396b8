"""A training run of the Pixel-Voxel network, from a data set and a recipe to a scored model."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pvmap.common.progress import Progress, silently
from pvmap.errors import InputError
from pvmap.networks.model_file import Model, ModelCard, write_model
from pvmap.networks.pixel_voxel.architecture import Architecture
from pvmap.networks.pixel_voxel.backbone_weights import BackboneWeights, find_backbone
from pvmap.networks.pixel_voxel.network import PixelVoxelNet
from pvmap.settings import SegmenterSettings
from pvmap.training import fine_tuning
from pvmap.training.batches import TAPS
from pvmap.training.changes import changes
from pvmap.training.datasets import Dataset, Sample
from pvmap.training.examples import Examples
from pvmap.training.hardware import accelerator_for, backbone_on, cached_in_parallel
from pvmap.training.plots import plot_curves, plot_samples
from pvmap.training.recipe import Recipe
from pvmap.training.trainer import Trainer
from pvmap.training.trunk_tuning import TunedBlocks, TunedNet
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
    """Trains a model into `out`, or fine-tunes `base`, and returns the held-out scores.

    In a parallel run, every process but the first returns None.
    """
    if base and recipe.architecture not in (Architecture(), base.card.architecture):
        raise InputError("Fine-tuning keeps the model's architecture: take it out of the recipe.")
    accelerator = accelerator_for(recipe, settings)
    progress = progress if accelerator.is_main_process else silently
    config, classes = base.card.architecture if base else recipe.architecture, dataset.classes
    with accelerator.main_process_first():
        weights = _to_cache(find_backbone(config.trunk, settings.trunk), recipe, base)
        backbone = backbone_on(weights, accelerator.device)
    config = config.model_copy(update={"trunk": weights.spec})

    source = Examples(dataset, config.point_grid, recipe.augmentation, weights, backbone)
    new = fine_tuning.is_new(classes, base.card.classes if base else classes)
    training_samples, held_samples = _split(dataset, samples, recipe.held_out, classes.ids[new])
    training, held_views = (
        cached_in_parallel(source, part, recipe.augmentation.views, accelerator, progress)
        for part in (training_samples, held_samples)
    )
    held = [views[0] for views in held_views]
    state_file = state_file_in(out, recipe, base and base.digest, classes.names, training, held)

    torch.manual_seed(recipe.seed)
    channels = [features.shape[-1] for features in training[0][0].load()[0][:TAPS]]
    head, scores = PixelVoxelNet(config, channels, len(classes)), {}
    net: torch.nn.Module = head
    if weights.tuned_from is not None:
        net = TunedNet(TunedBlocks(weights, recipe.tuned_rank, recipe.feature_dropout), head)
    frozen = False
    if base:
        base_net = PixelVoxelNet.trained(base).to(accelerator.device)
        parents = fine_tuning.parent_shares(base_net, [views[0] for views in training], classes)
        fine_tuning.inherit(head, base, classes, parents)
        if frozen := recipe.keep_old_classes and fine_tuning.only_adds(classes, base.card.classes):
            fine_tuning.check_new_classes_shown(classes, parents, new)
            fine_tuning.freeze_old_classes(head, new)
            recipe = fine_tuning.for_new_classes(recipe)
        scores["before"] = score(predictions(base_net, held, classes), classes, base.card.classes)
        training = [
            [fine_tuning.with_guesses(example, base_net, base, classes) for example in views]
            for views in progress(training, "Guessing unlabelled points")
        ]
    trainer = Trainer(net, recipe, classes, training, held, accelerator, frozen)
    for history in trainer.epochs(state_file, progress):
        if accelerator.is_main_process:
            plot_curves(out / CURVES, history)
    accelerator.end_training()
    if not accelerator.is_main_process:
        return None

    scores["after"] = score(predictions(net, held, classes), classes)
    if base and frozen:
        temperature = base.card.temperature
    else:  # confidence must also hold for blurred and rolled views, so it is fitted on those too
        all_views = list(chain(*held_views))
        temperature = fit_temperature(predictions(net, all_views, classes)) if held else 1
    card = ModelCard(
        architecture=config, trunk_channels=channels, classes=classes, temperature=temperature
    )
    trained = {name: weight.cpu().numpy() for name, weight in head.state_dict().items()}
    updates = net.trunk.updates() if isinstance(net, TunedNet) else weights.updates
    write_model(out / MODEL, Model(card, trained, updates))
    _plot_samples(out / SAMPLES, net, source, held_samples or training_samples)
    report: dict[str, Any] = {
        "frames": {"training": len(training), "held out": len(held)},
        **{when: {n: asdict(s) for n, s in sets.items()} for when, sets in scores.items()},
    }
    if base:
        report["old classes frozen"] = frozen
    if base and held:
        before, after = (predictions(each, held, classes) for each in (base_net, net))
        report["changes"] = changes(before, after, base.card.classes, classes)
    (out / SCORES).write_text(json.dumps(report, indent=2))
    return report


def _to_cache(pretrained: BackboneWeights, recipe: Recipe, base: Model | None) -> BackboneWeights:
    """Returns the backbone whose outputs the run caches."""
    if base:
        return pretrained.tuned_for(base)
    if not recipe.stages[-1].trunk_rate:
        return pretrained
    return replace(pretrained, tuned_from=max(max(pretrained.spec.taps) - recipe.tuned_blocks, 0))


def _split(
    dataset: Dataset, samples: Sequence[Sample], share: float, new_ids: np.ndarray
) -> tuple[list[Sample], list[Sample]]:
    """Holds out a share of the frames that show a new class, and the same share of the others."""
    shows = [bool(new_ids.size and np.isin(dataset.labels(s), new_ids).any()) for s in samples]
    showing, others = (
        hold_out([s for s, shown in zip(samples, shows, strict=True) if shown == wanted], share)
        for wanted in (True, False)
    )
    return showing[0] + others[0], showing[1] + others[1]


def _plot_samples(
    path: Path, net: torch.nn.Module, source: Examples, samples: list[Sample]
) -> None:
    shown = samples[:: len(samples) // SAMPLES_SHOWN + 1]
    examples = [source.prepare(sample, view=0) for sample in shown]
    predicted = predictions(net, examples, source.dataset.classes)
    plot_samples(path, source.dataset, shown, [s[0].argmax(dim=-1).numpy() for s, _ in predicted])


def state_file_in(out: Path, *deciding: object) -> Path:
    """Returns the path of the run's checkpoint, which is named by a hash of `deciding`.

    A run so resumes only from its own checkpoint. A folder that holds another run is refused.
    """
    run = hashlib.sha1(repr(deciding).encode()).hexdigest()
    state_file = out / f"state-{run[:12]}.pt"
    if not state_file.exists() and (any(out.glob("state-*.pt")) or (out / MODEL).exists()):
        raise InputError(
            f"{out} holds a run with another recipe, classes or data. Use a new folder."
        )
    return state_file
