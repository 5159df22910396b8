"""Trains the probe that tells the kind of room, for the backbone of a shipped model.

    python scripts/train_room_probe.py NYUV2 default

NYUV2 needs a scenes.csv, with the columns frame, scene_type and scene. Each train frame is seen
whole, and mirrored and zoomed in. The temperature is fitted by cross-validation over scenes.
"""

import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

from pvmap.networks.devices import usable_cores
from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.backbone_weights import find_backbone
from pvmap.networks.pixel_voxel.cpu_runtime import CpuBackbone
from pvmap.networks.pixel_voxel.inputs import image_input
from pvmap.networks.room_probe import IMAGE_PIXELS, pooled, probe_file
from pvmap.semantics.room_kinds import ROOM_KINDS
from pvmap.training.augmentation import reframed
from pvmap.training.datasets import open_dataset
from pvmap.training.datasets.scenes import read_scenes

WEIGHT_DECAY, FOLDS, ZOOM = 1e-3, 10, (1.05, 2)
random = np.random.default_rng(0)


def examples(folder, weights):
    """Yields (pooled features, kind, scene's name) twice for each train frame, whole first."""
    dataset, scenes = open_dataset(folder), read_scenes(folder)
    backbone = CpuBackbone(weights, usable_cores())
    for sample in dataset.split("train"):
        if scene := scenes.get(sample.name):
            whole, zoom, shift = (
                dataset.frame(sample),
                random.uniform(*ZOOM),
                random.uniform(-1, 1, 2),
            )
            part, _ = reframed(whole, dataset.labels(sample), zoom, mirror=True, shift=shift)
            for frame in whole, part:
                features = backbone(image_input(frame, weights.spec, IMAGE_PIXELS))[-1][0]
                yield pooled(features), scene.kind, scene.name


def balanced_targets(kinds):
    """Returns one-hot rows that are weighted so that each kind counts the same, and sum to one."""
    targets = np.eye(len(ROOM_KINDS))[kinds]
    return targets / targets.sum(axis=0) / len(ROOM_KINDS)


def fitted(features, kinds):
    """Returns the weights and bias of a class-balanced logistic regression."""
    targets, mean = balanced_targets(kinds), features.mean(axis=0)
    centred = features.astype(float) - mean

    def loss_and_gradient(flat):
        bias, weights = np.vsplit(flat.reshape(-1, len(ROOM_KINDS)), [1])
        logs = log_softmax(centred @ weights + bias, axis=1)
        errors = np.exp(logs) * targets.sum(axis=1, keepdims=True) - targets
        gradient = np.vstack([errors.sum(axis=0), centred.T @ errors + WEIGHT_DECAY * weights])
        return WEIGHT_DECAY / 2 * np.sum(weights**2) - np.sum(targets * logs), gradient.ravel()

    start = np.zeros((len(mean) + 1) * len(ROOM_KINDS))
    found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B").x
    (bias,), weights = np.vsplit(found.reshape(-1, len(ROOM_KINDS)), [1])
    return weights, bias - mean @ weights


def held_out_scores(features, kinds, scenes):
    """Scores each example by a probe that has not seen its scene."""
    # A scene's name starts with its kind, so dealing them out in order spreads each kind evenly.
    folds = np.unique(scenes, return_inverse=True)[1] % FOLDS
    scores = np.empty((len(kinds), len(ROOM_KINDS)))
    for fold in range(FOLDS):
        weights, bias = fitted(features[folds != fold], kinds[folds != fold])
        scores[folds == fold] = features[folds == fold] @ weights + bias
    return scores


if __name__ == "__main__":
    backbone = find_backbone(read_model(sys.argv[2]).card.architecture.trunk)
    features, kinds, scenes = map(
        np.array, zip(*examples(Path(sys.argv[1]), backbone), strict=True)
    )
    scores, targets = held_out_scores(features, kinds, scenes), balanced_targets(kinds)
    temperature = minimize_scalar(
        lambda value: -np.sum(targets * log_softmax(scores / value, axis=1)), bounds=(0.1, 10)
    ).x
    whole, zoomed = 2 * targets[np.arange(len(kinds)), scores.argmax(axis=1)].reshape(-1, 2).sum(0)
    print(f"Cross-validated balanced accuracy: {whole:.1%} whole, {zoomed:.1%} zoomed in")
    weights, bias = (np.float32(part / temperature) for part in fitted(features, kinds))
    probe_file(backbone).parent.mkdir(exist_ok=True)
    save_file({"weights": weights, "bias": bias}, probe_file(backbone))
