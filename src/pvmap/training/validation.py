"""Holding frames out of training, and what they say about a network."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn import functional

from pvmap.classes import ClassTable
from pvmap.training.loss import UNLABELLED
from pvmap.training.metrics import Tally

Item = TypeVar("Item")
Predictions = Iterable[tuple[Tensor, Tensor]]  # scores and targets on one grid
RUNS = 10


def hold_out(frames: Sequence[Item], share: float) -> tuple[list[Item], list[Item]]:
    """Training and validation frames. Neighbours often show one room, so runs are held out."""
    count = round(share * len(frames))
    runs = min(RUNS, max(count // 5, 1))
    stretch = len(frames) / runs
    held = {
        int((run + 1) * stretch) - 1 - i
        for run in range(runs)
        for i in range((count + run) // runs)
    }
    training = [frame for index, frame in enumerate(frames) if index not in held]
    return training, [frames[index] for index in sorted(held)]


def tally_of(predictions: Predictions, classes: ClassTable) -> Tally:
    tally = Tally(classes)
    for scores, targets in predictions:
        known = targets != UNLABELLED
        confidence, channel = scores.softmax(dim=-1).max(dim=-1)
        truth, labels = (classes.ids[index[known].numpy()] for index in (targets, channel))
        tally.add(truth, labels, confidence[known].numpy())
    return tally


def fit_temperature(predictions: Predictions) -> float:
    """The divisor of the scores that makes the held-out labels likeliest.

    It is at least 1, since masks that show only the easy classes would ask for more confidence.
    """
    thinned = [(s[:, ::4, ::4].flatten(0, 2), t[:, ::4, ::4].flatten()) for s, t in predictions]
    scores, targets = (torch.cat(side) for side in zip(*thinned, strict=True))

    def loss(temperature: float) -> float:
        return float(
            functional.cross_entropy(scores / temperature, targets, ignore_index=UNLABELLED)
        )

    return round(float(minimize_scalar(loss, bounds=(1, 4), options={"xatol": 0.005}).x), 2)
