"""Divides a plan into enclosures: the spaces that walls and closed doorways part."""

import cv2
import numpy as np
from scipy.ndimage import find_objects

from pvmap.mapping.layers.rooms.doorways import doorways
from pvmap.mapping.layers.rooms.plan import Plan, distances, grown, openings

MIN_AREA_M2, MIN_FREE_M2 = 1.2, 0.3
# A dead end is an alcove, unless it is so much wider than its opening, or so long.
ALCOVE_WIDTH, ALCOVE_LENGTH_M = 1.2, 2.2


def enclosures(plan: Plan) -> np.ndarray:
    """Returns each cell's enclosure, or 0. Two enclosures touch only in doorways."""
    is_inside = plan.is_floor & ~doorways(plan)
    _, labels = cv2.connectedComponents(is_inside.view(np.uint8), connectivity=4)
    labels = grown(labels, plan.is_floor, steps=2)
    boxes = dict(enumerate(find_objects(labels), 1))
    for label in (np.argsort(np.bincount(labels.ravel())[1:], kind="stable") + 1).tolist():
        around = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in boxes[label])
        mask, ways = labels[around] == label, openings(labels[around], label)
        if not _is_a_room(mask, plan.is_free[around], list(ways.values()), plan.cell_m):
            labels[around][mask] = other = max(ways, key=ways.__getitem__, default=0)
            boxes[other] = tuple(
                slice(min(ours.start, theirs.start), max(ours.stop, theirs.stop))
                for ours, theirs in zip(boxes[label], boxes.get(other, around), strict=True)
            )
    return labels


def _is_a_room(mask: np.ndarray, is_free: np.ndarray, ways: list[int], cell_m: float) -> bool:
    """`ways` has the width of the opening to each neighbour, in cells."""
    if mask.sum() * cell_m**2 < MIN_AREA_M2 or is_free[mask].sum() * cell_m**2 < MIN_FREE_M2:
        return False
    is_wide = len(ways) != 1 or 2 * distances(mask).max() >= ALCOVE_WIDTH * ways[0]
    return bool(is_wide or max(mask.shape) * cell_m >= ALCOVE_LENGTH_M)
