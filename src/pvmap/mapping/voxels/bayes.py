"""The recursive Bayesian update (the paper's equation 10), on negative log probabilities.

These are called costs. The product over keyframes becomes a sum, and the normalisation waits until
a voxel is read.
"""

import numpy as np

from pvmap.common.compiling import jit

VIEW_UNITS, VOXEL_UNITS = 16, 256  # integer cost units per nat
MAX_VIEW_COST = 7 * VIEW_UNITS  # one view that says "never" must not outweigh all later ones
BULGE = np.float32(0.3466)  # of log2 between 1 and 2
MAX_VOXEL_COST = 65535

# Calibrated fusion: the errors of views are correlated, so a voxel holds their weighted geometric
# mean, raised to the effective number of independent views.
CORRELATION = 0.7  # between the errors of two viewpoints
NEW_VIEW_WEIGHT, SAME_VIEW_WEIGHT = 16, 4
MAX_WEIGHT = 8 * NEW_VIEW_WEIGHT  # beyond this the past fades, so a voxel can change its mind


def view_costs(probabilities: np.ndarray) -> np.ndarray:
    """Converts a view's probabilities to uint8 costs."""
    bits = np.ascontiguousarray(probabilities, np.float32).view(np.int32)
    return _costs_of_bits(bits.ravel()).reshape(probabilities.shape)


def posterior(costs: np.ndarray) -> np.ndarray:
    """Converts a voxel's costs to normalised probabilities, along the last axis."""
    odds = np.exp(costs / np.float32(-VOXEL_UNITS))
    return odds / odds.sum(axis=-1, keepdims=True)


@jit(inline="always")
def calibrated_exponents(
    weight: int, viewpoints: int, new_weight: int, new_viewpoints: int
) -> tuple[float, float]:
    """Returns the exponents of the prior and of the new view. In equation 10, both are one."""
    share = new_weight / (weight + new_weight)
    effective, new_effective = (
        _effective_views(max(viewpoints, 1)),
        _effective_views(new_viewpoints),
    )
    return (1 - share) * new_effective / effective, share * new_effective


@jit(inline="always", fastmath=True, error_model="numpy")
def update(
    costs: np.ndarray, row: int, seen: np.ndarray, cell: int, keep: float, gain: float
) -> tuple[int, float]:
    """Multiplies a voxel's distribution by a view's, and returns its best channel and confidence.

    The two are first raised to the powers `keep` and `gain`.
    """
    # All stays in 32 bits, and without look-ups, so that both loops are vectorised.
    ours, theirs, least = costs[row], seen[cell], np.int32(1 << 30)
    old, new = np.float32(keep), np.float32(gain * VOXEL_UNITS / VIEW_UNITS)
    for channel in range(len(ours)):
        total = old * np.float32(ours[channel]) + new * np.float32(theirs[channel])
        ours[channel] = cost = np.int32(min(total + np.float32(0.5), np.float32(MAX_VOXEL_COST)))
        least = np.int32(min(least, np.int32(np.int32(cost << 8) | np.int32(channel))))
    z, least_cost = np.float32(0), np.uint16(least >> 8)
    for channel in range(len(ours)):
        ours[channel] = excess = np.uint16(ours[channel] - least_cost)
        z += _odds(np.float32(excess))
    return int(least & 255), float(1 / z)


@jit(inline="always")
def least_cost(seen: np.ndarray, cell: int) -> int:
    """Returns the cost of the best class in a view's cell."""
    least = np.uint8(MAX_VIEW_COST)
    for cost in seen[cell]:
        least = min(least, cost)
    return int(least)


@jit(inline="always", fastmath=True, error_model="numpy")
def _odds(cost: np.float32) -> np.float32:
    """Approximates exp(-cost) to within 0.001, as the 32nd power of a short Taylor series."""
    x = min(cost * np.float32(1 / (32 * VOXEL_UNITS)), np.float32(0.6))
    odds = np.float32(1) - x + np.float32(0.5) * x * x
    for _ in range(5):
        odds *= odds
    return odds


@jit(inline="always")
def _effective_views(viewpoints: int) -> float:
    """Returns the effective sample size of this many correlated viewpoints."""
    return viewpoints / (1 + CORRELATION * (viewpoints - 1))


@jit(fastmath=True)
def _costs_of_bits(bits: np.ndarray) -> np.ndarray:
    """A float's bits are nearly its base-2 logarithm. A parabola mends that to within 0.008."""
    costs, unit = np.empty(len(bits), np.uint8), np.float32(2.0**-23)
    for i in range(len(bits)):
        part = np.float32(np.int32(bits[i] & 0x7FFFFF)) * unit
        log2 = np.float32(bits[i]) * unit - np.float32(127) + BULGE * (part - part * part)
        cost = np.float32(0.5) - np.float32(VIEW_UNITS * np.log(2)) * log2
        costs[i] = np.int32(min(max(cost, np.float32(0)), np.float32(MAX_VIEW_COST)))
    return costs
