"""Divides an open plan into areas, by what the views take each place for.

Each patch of floor gets the use that its views vote for, and each metre of border has a price: a
Potts model, which is solved by graph cuts with swap moves (Boykov, Veksler and Zabih, 2001).
"""

from collections.abc import Sequence
from itertools import combinations

import cv2
import numpy as np
from scipy.sparse import block_array, csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components, maximum_flow

from pvmap.mapping.layers.objects.records import MapObject
from pvmap.mapping.layers.rooms.kinds import DOUBT_VIEWS, kinds_of
from pvmap.mapping.layers.rooms.plan import Plan, contacts
from pvmap.mapping.layers.rooms.views import Sights
from pvmap.semantics.room_kinds import ROOM_KINDS

USES = (  # kinds that look alike share a use, so that no room is split between them
    ("living room", "bedroom", "playroom", "home office"),
    ("kitchen",),
    ("dining room",),
    ("office", "home office", "classroom", "bookstore"),
)
TO_USES = np.array([[kind in use for use in USES] for kind in ROOM_KINDS], float)
MIN_OPEN_PLAN_M2, MIN_AREA_M2, MIN_VIEWS = 12.0, 4.0, 3
PATCH_M = 0.25
BORDER_M = 0.25  # a metre of border costs as much as so many square metres of certain votes
AROUND_OBJECT_M = 0.3
SWEEPS, UNITS_PER_M2 = 2, 10_000  # the latter as flows are whole numbers


def areas(
    mask: np.ndarray,
    corner: np.ndarray,
    plan: Plan,
    sights: Sights,
    kinds: np.ndarray,
    things: Sequence[MapObject],
) -> np.ndarray:
    """Returns for each cell of an enclosure its area, counted from 1.

    The mask starts at the plan's cell `corner`. The sights lie in it, and `kinds` is by view.
    """
    if mask.sum() * plan.cell_m**2 < MIN_OPEN_PLAN_M2 or not kinds[sights.views].any():
        return mask.astype(np.int32)
    patches = _patches(mask, max(round(PATCH_M / plan.cell_m), 1))
    sizes_m2 = np.bincount(patches[mask] - 1) * plan.cell_m**2
    x, y = (plan.cells(sights.points) - corner).T
    shown = csr_array(
        (sights.shares, (patches[y, x] - 1, sights.views)), (len(sizes_m2), len(kinds))
    )
    uses = kinds @ TO_USES
    votes = (shown > 0) @ uses / ((shown > 0) @ kinds.sum(axis=1) + DOUBT_VIEWS)[:, None]
    cells = np.argwhere(mask)[np.unique(patches[mask], return_index=True)[1], ::-1]
    votes += _told_by(things, plan.points(cells + corner + PATCH_M / plan.cell_m / 2))
    borders = _borders_m(patches, plan.cell_m)
    chosen = _best_uses(votes * sizes_m2[:, None], BORDER_M * borders)
    backing = shown.astype(float), (uses == uses.max(axis=1, keepdims=True)) & (uses > 0)
    return np.append(0, _parts(chosen, borders, sizes_m2, *backing) + 1)[patches]


def _patches(mask: np.ndarray, side: int) -> np.ndarray:
    """Labels the connected pieces of a mask within each square, so that none spans a wall."""
    rows, columns = (np.arange(count) + np.arange(count) // side for count in mask.shape)
    spaced = np.zeros((rows[-1] + 1, columns[-1] + 1), np.uint8)
    spaced[np.ix_(rows, columns)] = mask
    return cv2.connectedComponents(spaced, connectivity=4)[1][np.ix_(rows, columns)]


def _told_by(things: Sequence[MapObject], places: np.ndarray) -> np.ndarray:
    """Returns for each place the uses that the objects around it speak for."""
    told = np.zeros((len(places), len(USES)))
    for thing in things:
        if (uses := kinds_of(thing) @ TO_USES).any():
            offsets = np.abs((places - thing.box.centre[:2]) @ thing.box.pose[:2, :2])
            told[(offsets < np.divide(thing.box.size[:2], 2) + AROUND_OBJECT_M).all(axis=1)] += uses
    return told


def _borders_m(patches: np.ndarray, cell_m: float) -> csr_array:
    shared = contacts(patches)
    ends = np.reshape(list(shared), (-1, 2)).T.astype(np.int32) - 1
    half = csr_array((cell_m * np.array(list(shared.values())), tuple(ends)), (patches.max(),) * 2)
    return half + half.T


def _best_uses(gains: np.ndarray, prices: csr_array) -> np.ndarray:
    """Returns the use of each patch that gains most in all, after the price of the borders."""
    chosen = np.full(len(gains), gains.sum(axis=0).argmax())
    favoured = np.unique(gains.argmax(axis=1)).tolist()
    for first, second in SWEEPS * list(combinations(favoured, 2)):
        if len(rows := np.flatnonzero((chosen == first) | (chosen == second))):
            is_first = _cut(gains[rows, first] - gains[rows, second], prices[rows][:, rows])
            chosen[rows] = np.where(is_first, first, second)
    return chosen


def _cut(leanings: np.ndarray, prices: csr_array) -> np.ndarray:
    """Returns the nodes on the source's side of a minimum cut. Positive leanings are to it."""
    count, none = len(leanings), csr_array((1, 1))
    sources, sinks = csr_array(leanings.clip(0)[None]), csr_array((-leanings).clip(0)[:, None])
    blocks = [[prices, None, sinks], [sources, none, None], [None, None, none]]
    capacities = (UNITS_PER_M2 * block_array(blocks, format="csr")).astype(np.int32)
    capacities.indices, capacities.indptr = map(np.int32, (capacities.indices, capacities.indptr))
    residual = capacities - maximum_flow(capacities, count, count + 1).flow
    reached = breadth_first_order(residual > 0, count, return_predecessors=False)
    return np.isin(np.arange(count), reached)


def _parts(
    chosen: np.ndarray,
    borders: csr_array,
    sizes_m2: np.ndarray,
    shown: csr_array,
    favourites: np.ndarray,
) -> np.ndarray:
    """Numbers the connected areas of one use, after weak ones have joined their neighbours.

    `shown` has the share of each view that each patch fills, and `favourites` the views' uses.
    """
    pairs = borders.tocoo()
    while True:
        is_alike = chosen[pairs.row] == chosen[pairs.col]
        alike = csr_array(
            (is_alike[is_alike], (pairs.row[is_alike], pairs.col[is_alike])), pairs.shape
        )
        _, parts = connected_components(alike, directed=False)
        areas_m2 = np.bincount(parts, sizes_m2)
        views = np.bincount(parts, (shown @ favourites)[np.arange(len(chosen)), chosen])
        is_weak = (areas_m2 < MIN_AREA_M2) | (views < MIN_VIEWS)
        weak = parts[pairs.row[~is_alike & is_weak[parts[pairs.row]]]]
        if not len(weak):
            return parts
        is_in = parts == weak[areas_m2[weak].argmin()]
        rim = is_in[pairs.row] & ~is_alike
        chosen[is_in] = np.bincount(chosen[pairs.col[rim]], pairs.data[rim]).argmax()
