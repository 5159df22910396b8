"""The class-weighted negative log-likelihood (the paper's equation 9)."""

import numpy as np
from torch import Tensor

from pvmap.networks.layers import gathered

UNLABELLED = -1


def class_weights(pixel_counts: np.ndarray, rare_share: float) -> np.ndarray:
    """Twice the weight for each factor of ten by which a class is rarer than `rare_share`."""
    if rare_share == 0:
        return np.ones(len(pixel_counts))
    share = np.where(pixel_counts > 0, pixel_counts / pixel_counts.sum(), rare_share)
    return 2.0 ** np.ceil(np.log10(rare_share / share))


def weighted_loss(scores: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Scores may be on a coarser grid than targets: a cell then answers for all that it covers."""
    step = targets.shape[1] // scores.shape[1]
    channels, weights = (gathered(grid[..., None], step)[..., 0] for grid in (targets, weights))
    weights = weights * (channels != UNLABELLED)
    likelihood = scores.float().log_softmax(dim=-1).gather(-1, channels.clamp(min=0))
    return -(weights * likelihood).sum() / weights.sum().clamp(min=1e-6)
