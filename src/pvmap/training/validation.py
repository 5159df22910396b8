"""The validation split, and scoring and calibrating a network on it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn import functional

from pvmap.networks.layers import resized
from pvmap.semantics.classes import ClassTable
from pvmap.training.batches import load_batch
from pvmap.training.examples import Example
from pvmap.training.loss import UNLABELLED
from pvmap.training.metrics import ConfusionMatrix, Scores
from pvmap.training.recipe import Stage

Item = TypeVar("Item")
Predictions = Iterable[tuple[Tensor, Tensor]]  # scores and targets on one grid
RUNS = 10


def hold_out(frames: Sequence[Item], share: float) -> tuple[list[Item], list[Item]]:
    """Splits frames into training and validation sets.

    Neighbouring frames often show the same room, so whole runs of them are held out.
    """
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


@torch.no_grad()
def predictions(
    net: torch.nn.Module,
    examples: Sequence[Example],
    classes: ClassTable,
    stage: Stage | None = None,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yields each example's class scores and its targets, on the same grid."""
    for example in examples:
        batch = load_batch([example], classes, next(net.parameters()).device)
        scores = batch.scores_from(net.eval(), stage)[-1]
        yield resized(scores.float(), like=batch.targets).cpu(), batch.targets.cpu()


def score(
    predicted: Predictions, classes: ClassTable, net_classes: ClassTable | None = None
) -> dict[str, Scores]:
    """Returns the metrics of each class set. Other `net_classes` are matched by name."""
    net_classes, confusion = net_classes or classes, ConfusionMatrix(classes)
    id_of_channel = net_classes.translation_to(classes)[net_classes.ids]
    for scores, targets in predicted:
        known = targets != UNLABELLED
        best = scores[known].softmax(dim=-1).max(dim=-1)
        confidence, channel = best.values.numpy(), best.indices.numpy()
        confusion.add(classes.ids[targets[known].numpy()], id_of_channel[channel], confidence)
    return confusion.scores_by_class_set()


def fit_temperature(predicted: Predictions) -> float:
    """Returns the temperature that maximises the held-out likelihood (temperature scaling).

    It is at least 1, since masks that show only the easy classes would ask for more confidence.
    """
    thinned = [(s[:, ::4, ::4].flatten(0, 2), t[:, ::4, ::4].flatten()) for s, t in predicted]
    scores, targets = (torch.cat(side) for side in zip(*thinned, strict=True))

    def loss(temperature: float) -> float:
        scaled = scores / temperature
        return functional.cross_entropy(scaled, targets, ignore_index=UNLABELLED).item()

    return round(float(minimize_scalar(loss, bounds=(1, 4), options={"xatol": 0.005}).x), 2)
