"""The class-weighted negative log-likelihood (Zhao et al., equation 9)."""

import numpy as np
from torch import Tensor

from pvmap.networks.layers import to_squares

UNLABELLED = -1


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
