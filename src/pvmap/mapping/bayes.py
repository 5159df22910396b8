"""The recursive Bayesian update (the paper's equation 10), in log space.

The product over keyframes becomes a sum, which `VoxelTable.add` takes, and the division by Z
waits until a voxel is read. Sums also merge in any order, which is what lets submaps move.
"""

import numpy as np
from numba import njit
from scipy.special import softmax

# Relative to the likeliest class. One view that says "never" must not outweigh all later ones.
LEAST_LIKELIHOOD = 1e-4
NEGLIGIBLE_LOG_RATIO = -16.0


def log_likelihood(probabilities: np.ndarray) -> np.ndarray:
    """One view's factor, scaled so that the likeliest class adds 0 and its sum stays precise."""
    relative = probabilities / probabilities.max(axis=1, keepdims=True)
    return np.log(np.maximum(relative, LEAST_LIKELIHOOD, out=relative), out=relative)


def posterior(log_evidence: np.ndarray) -> np.ndarray:
    return softmax(log_evidence, axis=1)


@njit(cache=True, nogil=True)
def likeliest(log_evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's best channel and its posterior, without a copy of the whole map."""
    channels = np.empty(len(log_evidence), np.intp)
    confidence = np.empty(len(log_evidence), np.float32)
    for row, evidence in enumerate(log_evidence):
        best, z = evidence.argmax(), 0.0
        for value in evidence:
            if value - evidence[best] > NEGLIGIBLE_LOG_RATIO:
                z += np.exp(value - evidence[best])
        channels[row], confidence[row] = best, 1 / z
    return channels, confidence
