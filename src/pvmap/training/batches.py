"""Loading cached examples as batches of tensors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pvmap.semantics.classes import ClassTable
from pvmap.training.examples import Example
from pvmap.training.recipe import Stage

TAPS = 4


@dataclass(frozen=True)
class Batch:
    """The backbone's maps, the clouds and the targets of several examples, on one device."""

    backbone_maps: list[Tensor]
    cloud: Tensor
    targets: Tensor  # channels, not class ids
    guessed: Tensor  # true where the target is a pseudo-label
    tokens: Tensor | None = None  # those that enter the tuned blocks, if the backbone is tuned

    def scores_from(self, net: torch.nn.Module, stage: Stage | None = None) -> list[Tensor]:
        """Returns the scores at each scale, from the part of the network that the stage trains."""
        part = (stage.scales, stage.branch, stage.fusions) if stage else ()
        if self.tokens is None or (stage and not stage.trunk_rate):
            return net(self.backbone_maps, self.cloud, *part)
        return net(self.backbone_maps, self.cloud, *part, tokens=self.tokens)


def drop_channels(features: Tensor, share: float) -> Tensor:
    """Zeroes a random share of the channels of each (rows, columns, channels) map in a batch."""
    return torch.nn.functional.dropout2d(features.permute(0, 3, 1, 2), share).permute(0, 2, 3, 1)


def load_batch(examples: Sequence[Example], classes: ClassTable, device: torch.device) -> Batch:
    def stacked(arrays: Sequence[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.stack(arrays)).to(device)

    maps, clouds, labels = zip(*(example.load() for example in examples), strict=True)
    ids = [example.filled(true) for example, true in zip(examples, labels, strict=True)]
    outputs = [stacked(tap).float() for tap in zip(*maps, strict=True)]
    return Batch(
        outputs[:TAPS],
        stacked(clouds).float(),
        stacked([classes.channel_of_id[grid] for grid in ids]),
        stacked(ids) != stacked(labels),
        *outputs[TAPS:],
    )


def shuffled_batches(
    views_by_frame: Sequence[Sequence[Example]], epoch: int, size: int, seed: int
) -> Iterator[list[Example]]:
    """Yields one epoch's batches: each frame once, in its next augmented view.

    The last batch is filled up with frames from the start.
    """
    order = np.random.default_rng([seed, epoch]).permutation(len(views_by_frame))
    for frames in np.resize(order, (-(-len(order) // size), size)):
        yield [views_by_frame[i][(epoch + i) % len(views_by_frame[i])] for i in frames]
