"""Plots of a training run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pvmap.training.datasets import Dataset, Sample


def plot_curves(path: Path, history: Sequence[dict[str, Any]]) -> None:
    """Saves a plot of the training loss and the held-out mean IoU by epoch."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    loss, iou = figure.subplots(1, 2)
    epochs = range(1, len(history) + 1)
    loss.plot(epochs, [entry["loss"] for entry in history], ".-")
    loss.set(xlabel="epoch", title="training loss")
    for name in history[0]["mean_iou"]:
        values = [entry["mean_iou"][name] for entry in history]
        iou.plot(epochs, values, ".-", label=f"{name} classes")
        iou.legend()
    iou.set(xlabel="epoch", title="held-out mIoU (%)")
    figure.savefig(path)


def plot_samples(
    path: Path, dataset: Dataset, samples: Sequence[Sample], channels: Sequence[np.ndarray]
) -> None:
    """Saves a figure with a column for each frame: its colour, true labels and prediction."""
    figure, classes = Figure(figsize=(3 * len(samples), 7), layout="constrained"), dataset.classes
    columns = figure.subplots(3, len(samples), squeeze=False).T
    for axes, sample, predicted in zip(columns, samples, channels, strict=True):
        images = {
            "colour": dataset.frame(sample).rgb,
            "truth": classes.palette[dataset.labels(sample)],
            "predicted": classes.palette[classes.ids[predicted]],
        }
        for axis, (title, image) in zip(axes, images.items(), strict=True):
            axis.imshow(image, aspect="auto")
            axis.set(title=title, xticks=[], yticks=[])
    figure.savefig(path)
