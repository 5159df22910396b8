"""Finds the rooms of all storeys, from their grids, the views and the objects."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
from scipy.ndimage import find_objects
from scipy.sparse import csr_array

from pvmap.mapping.layers.drivable import DrivableArea
from pvmap.mapping.layers.grid import FREE, Grid, storey_of
from pvmap.mapping.layers.objects.records import MapObject, Point, rounded
from pvmap.mapping.layers.rooms import open_plan, shapes
from pvmap.mapping.layers.rooms.enclosures import enclosures
from pvmap.mapping.layers.rooms.kinds import in_context, kind_of
from pvmap.mapping.layers.rooms.plan import Plan, contacts
from pvmap.mapping.layers.rooms.records import Room, Rooms, Storey
from pvmap.mapping.layers.rooms.views import Sights, Views

OWN_VIEW = 0.7  # a view that shows so much of one room is a view of that room
GOAL_ROOM_M, CRAMPED = 0.3, 4.0  # around the robot; and metres off the centre for each one missing


def find_rooms(
    grids: Sequence[Grid], views: Views, things: Sequence[MapObject], radius_m: float
) -> Rooms:
    """Returns the rooms by id, with goals for a robot of this radius."""
    floors_m = [grid.origin[2] for grid in grids]
    storeys = tuple(Storey(id=id, floor_z=round(z, 3)) for id, z in enumerate(floors_m))
    if not (grids and views):
        return Rooms(storeys=storeys)
    sights, rooms = views.sights(), list[Room]()
    for storey, grid in enumerate(grids):
        if (grid.occupancy == FREE).any():
            seen = sights.where(storey_of(floors_m, sights.points[:, 2]) == storey)
            here = [t for t in things if storey_of(floors_m, t.box.centre[2]) == storey]
            area = DrivableArea.of_storey(storey, grids, views.positions, radius_m)
            rooms += _rooms_of(storey, area, views, seen, here, {room.id for room in rooms})
    return Rooms(storeys=storeys, rooms=tuple(sorted(rooms, key=lambda room: room.id)))


def _rooms_of(
    storey: int,
    area: DrivableArea,
    views: Views,
    sights: Sights,
    things: Sequence[MapObject],
    taken: set[int],
) -> Iterator[Room]:
    plan, kinds = Plan(area.grid), views.kinds()
    labels, enclosure_of = _divided(plan, sights, kinds, things)
    neighbours, whole = _neighbours(labels, enclosure_of, plan), shapes.completed(labels, plan)
    at = _labels_at(sights.points, whole, plan)
    shares = csr_array((sights.shares, (at, sights.views)), (len(enclosure_of), len(kinds)))
    ids, votes = _ids(shares, views.ids, taken), shares @ kinds
    masks = {label: _cut_out(whole, label, box) for label, box in enumerate(find_objects(whole), 1)}
    holders, held, own_kinds = _labels_at(views.fronts(things), whole, plan), {}, {}
    for label, (mask, _) in masks.items():
        held[label] = [things[row] for row in np.flatnonzero(holders == label).tolist()]
        is_passage = len(neighbours[label]) > 1 and shapes.is_narrow(mask, plan.cell_m)
        own_kinds[label] = kind_of(votes[label], held[label], is_passage)
    stands = area.centres(np.argwhere(area.mask)[:, ::-1])
    cramped_m = (area.radius_m + GOAL_ROOM_M - area.metres_to(~area.is_free)[area.mask]).clip(0)
    stands_in = _labels_at(stands, labels, plan)
    for label, (mask, corner) in masks.items():
        others = neighbours[label]
        open_to = [other for other in others if enclosure_of[other] == enclosure_of[label]]
        kind = in_context(own_kinds[label], held[label], (own_kinds[other] for other in others))
        body = shapes.trimmed(mask, plan)
        centre, is_own = plan.points(shapes.middle(body) + corner), stands_in == label
        outline, *holes = shapes.polygons(body, corner, plan)
        yield Room(
            id=ids[label],
            name=kind,
            kind=kind,
            storey=storey,
            centre=rounded([*centre, plan.floor_z]),
            area_m2=round(shapes.area_m2(outline) - sum(map(shapes.area_m2, holes)), 2),
            outline=outline,
            holes=tuple(holes),
            neighbours=tuple(sorted(ids[other] for other in others)),
            open_to=tuple(sorted(ids[other] for other in open_to)),
            goal=_goal(stands[is_own], cramped_m[is_own], centre),
        )


def _divided(
    plan: Plan, sights: Sights, kinds: np.ndarray, things: Sequence[MapObject]
) -> tuple[np.ndarray, list[int]]:
    """Returns each cell's room, counted from 1, and for each such label its enclosure."""
    enclosed = enclosures(plan)
    labels, enclosure_of = np.zeros_like(enclosed), [0]
    seen_in = _labels_at(sights.points, enclosed, plan)
    for label, box in enumerate(find_objects(enclosed), 1):
        if box:
            mask, corner = _cut_out(enclosed, label, box)
            seen = sights.where(seen_in == label)
            areas = open_plan.areas(mask, corner, plan, seen, kinds, things)
            labels[box][mask] = areas[mask] + len(enclosure_of) - 1
            enclosure_of += [label] * areas.max()
    return labels, enclosure_of


def _neighbours(labels: np.ndarray, enclosure_of: list[int], plan: Plan) -> list[set[int]]:
    """Returns the labels that each label leads to."""
    # Rooms may also touch where furniture hides a wall, so a doorway needs free floor.
    in_the_open = [(a, b) for a, b in contacts(labels) if enclosure_of[a] == enclosure_of[b]]
    found: list[set[int]] = [set() for _ in enclosure_of]
    for a, b in *in_the_open, *contacts(labels * plan.is_free):
        found[a].add(b)
        found[b].add(a)
    return found


def _cut_out(
    labels: np.ndarray, label: int, box: tuple[slice, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a label's mask within its box, and the column and row at which that starts."""
    return labels[box] == label, np.array([box[1].start, box[0].start])


def _labels_at(points: np.ndarray, labels: np.ndarray, plan: Plan) -> np.ndarray:
    x, y = plan.cells(points).T
    return labels[y, x]


def _ids(shares: csr_array, keyframes: list[int], taken: set[int]) -> dict[int, int]:
    """Numbers each room after the first keyframe that shows it. `shares` is by label and view.

    Growth and corrections leave that keyframe the same, so every program finds the same ids
    without sharing any state. Rooms that were only glimpsed choose last.
    """
    shown, ids = shares[1:].sum(axis=0), dict[int, int]()
    for least in OWN_VIEW, 0:
        for label in sorted(set(range(1, shares.shape[0])) - ids.keys()):
            rows = np.flatnonzero(shares[[label]].toarray()[0] > least * shown)
            if free := [id for row in rows if (id := keyframes[row] + 1) not in taken]:
                ids[label], taken = free[0], taken | {free[0]}
    spare = (id for id in count(max(keyframes) + 2) if id not in taken)
    return {label: ids.get(label) or next(spare) for label in range(1, shares.shape[0])}


def _goal(stands: np.ndarray, cramped_m: np.ndarray, centre: np.ndarray) -> Point | None:
    """Returns a roomy place near the centre, from which the robot faces the centre."""
    if not len(stands):
        return None
    place = stands[(np.linalg.norm(stands - centre, axis=1) + CRAMPED * cramped_m).argmin()]
    return rounded([*place, np.arctan2(*(centre - place)[::-1])])
