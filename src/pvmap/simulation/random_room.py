"""Seeded random rooms: the walls are built around the furniture and an aisle to walk in."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.geometry.poses import make_pose, transform
from pvmap.simulation import fittings, textures
from pvmap.simulation import materials as m
from pvmap.simulation.furnisher import Furnisher
from pvmap.simulation.lighting import Light
from pvmap.simulation.materials import Material
from pvmap.simulation.path import survey_pose
from pvmap.simulation.pieces import Piece, bounds, placed, row, shell, together, width_of
from pvmap.simulation.plans import KINDS, Plan
from pvmap.simulation.room import Room

AISLE_M = 1.0  # at least, all around the piece in the middle
PAINTS = [Material(textures.paint, tint) for tint in ("#e4dccb", "#e9e7e1", "#d3dbd6", "#e6d5b8")]
FLOORINGS = [
    m.FLOOR_BOARDS,
    Material(textures.floor_boards, "#a67c55", 2.0),
    Material(textures.fabric, "#9a958c"),
]


class RandomRoom(Room):
    """A recording of three laps through a random room, which is turned against the axes.

    The seed decides everything. Consecutive seeds go through the kinds of room in turn.
    """

    def __init__(self, seed: int, frames: int = 120) -> None:
        self.kind = list(KINDS)[seed % len(KINDS)]
        furnisher = Furnisher(np.random.default_rng(seed))
        parts, lights, aisle = _built(KINDS[self.kind](furnisher), furnisher)
        yaw_deg = furnisher.random.uniform(0, 360)
        turn = make_pose((0, 0, 0), Rotation.from_euler("z", yaw_deg, degrees=True))
        super().__init__(
            f"random room {seed}",
            placed(parts, yaw_deg=yaw_deg),
            [
                replace(each, centre=tuple(transform(turn, np.array(each.centre))))
                for each in lights
            ],
            [turn @ survey_pose(index / frames, aisle) for index in range(frames)],
        )


def _built(plan: Plan, furnisher: Furnisher) -> tuple[Piece, list[Light], np.ndarray]:
    """Returns a room's parts, its lights, and the x and y of its aisle's outer corner."""
    random = furnisher.random
    south, east, north, west = (
        row(pieces, random.uniform(0.1, 0.45, len(pieces) - 1))
        for pieces in (plan.south, plan.east, [fittings.window()], plan.west)
    )
    widths = [max(map(width_of, pair)) for pair in ((south, north), (east, west))]
    aisle = np.maximum(
        np.abs(bounds(plan.middle)[:, :2]).max(axis=0) + AISLE_M, np.divide(widths, 2)
    )
    aisle += random.uniform(0.05, 0.25, 2)
    x = -aisle[0] - bounds(west)[1, 1], aisle[0] + bounds(east)[1, 1]
    y = -aisle[1] - bounds(south)[1, 1], aisle[1] + bounds(north)[1, 1]
    height = random.uniform(2.4, 2.8)

    pieces = [
        shell(x, y, height, furnisher.one_of(PAINTS), furnisher.one_of(FLOORINGS)),
        plan.middle,
    ]
    for piece, position, yaw_deg, (left, right) in [
        (south, (0, y[0], 0), 0, x),
        (east, (x[1], 0, 0), 90, y),
        (north, (0, y[1], 0), 180, (-x[1], -x[0])),
        (west, (x[0], 0, 0), 270, (-y[1], -y[0])),
    ]:
        pieces.append(placed(piece + fittings.skirting((left, right)), position, yaw_deg))
    lights = [Light((0, y[1] - 0.4, 1.5), (0.2, 0.2, 0.45), (2.0, 2.15, 2.4), reach_m=1.2)]
    for lamp_x in (-aisle[0] / 2, aisle[0] / 2):
        pieces.append(placed(fittings.ceiling_lamp(), (lamp_x, 0, height)))
        lights.append(Light((lamp_x, 0, height - 0.3), (0.3, 0.3, 0), (2.0, 1.85, 1.65), 1.2))
    return together(*pieces), lights, aisle
