"""Chooses for each object a pose to drive to, from which it is close and in view."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pvmap.common.compiling import jit
from pvmap.errors import InputError
from pvmap.mapping.layers.drivable import DrivableArea, count_along
from pvmap.mapping.layers.grid import Grid, storey_of
from pvmap.mapping.layers.objects.best_view import Viewpoints
from pvmap.mapping.layers.objects.records import MapObject, Objects, Point, rounded

BEST_GAP_M, MAX_GAP_M = 0.35, 1.5  # between the robot's rim and the object's box
ROOM_M = 0.2  # that the robot would like around its rim
# A pose's cost is in metres off the best gap. These weigh the rest against that.
CRAMPED = 4.0  # for each metre of room that is missing
BETWEEN = 0.5  # for each metre of things, or of unseen ground, between the robot and the box
ASLANT = 0.6  # for the tangent of the angle to the nearest side's normal
NARROW = 1.2  # for the share by which that side is shorter than the longest
FAR_SIDE = 0.3  # for standing opposite the best view
# Where an object may be seen, in halves of its box: the centre, the sides, long ones first, and
# the corners.
SPOTS = (0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)


class Route(NamedTuple):
    """A robot's way to an object's goal."""

    thing: MapObject
    waypoints: np.ndarray  # (n, 3) on drivable space to the goal, at the height of the floor


def with_goals(
    objects: Objects, grids: Sequence[Grid], viewpoints: Viewpoints, radius_m: float
) -> Objects:
    """Returns the objects with their goals, for a robot of this radius.

    `grids` has that of each storey from the lowest, if any. No argument is changed.
    """
    goals: dict[int, Point | None] = {}
    for storey in range(len(grids) if viewpoints else 0):
        if things := [t for t in objects.all if _storey_of(t.box.centre, grids) == storey]:
            area = DrivableArea.of_storey(storey, grids, viewpoints.positions, radius_m)
            goals |= _goals(things, area, viewpoints, radius_m)
    return objects.having("goal", goals)


def path_lengths_m(
    things: Sequence[MapObject],
    start: np.ndarray,
    grids: Sequence[Grid],
    viewpoints: Viewpoints,
    radius_m: float,
) -> list[float]:
    """Returns how far the robot drives to each object's goal, or infinity if it cannot."""
    storey = _storey_of(start, grids)
    ends = {t.id: t.goal for t in things if t.goal and _storey_of(t.box.centre, grids) == storey}
    area = DrivableArea.of_storey(storey, grids, viewpoints.positions, radius_m)
    if (lengths_m := area.path_lengths_m(start, np.reshape([*ends.values()], (-1, 3)))) is None:
        raise InputError(
            f"No path starts at {start[0]:.2f} {start[1]:.2f}: a robot of radius {radius_m:g} m "
            "has no drivable space near there. Measure from another point."
        )
    by_id = dict(zip(ends, lengths_m.tolist(), strict=True))
    return [by_id.get(thing.id, np.inf) for thing in things]


def route_to(
    thing: MapObject,
    start: np.ndarray,
    grids: Sequence[Grid],
    viewpoints: Viewpoints,
    radius_m: float,
) -> Route | None:
    """Returns the shortest route to an object's goal, or None if the robot cannot drive there."""
    storey = _storey_of(start, grids)
    if not thing.goal or _storey_of(thing.box.centre, grids) != storey:
        return None
    area = DrivableArea.of_storey(storey, grids, viewpoints.positions, radius_m)
    if (corners := area.route(start, np.array(thing.goal))) is None:
        return None
    return Route(thing, np.insert(corners, 2, area.grid.origin[2], axis=1))


def _storey_of(point: Point | np.ndarray, grids: Sequence[Grid]) -> int:
    return int(storey_of([grid.origin[2] for grid in grids], point[2]))


def _goals(
    things: list[MapObject], area: DrivableArea, viewpoints: Viewpoints, radius_m: float
) -> dict[int, Point | None]:
    """Returns the goals of the objects on one storey, by id."""
    cell_m, is_between = area.grid.resolution_m, ~area.is_free
    missing_m = (radius_m + ROOM_M - area.metres_to(is_between)).clip(0)
    costs = np.where(area.mask, CRAMPED * missing_m, np.float32(np.inf))
    goals: dict[int, Point | None] = {}
    for thing in things:
        x, y, z, w = thing.box.orientation
        heading = np.arctan2(2 * (x * y + z * w), 1 - 2 * (y * y + z * z))
        centre, half_m = np.array(thing.box.centre[:2]), np.array(thing.box.size[:2]) / 2
        footprint = *((centre - area.grid.origin[:2]) / cell_m), *(half_m / cell_m), heading
        camera = area.cells(viewpoints.of(thing)[1][:3, 3])
        cell = _best_cell(costs, area.is_opaque, is_between, footprint, camera, radius_m, cell_m)
        if cell[0] >= 0:
            ahead = centre - (place := area.centres(np.array(cell)))
            goals[thing.id] = rounded([*place, np.arctan2(ahead[1], ahead[0])])
    return goals


@jit(error_model="numpy")
def _best_cell(
    costs: np.ndarray,
    is_opaque: np.ndarray,
    is_between: np.ndarray,
    footprint: tuple[float, ...],
    camera: np.ndarray,
    radius_m: float,
    cell_m: float,
) -> tuple[int, int]:
    """Returns the column and row of the cheapest cell that has the object in view, or -1, -1.

    The footprint is the box from above: its centre and half sides in cells, and its heading.
    """
    centre_x, centre_y, half_x, half_y, heading = footprint
    cos, sin, max_m = np.cos(heading), np.sin(heading), radius_m + MAX_GAP_M
    seen_x, seen_y = _seen_spot(is_opaque, footprint, camera)
    towards = np.arctan2(camera[1] + 0.5 - centre_y, camera[0] + 0.5 - centre_x)
    towards_x, towards_y = np.cos(towards), np.sin(towards)
    reach = np.hypot(half_x, half_y) + max_m / cell_m
    left, right = max(int(centre_x - reach), 0), min(int(centre_x + reach) + 1, costs.shape[1])
    best, least = (-1, -1), np.inf
    for row in range(max(int(centre_y - reach), 0), min(int(centre_y + reach) + 1, len(costs))):
        for column in range(left, right):
            cost = costs[row, column]
            if cost >= least:
                continue
            x, y = column + 0.5 - centre_x, row + 0.5 - centre_y
            along, across = abs(cos * x + sin * y), abs(cos * y - sin * x)
            beyond_x, beyond_y = max(along - half_x, 0.0), max(across - half_y, 0.0)
            away_m = np.sqrt(beyond_x**2 + beyond_y**2) * cell_m
            cost += abs(away_m - radius_m - BEST_GAP_M)
            if away_m > max_m or cost >= least:
                continue
            is_at_end = beyond_x > beyond_y
            aslant, side = (across / along, half_y) if is_at_end else (along / across, half_x)
            facing = (x * towards_x + y * towards_y) / np.sqrt(x * x + y * y)
            cost += ASLANT * min(aslant, 1.0) + FAR_SIDE * (1 - facing) / 2
            cost += NARROW * (1 - side / max(half_x, half_y))
            if not cost < least or count_along(is_opaque, column, row, seen_x, seen_y):
                continue
            inside = min(half_x / along, half_y / across, 1.0)  # of the way from the centre
            rim_x, rim_y = int(centre_x + inside * x), int(centre_y + inside * y)
            cost += BETWEEN * cell_m * count_along(is_between, column, row, rim_x, rim_y)
            if cost < least:
                best, least = (column, row), cost
    return best


@jit(error_model="numpy")
def _seen_spot(
    is_opaque: np.ndarray, footprint: tuple[float, ...], camera: np.ndarray
) -> tuple[int, int]:
    """Returns a cell at the object that is not opaque, on the side from which it was seen.

    A picture shares its cells with the wall, so only the camera tells which room it is in.
    """
    centre_x, centre_y, half_x, half_y, heading = footprint
    cos, sin = np.cos(heading), np.sin(heading)
    spot, least = (centre_x, centre_y), np.inf
    for along, across in SPOTS:
        x = centre_x + cos * along * half_x - sin * across * half_y
        y = centre_y + sin * along * half_x + cos * across * half_y
        hidden = count_along(is_opaque, int(x), int(y), camera[0], camera[1])
        if hidden < least:
            spot, least = (x, y), hidden
    to_x, to_y = camera[0] + 0.5 - spot[0], camera[1] + 0.5 - spot[1]
    steps = int(np.hypot(to_x, to_y)) + 1
    for step in range(steps):
        column, row = int(spot[0] + step / steps * to_x), int(spot[1] + step / steps * to_y)
        if not count_along(is_opaque, column, row, column, row):
            return column, row
    return camera[0], camera[1]
