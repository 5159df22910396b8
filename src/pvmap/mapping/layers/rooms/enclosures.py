"""Divides a plan into enclosures: the spaces that walls and closed doorways part."""

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.ndimage import find_objects

from pvmap.mapping.layers.rooms.doorways import doorways
from pvmap.mapping.layers.rooms.plan import Plan, contacts, distances, grown, openings

MIN_AREA_M2, MIN_FREE_M2 = 1.2, 0.5
ALCOVE = 2.5  # times the square of its widest opening: a smaller space is part of the next
UNBROKEN = 0.75  # of the width of the spaces on both sides: so wide an opening parts nothing


def enclosures(plan: Plan) -> np.ndarray:
    """Returns each cell's enclosure, or 0. Two enclosures touch only in doorways."""
    is_inside = plan.is_floor & ~doorways(plan)
    _, labels = cv2.connectedComponents(is_inside.view(np.uint8), connectivity=4)
    labels = _with_whole_corridors(grown(labels, plan.is_floor, steps=2))
    return _without_alcoves(labels, plan)


def _with_whole_corridors(labels: np.ndarray) -> np.ndarray:
    """Joins the stretches of a corridor, which bends and side doors have cut apart."""
    widths = [
        2 * distances(labels[box] == i).max() for i, box in enumerate(find_objects(labels), 1)
    ]
    joined = DisjointSet(range(len(widths) + 1))
    for (first, second), edges in contacts(labels).items():
        if edges >= UNBROKEN * max(widths[first - 1], widths[second - 1]):
            joined.merge(first, second)
    return np.unique([joined[label] for label in joined], return_inverse=True)[1][labels]


def _without_alcoves(labels: np.ndarray, plan: Plan) -> np.ndarray:
    """Joins each space that is no room to the one that it is most open to, from the smallest."""
    boxes = dict(enumerate(find_objects(labels), 1))
    order = (np.argsort(np.bincount(labels.ravel())[1:], kind="stable") + 1).tolist()
    for label in order:
        around = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in boxes[label])
        mask, ways = labels[around] == label, openings(labels[around], label)
        other, edges = max(ways.items(), key=lambda way: way[1], default=(0, 0))
        area_m2, free_m2 = plan.cell_m**2 * np.array([mask.sum(), plan.is_free[around][mask].sum()])
        # The largest space is a room even if the camera has hardly seen its floor.
        is_pocket = free_m2 < MIN_FREE_M2 and label != order[-1]
        if is_pocket or area_m2 < max(MIN_AREA_M2, ALCOVE * (edges * plan.cell_m) ** 2):
            labels[around][mask] = other
            boxes[other] = tuple(
                slice(min(ours.start, theirs.start), max(ours.stop, theirs.stop))
                for ours, theirs in zip(boxes[label], boxes.get(other, around), strict=True)
            )
    return labels
