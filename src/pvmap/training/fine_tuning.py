"""Fine-tuning a trained model on a data set that may have other classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from pvmap.errors import InputError
from pvmap.networks.model_file import Model
from pvmap.networks.pixel_voxel.network import PixelVoxelNet
from pvmap.semantics.classes import ClassTable
from pvmap.training.batches import load_batch
from pvmap.training.examples import Example
from pvmap.training.recipe import Recipe
from pvmap.training.validation import predictions

CONFIDENT = 0.6


def is_new(classes: ClassTable, old: ClassTable) -> np.ndarray:
    """Returns, for each channel of `classes`, whether the old table lacks its name."""
    return classes.translation_to(old)[classes.ids] == 0


def only_adds(classes: ClassTable, old: ClassTable) -> bool:
    """Returns whether `classes` has all the old classes, and more."""
    return bool(is_new(classes, old).any() and not is_new(old, classes).any())


def parent_shares(
    base_net: PixelVoxelNet, examples: Sequence[Example], classes: ClassTable
) -> np.ndarray:
    """Returns what the base model takes each class for: its mean probabilities at those points.

    The result is (classes, old classes). A class that is labelled nowhere has a row of zeros.
    """
    sums = torch.zeros(len(classes) + 1, base_net.context.score.out_features)
    for scores, targets in predictions(base_net, examples, classes):
        sums.index_add_(0, targets.flatten() + 1, scores.softmax(dim=-1).flatten(0, -2))
    return torch.nn.functional.normalize(sums[1:], p=1).numpy()  # row 0 is the unlabelled


def inherit(net: PixelVoxelNet, base: Model, classes: ClassTable, parents: np.ndarray) -> None:
    """Loads the base model's weights into `net` by class name.

    A new class starts as the mix of its `parents`. It so begins with what they know of the old
    classes that the data set does not show, such as that a monitor is not a television.
    """
    old = base.card.classes
    same = (classes.translation_to(old)[classes.ids, None] == old.ids).astype(np.float32)
    # Axis 0 writes scores. The fusion stacks' axis 1 reads them, and ignores the new classes.
    mixes = np.where(is_new(classes, old)[:, None], parents, same), same
    weights = dict(base.weights)
    for name, axes in net.class_axes().items():
        for axis in axes:
            by_axis = np.moveaxis(weights[name], axis, -1)
            by_class = by_axis.reshape(*by_axis.shape[:-1], -1, len(old))  # one block per modality
            mixed = by_class @ mixes[axis].T
            weights[name] = np.moveaxis(mixed.reshape(*by_axis.shape[:-1], -1), -1, axis)
    net.load_state_dict({name: torch.tensor(weight) for name, weight in weights.items()})


def freeze_old_classes(net: PixelVoxelNet, new: np.ndarray) -> None:
    """Leaves only the scoring layers' rows for the `new` channels to be trained."""
    old_rows = torch.from_numpy(np.flatnonzero(~new))
    net.requires_grad_(False)
    for layer in net.scorers():
        for weight in layer.requires_grad_().parameters():
            weight.register_hook(lambda grad: grad.index_fill(0, old_rows.to(grad.device), 0))


def for_new_classes(recipe: Recipe) -> Recipe:
    """Returns the recipe with higher rates, and without the decay that would shrink frozen rows."""
    stages = tuple(
        stage.model_copy(update={"learning_rate": stage.learning_rate * recipe.new_class_rate})
        for stage in recipe.stages
    )
    return recipe.model_copy(update={"stages": stages, "weight_decay": 0})


def check_new_classes_shown(classes: ClassTable, parents: np.ndarray, new: np.ndarray) -> None:
    """Raises InputError if a new class has no labelled point to learn from."""
    for entry, unseen in zip(classes.classes, new & ~parents.any(axis=1), strict=True):
        if unseen:
            raise InputError(
                f"No training frame shows the new class '{entry.name}'. "
                f"Paint it into the masks with id {entry.id}, or take it out of classes.csv."
            )


@torch.no_grad()
def with_guesses(
    example: Example, base_net: PixelVoxelNet, base: Model, classes: ClassTable
) -> Example:
    """Adds the base model's confident predictions as pseudo-labels for unlabelled points.

    Without them, masks that show only a new class would teach the network to see it everywhere.
    """
    if example.labels().all():
        return example
    batch = load_batch([example], classes, next(base_net.parameters()).device)
    scores = batch.scores_from(base_net)[-1][0] / base.card.temperature
    confidence, channel = (values.cpu().numpy() for values in scores.softmax(dim=-1).max(dim=-1))
    guesses = base.card.classes.translation_to(classes)[base.card.classes.ids[channel]]
    return replace(example, guesses=guesses * (confidence > CONFIDENT))
