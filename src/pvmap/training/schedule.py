"""Optimisers and learning-rate policies."""

import math
from collections.abc import Collection

import torch

from pvmap.training.recipe import Recipe, Stage

WARM_UP = 0.05  # the share of a stage over which the cosine policy ramps up
MOMENTUM = 0.9


def make_optimiser(
    net: torch.nn.Module, recipe: Recipe, stage: Stage, inherited: Collection[str]
) -> torch.optim.Optimizer:
    """Returns a stage's optimiser. Each group's `peak` is its rate before the policy scales it."""

    def peak(name: str) -> float:
        if name.startswith("trunk."):
            return stage.trunk_rate
        rate = stage.learning_rate * (stage.inherited_rate if name in inherited else 1)
        return rate * (recipe.fusion_rate if "fusions." in name else 1)

    groups = [
        {
            "params": [weight],
            "peak": peak(name),
            "weight_decay": recipe.weight_decay if name.endswith("weight") else 0,
        }
        for name, weight in net.named_parameters()
        if weight.requires_grad
    ]
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(groups, momentum=MOMENTUM)
    return torch.optim.AdamW(groups, fused=True)


def rate_factor(policy: str, done: float) -> float:
    """Returns the factor on the peak learning rate when the share `done` of a stage has passed."""
    if policy == "step":
        return 0.1 ** math.floor(3 * done)
    if policy == "polynomial":
        return (1 - done) ** 0.9
    return min(done / WARM_UP, 1) * (1 + math.cos(math.pi * done)) / 2
