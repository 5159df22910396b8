"""The negative log-likelihood of a cloud's labels, with more weight on rare classes."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pvmap.errors import InputError
from pvmap.semantics.classes import ClassTable, nyu13_groups, nyu40
from pvmap.training.loss import UNLABELLED

COUNT_POWER = 0.6


class CloudLoss:
    """The class-weighted negative log-likelihood of a batch of blocks.

    With NYU-40, a second term scores its 13 groups, as many classes are too rare to learn alone.
    """

    def __init__(
        self, classes: ClassTable, counts_by_id: np.ndarray, power: float, device: str
    ) -> None:
        if not (counts := counts_by_id[classes.ids]).any():
            raise InputError("The training clouds have no labelled point.")
        groupings = [np.arange(len(classes))]
        if classes.names == nyu40().names:
            groupings.append(np.unique(list(nyu13_groups().values()), return_inverse=True)[1])
        self._channel_of_id, self._device, self._terms = classes.channel_of_id, device, []
        for group_of in groupings:
            member = np.eye(group_of.max() + 1, dtype=np.float32)[group_of]
            weights = np.maximum(counts @ member / counts.sum(), 1e-4, dtype=np.float32) ** -power
            self._terms.append([self._tensor(each) for each in (member, group_of, weights)])

    def __call__(self, scores: Tensor, truths: Sequence[np.ndarray]) -> Tensor:
        """Returns the loss of (points, classes) scores.

        Evaluation counts every original point, so a sampled point that stands for many weighs more.
        """
        channels = np.concatenate([self._channel_of_id[truth["label"]] for truth in truths])
        sizes = np.concatenate([(t["count"] / t["count"].sum()) ** COUNT_POWER for t in truths])
        point_weights, targets = map(self._tensor, (sizes * (channels != UNLABELLED), channels))
        probabilities, loss = scores.softmax(dim=1), scores.new_zeros(())
        for member, group_of, class_weights in self._terms:
            groups = group_of[targets]
            likelihood = (probabilities @ member).gather(1, groups[:, None])[:, 0]
            weights = class_weights[groups] * point_weights
            loss = loss - weights @ (likelihood + 1e-12).log() / weights.sum().clamp(min=1e-6)
        return loss

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self._device)
