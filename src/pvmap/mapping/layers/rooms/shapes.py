"""Gives rooms their final shape: with the floor under tall furniture, and as polygons."""

import cv2
import numpy as np
from scipy.ndimage import find_objects

from pvmap.mapping.layers.rooms.plan import Plan, distances, grown
from pvmap.mapping.layers.rooms.records import Polygon

FURNITURE_M = 0.8  # a shallower notch in a room is a wardrobe, and a deeper one the room's shape
WALL_M = 0.15  # that is left between two rooms
NUB_M = 0.5  # what is narrower does not count for the room's rectangle
MIN_HOLE_M2, SPIKE_M, TOLERANCE_M = 2.0, 0.4, 0.08
MAX_PASSAGE_M, PASSAGE_LENGTH = 2.3, 2.5  # a corridor's width, and its least length in widths


def completed(labels: np.ndarray, plan: Plan) -> np.ndarray:
    """Adds to each room the shallow notches that tall furniture leaves in its rectangle."""
    labels, furniture = labels.copy(), plan.square(FURNITURE_M)
    is_hidden = cv2.dilate(plan.is_wall.view(np.uint8), plan.square(2 * FURNITURE_M)) > 0
    reach = len(furniture)
    for label, box in enumerate(find_objects(labels), 1):
        around = tuple(slice(max(side.start - reach, 0), side.stop + reach) for side in box)
        mask = (window := labels[around]) == label
        x, y, width, height = cv2.boundingRect(_opened(mask, plan.square(NUB_M)).view(np.uint8))
        is_notch = np.zeros_like(mask)
        is_notch[y : y + height, x : x + width] = True
        is_notch &= ~mask
        others = cv2.dilate(((window > 0) & ~mask).view(np.uint8), plan.square(2 * WALL_M)) > 0
        is_notch &= ~_opened(is_notch, furniture) & ~others & is_hidden[around]
        window[is_notch] = label
    return grown(labels, plan.is_wall)  # noise thickens a wall into the room


def trimmed(mask: np.ndarray, plan: Plan) -> np.ndarray:
    """Returns the largest piece of a mask, without its spikes unless it is nothing else."""
    body = _opened(np.pad(mask, 1), plan.square(SPIKE_M))[1:-1, 1:-1]
    _, pieces = cv2.connectedComponents((body if body.any() else mask).view(np.uint8))
    return pieces == np.bincount(pieces[pieces > 0]).argmax()


def polygons(mask: np.ndarray, corner: np.ndarray, plan: Plan) -> list[Polygon]:
    """Returns the outline of a connected mask and its large holes, in the map's frame.

    The mask starts at the plan's cell `corner`.
    """
    corners = np.ones((2, 2), np.uint8)  # which makes the image's pixels the corners of the cells
    image = cv2.dilate(np.pad(mask, 1).view(np.uint8), corners)
    contours, hierarchy = cv2.findContours(image, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    areas_m2 = np.array([cv2.contourArea(contour) for contour in contours]) * plan.cell_m**2
    outer = int(areas_m2.argmax())
    holes = np.flatnonzero((hierarchy.reshape(-1, 4)[:, 3] == outer) & (areas_m2 >= MIN_HOLE_M2))
    rings = []
    for index in outer, *holes:
        simple = cv2.approxPolyDP(contours[index], TOLERANCE_M / plan.cell_m, closed=True)
        ring = (simple if len(simple) > 2 else contours[index]).reshape(-1, 2)
        points = plan.points(ring[::-1] + corner - 1.5).round(3)
        rings.append(tuple((x, y) for x, y in points.tolist()))
    return rings


def area_m2(polygon: Polygon) -> float:
    return cv2.contourArea(np.subtract(polygon, polygon[0]).astype(np.float32))


def middle(mask: np.ndarray) -> np.ndarray:
    """Returns the column and row, of those well inside a mask, that is nearest to its centroid."""
    depths = distances(mask)
    inner = np.argwhere(depths >= 0.7 * depths.max())
    offsets = inner - np.argwhere(mask).mean(axis=0)
    return inner[np.square(offsets).sum(axis=1).argmin(), ::-1]


def is_narrow(mask: np.ndarray, cell_m: float) -> bool:
    """Returns whether a mask is as long and narrow as a corridor, whether it bends or not."""
    width = 4 * distances(mask)[mask].mean()  # as in a long strip
    widest = 2 * distances(mask).max()
    return bool(widest * cell_m <= MAX_PASSAGE_M and mask.sum() >= PASSAGE_LENGTH * widest * width)


def _opened(mask: np.ndarray, element: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, element) > 0
