"""Finds doorways: short lines from wall to wall, beyond which the space widens."""

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from pvmap.mapping.layers.rooms.plan import Plan

MAX_WIDTH_M = 1.5
BEYOND_M = np.array([0.15, 0.25, 0.35, 0.45])  # how far from a line the space's width is measured
WIDER, MIN_WIDER_M = 1.6, 0.4  # than the line: as a ratio, and at least
APART_M = 0.35  # between the middles of two doorways


def doorways(plan: Plan) -> np.ndarray:
    """Returns a mask of lines that close the doorways, and the mouths of corridors."""
    lines = _bottlenecks(plan)
    scores = _widenings(lines, plan.is_wall, plan.cell_m)
    lengths = np.linalg.norm(lines[:, 1] - lines[:, 0], axis=1)
    is_taken, chosen = np.zeros(plan.is_wall.shape, np.uint8), []
    for index in np.lexsort((lengths, -scores))[: np.count_nonzero(scores)]:
        x, y = lines[index].sum(axis=0) // 2
        if not is_taken[y, x]:
            cv2.circle(is_taken, (int(x), int(y)), round(APART_M / plan.cell_m), 1, cv2.FILLED)
            chosen.append(index)
    image = np.zeros_like(is_taken)
    return cv2.polylines(image, list(lines[chosen].astype(np.int32)), False, 1) > 0


def _bottlenecks(plan: Plan) -> np.ndarray:
    """Returns the ends (n, 2, 2) of the short lines that join two walls which face each other."""
    if not plan.is_wall.any():
        return np.zeros((0, 2, 2), int)
    away, (rows, columns) = distance_transform_edt(~plan.is_wall, return_indices=True)
    nearest = np.dstack([columns, rows])
    is_near = plan.is_floor & (away > 1) & (2 * away * plan.cell_m < MAX_WIDTH_M + plan.cell_m)
    middles, firsts = np.argwhere(is_near)[:, ::-1], nearest[is_near]
    x, y = (2 * middles - firsts).clip(0, np.array(away.shape[::-1]) - 1).T
    lines = np.stack([firsts, nearest[y, x]], axis=1)[away[y, x] <= 1]
    lengths = np.linalg.norm(lines[:, 1] - lines[:, 0], axis=1)
    return np.unique(lines[(lengths > 2) & (lengths * plan.cell_m <= MAX_WIDTH_M)], axis=0)


def _widenings(lines: np.ndarray, is_wall: np.ndarray, cell_m: float) -> np.ndarray:
    """Counts the places before and behind each line where the space is clearly wider than it."""
    spans = lines[:, 1] - lines[:, 0]
    lengths = np.linalg.norm(spans, axis=1, keepdims=True)
    along, offsets = spans / lengths, np.append(BEYOND_M, -BEYOND_M) / cell_m
    starts = lines.mean(axis=1)[:, None] + offsets[:, None] * (along[:, None, ::-1] * (1, -1))
    widths, limits = np.zeros(starts.shape[:2]), np.array(is_wall.shape[::-1]) - 1
    for ahead in along[:, None], -along[:, None]:
        is_open = np.ones(widths.shape, bool)
        for step in range(round(WIDER * MAX_WIDTH_M / cell_m)):
            at = np.rint(starts + step * ahead).clip(0, limits).astype(int)
            is_open &= ~is_wall[at[..., 1], at[..., 0]]
            widths += is_open
    return (widths >= np.maximum(WIDER * lengths, lengths + MIN_WIDER_M / cell_m)).sum(axis=1)
