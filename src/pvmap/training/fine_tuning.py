"""Fine-tuning a trained model on a data set that may have other classes."""

from dataclasses import replace

import numpy as np
import torch

from pvmap.networks.model_file import Model
from pvmap.networks.pixel_voxel.network import PixelVoxelNet
from pvmap.semantics.classes import ClassTable
from pvmap.training.batches import load_batch
from pvmap.training.examples import Example

CONFIDENT = 0.6


def inherit(net: PixelVoxelNet, base: Model, classes: ClassTable) -> None:
    """Loads the base model's weights into `net` by class name. New classes start at zero."""
    old = base.card.classes
    source = old.channel_of_id[classes.translation_to(old)[classes.ids]]
    weights = dict(base.weights)
    for name, axes in net.class_axes().items():
        for axis in axes:
            by_axis = np.moveaxis(weights[name], axis, -1)
            by_class = by_axis.reshape(*by_axis.shape[:-1], -1, len(old))  # one block per modality
            picked = np.where(source >= 0, by_class[..., source], np.float32(0))
            weights[name] = np.moveaxis(picked.reshape(*by_axis.shape[:-1], -1), -1, axis)
    net.load_state_dict({name: torch.tensor(weight) for name, weight in weights.items()})


@torch.no_grad()
def with_guesses(
    example: Example, base_net: PixelVoxelNet, base: Model, classes: ClassTable
) -> Example:
    """Adds the base model's confident predictions as pseudo-labels for unlabelled points.

    Without them, masks that show only a new class would teach the network to see it everywhere.
    """
    batch = load_batch([example], classes, next(base_net.parameters()).device)
    scores = batch.scores_from(base_net)[-1][0] / base.card.temperature
    confidence, channel = (values.cpu().numpy() for values in scores.softmax(dim=-1).max(dim=-1))
    guesses = base.card.classes.translation_to(classes)[base.card.classes.ids[channel]]
    return replace(example, guesses=guesses * (confidence > CONFIDENT))
