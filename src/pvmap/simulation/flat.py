"""Seeded random flats: a bedroom, a living room and an office around a hall."""

from dataclasses import dataclass, replace

import numpy as np

from pvmap.simulation import fittings, plans
from pvmap.simulation import materials as m
from pvmap.simulation.furnisher import Furnisher
from pvmap.simulation.interior import AISLE_M, PAINTS, WALL_M, Interior, furnish, lamp_light
from pvmap.simulation.pieces import Piece, placed, shell, together
from pvmap.simulation.shapes import Span, moved

HALL_M, HALL_HEIGHT_M = 1.5, 2.4
HALL = "hall"


@dataclass(frozen=True, eq=False)
class Place:
    """A room of a flat. Points are x and y in the flat's frame."""

    corners: np.ndarray  # the lowest and the highest, between the walls
    aisle: np.ndarray  # four corners of a lap around the room's middle, from the doorway's side
    entry: np.ndarray  # two points on a line through the doorway: in the hall, and in the aisle


class Flat:
    """A furnished flat, with z up and the origin on the floor of its hall, which runs along x."""

    def __init__(self, seed: int) -> None:
        furnisher = Furnisher(np.random.default_rng(seed))
        bedroom = furnish(plans.bedroom(furnisher), furnisher, doorway=1)
        living_room = furnish(plans.living_room(furnisher), furnisher, doorway=-1)
        office = furnish(plans.office(furnisher), furnisher, doorway=0)
        hall_x = np.ptp(office.x) / 2
        pieces = [_hall((-hall_x, hall_x), furnisher)]
        self.lights = [lamp_light(0, HALL_HEIGHT_M)]
        self.rooms: dict[str, Place] = {}
        for name, room, x, yaw_deg in [
            ("bedroom", bedroom, -bedroom.x[1] - WALL_M / 2, 0),
            ("living room", living_room, -living_room.x[0] + WALL_M / 2, 0),
            ("office", office, sum(office.x) / 2, 180),
        ]:
            position = x, (room.y[1] + WALL_M + HALL_M / 2) * (1 if yaw_deg else -1), 0
            parts, lights = room.placed(position, yaw_deg)
            pieces.append(parts)
            self.lights += lights
            self.rooms[name] = _place(room, position, yaw_deg)
        self.parts = together(*pieces)

    def start(self, name: str) -> np.ndarray:
        """Returns x, y and yaw of a free spot in the hall, or in a room's far corner."""
        if name == HALL:
            return np.zeros(3)
        room = self.rooms[name]
        x, y = room.aisle.mean(axis=0) - room.aisle[2]
        return np.array([*room.aisle[2], np.arctan2(y, x)])


def _hall(x: Span, furnisher: Furnisher) -> Piece:
    """Returns the hall, without its long walls, which are the rooms'."""
    y = -HALL_M / 2, HALL_M / 2
    walls, *rest = shell(x, y, HALL_HEIGHT_M, furnisher.one_of(PAINTS), m.FLOOR_BOARDS)
    ends = replace(walls, shape=[face for face in walls.shape if np.ptp(face[..., 1]) > 0])
    return together(
        [ends, *rest],
        placed(fittings.door(), (x[1], 0, 0), 90),
        placed(furnisher.picture() + fittings.skirting(y), (x[0], 0, 0), 270),
        placed(fittings.ceiling_lamp(), (0, 0, HALL_HEIGHT_M)),
    )


def _place(room: Interior, position: tuple[float, float, float], yaw_deg: float) -> Place:
    assert room.doorway_x is not None
    x, y = room.aisle - AISLE_M / 2
    side = -1 if room.doorway_x > 0 else 1  # the lap leads away from a doorway in a corner
    lap = [(side * x, y), (side * x, -y), (-side * x, -y), (-side * x, y)]
    entry = [(room.doorway_x, room.y[1] + WALL_M + HALL_M / 2), (room.doorway_x, y)]
    flat = [np.pad(each, ((0, 0), (0, 1))) for each in (np.array([room.x, room.y]).T, lap, entry)]
    corners, *rest = (points[:, :2] for points in moved(flat, position, yaw_deg))
    return Place(np.sort(corners, axis=0), *rest)
