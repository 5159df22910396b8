"""The class-weighted negative log-likelihood (the paper's equation 9)."""

import numpy as np
from torch import Tensor

from pvmap.networks.layers import gathered

UNLABELLED = -1


def class_weights(pixel_counts: np.ndarray, rare_share: float) -> np.ndarray:
    """Twice the weight for each factor of ten by which a class is rarer than `rare_share`."""
    if rare_share == 0:
        return np.ones(len(pixel_counts))
    share = np.maximum(pixel_counts, 1) / pixel_counts.sum()
    return 2.0 ** np.ceil(np.log10(rare_share / share))


def weighted_loss(scores: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Scores may be on a coarser grid than targets: a cell then answers for all that it covers."""
    covered = gathered(targets[..., None], targets.shape[1] // scores.shape[1])[..., 0]
    channel = covered.clamp(min=0)
    weight = weights[channel] * (covered != UNLABELLED)
    likelihood = scores.float().log_softmax(dim=-1).gather(-1, channel)
    return -(weight * likelihood).sum() / weight.sum().clamp(min=1e-6)
