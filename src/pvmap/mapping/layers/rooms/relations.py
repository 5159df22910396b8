"""Says of each object which room it is in, what it stands on, and what it is next to."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pvmap.mapping.layers.objects.records import MapObject, Objects
from pvmap.mapping.layers.rooms.records import Room, Rooms
from pvmap.mapping.layers.rooms.views import Views

NEAR_M = 0.5  # between two boxes
ABOVE_TOP_M, BELOW_TOP_M = 0.12, 0.25  # where the underside of a thing on a top may be found
OVERHANG_M, MIN_TOP_M2 = 0.05, 0.06
HANGING = ("blinds", "curtain", "door", "mirror", "shower curtain", "whiteboard", "window")
NO_SUPPORT = (*HANGING, "clothes", "lamp", "paper", "person", "picture", "television", "towel")
HOLDERS = ("bathtub", "bed", "bookshelf", "chair", "shelves", "sofa")  # also below their tops
# These stand on the floor, even if their legs were missed, or they are pushed under a table.
STANDING = (
    "bathtub", "bed", "cabinet", "chair", "counter", "desk", "dresser", "night stand",
    "refrigerator", "sofa", "table", "toilet",
)  # fmt: skip
MAT = "floor mat"


def with_relations(objects: Objects, rooms: Rooms, views: Views) -> Objects:
    """Returns the objects with their `room`, `on` and `near`."""
    if not (things := objects.all):
        return objects
    places = rooms.at(views.fronts(things)) if rooms.rooms and views else [None] * len(things)
    pairs, offsets, gaps_m = _close_pairs(things)
    is_open = np.array([_no_wall_between(places[a], places[b]) for a, b in pairs.tolist()], bool)
    supports = _supports(things, pairs[is_open], offsets[is_open])
    near: list[list[int]] = [[] for _ in things]
    for a, b in pairs[is_open & (gaps_m <= NEAR_M)].tolist():
        if supports.get(a) != b and supports.get(b) != a:
            near[a].append(things[b].id)
    related = (
        thing.model_copy(
            update={
                "room": room and room.id,
                "on": things[supports[row]].id if row in supports else None,
                "near": tuple(sorted(near[row])),
            }
        )
        for row, (thing, room) in enumerate(zip(things, places, strict=True))
    )
    return objects.replaced(related)


def _close_pairs(things: Sequence[MapObject]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns pairs of rows in both orders, the first's centre in the second's box, and the gap."""
    centres = np.array([thing.box.centre for thing in things])
    halves = np.array([thing.box.size for thing in things]) / 2
    axes = Rotation.from_quat([thing.box.orientation for thing in things]).as_matrix()
    found = KDTree(centres).query_ball_point(centres, 2 * np.linalg.norm(halves, axis=1) + NEAR_M)
    unique = {(min(a, b), max(a, b)) for a, rows in enumerate(found) for b in rows if a != b}
    pairs = np.reshape(sorted(unique), (-1, 2)).astype(int)
    a, b = (pairs := np.vstack([pairs, pairs[:, ::-1]])).T
    offsets = np.einsum("nij,ni->nj", axes[b], centres[a] - centres[b])
    reaches = np.einsum("nij,nj->ni", np.abs(axes[b].swapaxes(1, 2) @ axes[a]), halves[a])
    gaps_m = np.linalg.norm((np.abs(offsets) - reaches - halves[b]).clip(0), axis=1)
    # Along either box's axes the gap is underestimated, so the larger is the better.
    return pairs, offsets, np.tile(gaps_m.reshape(2, len(unique)).max(axis=0), 2)


def _no_wall_between(ours: Room | None, theirs: Room | None) -> bool:
    return not (ours and theirs) or ours is theirs or theirs.id in ours.open_to


def _supports(
    things: Sequence[MapObject], pairs: np.ndarray, offsets: np.ndarray
) -> dict[int, int]:
    """Returns the row of what each object stands on, by its own row."""
    names = np.array([thing.name.casefold() for thing in things])
    sizes = np.array([thing.box.size for thing in things])
    (a, b), tops_m2 = pairs.T, sizes[:, 0] * sizes[:, 1]
    above_m = offsets[:, 2] - (sizes[a, 2] + sizes[b, 2]) / 2  # the underside, over the top
    is_over = (np.abs(offsets[:, :2]) <= sizes[b, :2] / 2 + OVERHANG_M).all(axis=1)
    is_held = np.isin(names, HOLDERS)[b] & (above_m > -sizes[b, 2])
    is_on_top = (above_m > -BELOW_TOP_M) & (offsets[:, 2] > 0)
    can_stand = ~np.isin(names, HANGING)[a] & (~np.isin(names, STANDING)[a] | (names[b] == MAT))
    can_bear = ~np.isin(names, NO_SUPPORT)[b] & (tops_m2[b] > tops_m2[a].clip(MIN_TOP_M2))
    fits = is_over & (above_m <= ABOVE_TOP_M) & (is_held | is_on_top) & can_stand & can_bear
    # The nearest top wins, as the box of a chair under a table also holds what is on the table.
    return dict(pairs[fits][np.argsort(-np.abs(above_m[fits]), kind="stable")].tolist())
