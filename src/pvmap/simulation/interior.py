"""Builds a room's walls around its furniture and an aisle to walk in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pvmap.simulation import fittings, textures
from pvmap.simulation import materials as m
from pvmap.simulation.furnisher import Furnisher
from pvmap.simulation.lighting import Light
from pvmap.simulation.materials import Material, Part
from pvmap.simulation.pieces import Piece, bounds, placed, row, shell, together, width_of
from pvmap.simulation.plans import Plan
from pvmap.simulation.shapes import Span, around, box, moved

AISLE_M = 1.0  # at least, all around the piece in the middle
WALL_M, DOORWAY_M, DOORWAY_HEIGHT_M = 0.12, 0.95, 2.05
PAINTS = [Material(textures.paint, tint) for tint in ("#e4dccb", "#e9e7e1", "#d3dbd6", "#e6d5b8")]
FLOORINGS = [
    m.FLOOR_BOARDS,
    Material(textures.floor_boards, "#a67c55", 2.0),
    Material(textures.fabric, "#9a958c"),
]


@dataclass(frozen=True, eq=False)
class Interior:
    """A furnished room, with the middle of its aisle at the origin."""

    parts: Piece
    lights: list[Light]
    aisle: np.ndarray  # the x and y of its outer corner
    x: Span  # between the walls
    y: Span
    doorway_x: float | None  # in the north wall

    def placed(self, position: Sequence[float], yaw_deg: float) -> tuple[Piece, list[Light]]:
        """Returns the parts and the lights, turned about z and then shifted."""
        centres = moved([np.array(each.centre) for each in self.lights], position, yaw_deg)
        both = zip(self.lights, centres, strict=True)
        lights = [replace(light, centre=tuple(centre)) for light, centre in both]
        return placed(self.parts, position, yaw_deg), lights


def furnish(plan: Plan, furnisher: Furnisher, doorway: float | None = None) -> Interior:
    """Returns a room whose north wall has a window, or else an open doorway.

    `doorway` is its place along the aisle, from -1 at the west end to 1 at the east end.
    """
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

    walls, *rest = shell(x, y, height, furnisher.one_of(PAINTS), furnisher.one_of(FLOORINGS))
    if doorway is None:
        doorway_x = None
        north = placed(north + fittings.skirting((-x[1], -x[0])), (0, y[1], 0), 180)
        lights = [Light((0, y[1] - 0.4, 1.5), (0.2, 0.2, 0.45), (2.0, 2.15, 2.4), reach_m=1.2)]
    else:
        doorway_x = doorway * (aisle[0] - AISLE_M / 2)
        north = placed(_partition(x, height, doorway_x, walls.material), (0, y[1], 0))
        walls = replace(walls, shape=[face for face in walls.shape if face[..., 1].min() < 0])
        lights = []
    pieces = [
        [walls, *rest],
        plan.middle,
        placed(south + fittings.skirting(x), (0, y[0], 0)),
        placed(east + fittings.skirting(y), (x[1], 0, 0), 90),
        north,
        placed(west + fittings.skirting((-y[1], -y[0])), (x[0], 0, 0), 270),
    ]
    for lamp_x in (-aisle[0] / 2, aisle[0] / 2):
        pieces.append(placed(fittings.ceiling_lamp(), (lamp_x, 0, height)))
        lights.append(lamp_light(lamp_x, height))
    return Interior(together(*pieces), lights, aisle, x, y, doorway_x)


def lamp_light(x: float, ceiling_m: float) -> Light:
    """Returns the light of a ceiling lamp above the x axis."""
    return Light((x, 0, ceiling_m - 0.3), (0.3, 0.3, 0), (2.0, 1.85, 1.65), 1.2)


def _partition(x: Span, height: float, doorway_x: float, paint: Material) -> Piece:
    """Returns a wall from y = 0 to its thickness, with a doorway and skirting on both sides."""
    left, right = opening = around(doorway_x, DOORWAY_M)
    wall, skirting = box(opening, (0, WALL_M), (DOORWAY_HEIGHT_M, height)), []
    for side in (x[0] - WALL_M / 2, left), (right, x[1] + WALL_M / 2):
        wall += box(side, (0, WALL_M), (0, height))
        skirting += box(side, (-0.018, WALL_M + 0.018), (0, 0.11))
    threshold = box(opening, (0, WALL_M), (-0.02, 0))
    return [
        Part("wall", paint, wall),
        Part("wall", m.WHITE_PAINT, skirting),
        Part("floor", m.OAK, threshold),
    ]
