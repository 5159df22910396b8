"""The recursive Bayesian update (the paper's equation 10), on negative logarithms: *costs*.

The product over keyframes becomes a sum, and the division by Z waits until a voxel is read.
"""

import numpy as np
from numba import njit

VIEW_UNITS, VOXEL_UNITS = 16, 256  # costs are integers: so many to a factor of e
MAX_VIEW_COST = 7 * VIEW_UNITS  # one view that says "never" must not outweigh all later ones
MAX_VOXEL_COST = 65535

# The calibrated form. Views err together, so a voxel holds their weighted mean, raised to the
# number of independent views that they are worth.
CORRELATION = 0.7  # between the errors of two viewpoints
NEW_VIEW_WEIGHT, SAME_VIEW_WEIGHT = 16, 4
MAX_WEIGHT = 8 * NEW_VIEW_WEIGHT  # beyond this the past fades, so a voxel can change its mind

# By the upper half of a float32's bits, which is precise enough and spares the logarithm.
_PROBABILITIES = (np.arange(0x3F81, dtype=np.uint32) << 16 | 0x8000).view(np.float32)
_COST_OF_BITS = np.full(1 << 16, MAX_VIEW_COST, np.uint8)
_COST_OF_BITS[:0x3F81] = np.rint(-VIEW_UNITS * np.log(_PROBABILITIES)).clip(0, MAX_VIEW_COST)
_ODDS = np.exp(-np.arange(16 * VOXEL_UNITS) / VOXEL_UNITS).astype(np.float32)


def view_costs(probabilities: np.ndarray) -> np.ndarray:
    bits = np.ascontiguousarray(probabilities, np.float32).view(np.uint32)
    return _looked_up(bits.ravel(), _COST_OF_BITS).reshape(probabilities.shape)


def posterior(costs: np.ndarray) -> np.ndarray:
    odds = np.exp(costs / np.float32(-VOXEL_UNITS))
    return odds / odds.sum(axis=-1, keepdims=True)


@njit(cache=True, nogil=True, inline="always")
def calibrated_exponents(
    weight: int, viewpoints: int, new_weight: int, new_viewpoints: int
) -> tuple[float, float]:
    """Those of the posterior so far and of the new view. In equation 10 both are one."""
    share = new_weight / (weight + new_weight)
    worth, new_worth = _worth(max(viewpoints, 1)), _worth(new_viewpoints)
    return (1 - share) * new_worth / worth, share * new_worth


@njit(cache=True, nogil=True, inline="always", fastmath=True)
def update(
    costs: np.ndarray, row: int, seen: np.ndarray, cell: int, keep: float, gain: float
) -> tuple[int, float]:
    """Multiplies a voxel's distribution by a view's. Returns its best channel and confidence."""
    old, new = np.float32(keep), np.float32(gain * VOXEL_UNITS / VIEW_UNITS)
    least = np.int32(1 << 30)
    for channel in range(costs.shape[1]):
        cost = np.int32(
            old * np.float32(costs[row, channel])
            + new * np.float32(seen[cell, channel])
            + np.float32(0.5)
        )
        cost = min(cost, np.int32(MAX_VOXEL_COST))
        costs[row, channel] = cost
        least = min(least, np.int32(cost << 8 | channel))
    z = np.float32(0)
    for channel in range(costs.shape[1]):
        costs[row, channel] -= least >> 8
        z += _ODDS[min(costs[row, channel], np.uint16(len(_ODDS) - 1))]
    return int(least & 255), float(1 / z)


@njit(cache=True, nogil=True, inline="always")
def _worth(viewpoints: int) -> float:
    return viewpoints / (1 + CORRELATION * (viewpoints - 1))


@njit(cache=True, nogil=True)
def _looked_up(bits: np.ndarray, table: np.ndarray) -> np.ndarray:
    costs = np.empty(len(bits), np.uint8)
    for i in range(len(bits)):
        costs[i] = table[np.uint16(bits[i] >> 16)]
    return costs
