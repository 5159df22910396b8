"""A training run of the spherical network."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pvmap.common.files import replacing
from pvmap.common.progress import Progress, silently
from pvmap.errors import InputError
from pvmap.networks.devices import resolve_device
from pvmap.networks.model_file import CloudCard, Model, write_model
from pvmap.networks.spherical.labeller import probabilities
from pvmap.networks.spherical.sampling import farthest_points
from pvmap.networks.spherical.unet import CloudNet, network_for
from pvmap.semantics.classes import ClassTable
from pvmap.training.clouds.datasets import CloudDataset
from pvmap.training.clouds.examples import CUBES_A_POINT, draw_block
from pvmap.training.clouds.loss import CloudLoss
from pvmap.training.clouds.tiles import Tile, tiles_of
from pvmap.training.datasets import Sample
from pvmap.training.metrics import ConfusionMatrix, Scores
from pvmap.training.plots import plot_curves
from pvmap.training.recipe import CloudRecipe
from pvmap.training.run import CURVES, MODEL, SCORES, state_file_in
from pvmap.training.schedule import rate_factor
from pvmap.training.validation import hold_out

FILES = (MODEL, SCORES, CURVES)
MUON_FROM = 5000  # the tensor size above which Muon is used; no bias is this large


def train(
    dataset: CloudDataset,
    scenes: Sequence[Sample],
    recipe: CloudRecipe,
    out: Path,
    device: str = "auto",
    progress: Progress = silently,
) -> dict[str, Any]:
    """Trains a model into `out` and returns its held-out scores.

    An interrupted run resumes after its last complete epoch.
    """
    config, classes = recipe.architecture, dataset.classes
    tiles = [
        tile for scene in progress(scenes, "Sampling") for tile in tiles_of(dataset, scene, config)
    ]
    training, held = hold_out(tiles, recipe.held_out)
    state_file = state_file_in(out, recipe, classes.names, tiles)
    counts = np.array([np.bincount(tile.load()[1]["label"], minlength=256) for tile in training])
    blocks_of_tile = np.maximum(counts.sum(axis=1) // (CUBES_A_POINT * config.block_points), 1)
    draws = np.repeat(np.arange(len(training)), blocks_of_tile)
    draws = np.resize(draws, max(len(draws), recipe.batch_size))

    torch.manual_seed(recipe.seed)
    net = network_for(config, len(classes)).to(device := resolve_device(device).name)
    loss_of = CloudLoss(classes, counts.sum(axis=0), recipe.rarity_power, device)
    optimisers = _optimisers(net, recipe)
    history: list[dict[str, Any]] = []
    if state_file.exists():
        history, weights, moments = torch.load(state_file, map_location="cpu", weights_only=True)
        net.load_state_dict(weights)
        for optimiser, state in zip(optimisers, moments, strict=True):
            optimiser.load_state_dict(state)
    for epoch in range(len(history), recipe.epochs):
        random, losses = np.random.default_rng([recipe.seed, epoch]), []
        torch.manual_seed(int(random.integers(1 << 31)))
        batches = np.array_split(random.permutation(draws), len(draws) // recipe.batch_size)
        net.train()
        for step, batch in enumerate(progress(batches, f"Epoch {epoch + 1}/{recipe.epochs}")):
            pairs = ((training[index], training[random.integers(len(training))]) for index in batch)
            drawn = (draw_block(*pair, recipe, random) for pair in pairs)
            blocks, truths = zip(*drawn, strict=True)
            done = (epoch + (step + 0.5) / len(batches)) / recipe.epochs
            (loss := loss_of(net(blocks), truths)).backward()
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = recipe.learning_rate * rate_factor("cosine", done)
                optimiser.step()
            net.zero_grad()
            losses.append(loss.item())
        if not np.isfinite(losses).all():
            raise InputError("Training diverged. Lower the recipe's learning_rate.")
        mean_iou = {name: scores.mean_iou for name, scores in _score(net, held, classes).items()}
        history.append({"loss": float(np.mean(losses)), "mean_iou": mean_iou})
        with replacing(state_file) as partial:
            torch.save((history, net.state_dict(), [o.state_dict() for o in optimisers]), partial)
        plot_curves(out / CURVES, history)

    weights = {name: weight.cpu().numpy() for name, weight in net.state_dict().items()}
    write_model(out / MODEL, Model(CloudCard(architecture=config, classes=classes), weights))
    report = {
        "tiles": {"training": len(training), "held out": len(held)},
        "after": {name: asdict(scores) for name, scores in _score(net, held, classes).items()},
    }
    (out / SCORES).write_text(json.dumps(report, indent=2))
    return report


def _optimisers(net: CloudNet, recipe: CloudRecipe) -> list[torch.optim.Optimizer]:
    """Returns AdamW, and also Muon for the large matrices if the recipe asks for it."""

    def is_for_muon(weight: torch.Tensor) -> bool:
        return recipe.optimiser == "muon" and weight.numel() > MUON_FROM

    rest, decay = [w for w in net.parameters() if not is_for_muon(w)], recipe.weight_decay
    optimisers: list[torch.optim.Optimizer] = [
        torch.optim.AdamW(rest, weight_decay=decay, fused=True)
    ]
    if large := list(filter(is_for_muon, net.parameters())):
        optimisers.append(
            torch.optim.Muon(large, weight_decay=decay, ns_steps=3, adjust_lr_fn="match_rms_adamw")
        )
    return optimisers


def _score(net: CloudNet, tiles: Sequence[Tile], classes: ClassTable) -> dict[str, Scores]:
    """Scores the network on tiles. A sampled point counts once for each point in its cube."""
    confusion = ConfusionMatrix(classes)
    for tile in tiles:
        patches, truth = tile.load()
        picks, spacings_m = farthest_points(patches.points, net.config.spacing_m)
        found, truth = probabilities(net, patches[picks], spacings_m, np.eye(3)), truth[picks]
        counts = truth["count"].astype(int)
        columns = truth["label"], classes.ids[found.argmax(axis=1)], found.max(axis=1)
        confusion.add(*(np.repeat(column, counts) for column in columns))
    return confusion.scores_by_class_set()
