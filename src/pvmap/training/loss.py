"""The class-weighted negative log-likelihood (Zhao et al., equation 9), and the Lovász loss."""

import numpy as np
import torch
from torch import Tensor

from pvmap.networks.layers import to_squares
from pvmap.semantics.classes import ClassTable, nyu13_groups, nyu40

UNLABELLED = -1
LOVASZ_SIDE = 32  # the loss sorts its points, so it takes a grid of about this side
GROUP_WEIGHT = 0.5


def class_weights(pixel_counts: np.ndarray, rare_share: float) -> np.ndarray:
    """Returns weights that double for each factor of ten by which a class is rarer.

    A class whose share of the pixels is `rare_share` has weight 1. With 0, all have.
    """
    if rare_share == 0:
        return np.ones(len(pixel_counts))
    share = np.where(pixel_counts > 0, pixel_counts / pixel_counts.sum(), rare_share)
    return 2.0 ** np.ceil(np.log10(rare_share / share))


def weighted_loss(scores: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Returns the weighted cross-entropy of (batch, rows, columns, classes) scores.

    `targets` and `weights` may be on a finer grid. A cell is then scored on every target in it.
    """
    step = targets.shape[1] // scores.shape[1]
    channels, weights = (to_squares(grid[..., None], step)[..., 0] for grid in (targets, weights))
    weights = weights * (channels != UNLABELLED)
    likelihood = scores.float().log_softmax(dim=-1).gather(-1, channels.clamp(min=0))
    return -(weights * likelihood).sum() / weights.sum().clamp(min=1e-6)


def overlap_loss(scores: Tensor, targets: Tensor, classes: ClassTable) -> Tensor:
    """Returns the Lovász loss of the classes, and with NYU-40 also of their 13 groups."""
    cell, step = targets.shape[1] // scores.shape[1], max(scores.shape[1] // LOVASZ_SIDE, 1)
    targets = targets[:, cell // 2 :: cell * step, cell // 2 :: cell * step]
    known = targets != UNLABELLED
    probabilities = scores[:, ::step, ::step][known].float().softmax(dim=-1)
    truth = torch.eye(len(classes), device=scores.device)[targets[known]]
    loss = _lovasz(probabilities, truth)
    if classes.names != nyu40().names:
        return loss
    groups = np.array([*map(nyu13_groups().get, classes.ids)])
    member = torch.from_numpy(groups[:, None] == np.unique(groups)).to(truth)
    return loss + GROUP_WEIGHT * _lovasz(probabilities @ member, truth @ member)


def _lovasz(probabilities: Tensor, truth: Tensor) -> Tensor:
    """Returns a continuous 1 - mIoU of (points, classes) arrays (Berman et al., CVPR 2018)."""
    present = truth.any(dim=0)
    errors, order = (truth - probabilities).T[present].abs().sort(descending=True)
    truth = truth.T[present].gather(1, order)
    total = truth.sum(dim=1, keepdim=True)
    # What the class's IoU loses if all points up to each are wrong.
    lost = 1 - (total - truth.cumsum(dim=1)) / (total + (1 - truth).cumsum(dim=1))
    steps = lost.diff(prepend=torch.zeros_like(total))
    return (errors * steps).sum() / present.sum().clamp(min=1)
