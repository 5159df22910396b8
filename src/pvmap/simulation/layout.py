"""The demo room's layout. The origin is mid-floor, with x east, y north and z up, in metres."""

from functools import partial

from pvmap.simulation import chairs, fittings, furniture, props, textures
from pvmap.simulation import materials as m
from pvmap.simulation.lighting import Light
from pvmap.simulation.materials import Part
from pvmap.simulation.pieces import placed, shell, together
from pvmap.simulation.shapes import box

WEST, EAST, SOUTH, NORTH, CEILING = -2.8, 2.8, -2.4, 2.4, 2.45
FACING_NORTH, FACING_WEST, FACING_SOUTH, FACING_EAST = 0, 90, 180, 270
WINDOW_X = -0.1
LAMPS = [(WEST + 0.24, -0.38, 0.55), (WEST + 0.24, 1.88, 0.55)]

LIGHTS = [
    Light((WINDOW_X, NORTH - 0.25, 1.5), (0.5, 0, 0.45), (2.0, 2.15, 2.4), reach_m=1.2),
    Light((0.2, -0.2, CEILING - 0.3), (0.3, 0.3, 0), (2.6, 2.4, 2.1), reach_m=1.2),
    *(Light((x, y, z + 0.42), (0.06, 0.06, 0.1), (2.6, 1.7, 0.8), 0.3) for x, y, z in LAMPS),
]


def furnished_room() -> list[Part]:
    """Returns all the parts of the room, each moved to its place."""
    pieces = [_shell()]
    night_stand = furniture.drawers("night stand", m.WALNUT, 0.46, rows=2)
    chair = chairs.slatted(m.WALNUT, m.YELLOW_CLOTH)
    # No picture hangs twice, or a tracker could take one wall for another.
    peaks, hills = (partial(textures.mountains, seed) for seed in (20, 40))
    dark_bouquet = partial(textures.bouquet, 1, "#4c5a5c")
    pale_bouquet = partial(textures.bouquet, 2, "#c9b48c")
    blocks, more_blocks = (partial(textures.abstract, seed) for seed in (1, 2))
    for piece, position, yaw_deg in [
        (furniture.bed(), (WEST + 0.02, 0.75, 0), FACING_EAST),
        *((night_stand, (WEST, y, 0), FACING_EAST) for _, y, _ in LAMPS),
        *((furniture.lamp(), position, 0) for position in LAMPS),
        (fittings.picture(peaks, 0.9, 0.5), (WEST, 0.75, 1.55), FACING_EAST),
        (fittings.picture(pale_bouquet, 0.42, 0.54), (WEST, -1.45, 1.4), FACING_EAST),
        (fittings.picture(blocks, 0.5, 0.4), (-1.85, NORTH, 1.45), FACING_SOUTH),
        (fittings.window(), (WINDOW_X, NORTH, 0), FACING_SOUTH),
        (fittings.picture(dark_bouquet, 0.45, 0.55), (1.85, NORTH, 1.45), FACING_SOUTH),
        (furniture.table(), (1.9, 2.05, 0), FACING_SOUTH),
        (props.vase(m.CERAMIC), (1.95, 1.7, 0.75), 0),
        (chair, (2.05, 0.85, 0), FACING_NORTH + 12),
        (chair, (0.85, 1.68, 0), FACING_EAST - 15),
        (chair, (1.8, 2.3, 0), FACING_SOUTH),
        (furniture.sofa(), (EAST, -0.65, 0), FACING_WEST),
        (fittings.picture(textures.sailing_boat, 0.62, 0.5), (EAST, -0.25, 1.45), FACING_WEST),
        (fittings.picture(hills, 0.62, 0.5), (EAST, -1.05, 1.45), FACING_WEST),
        (furniture.bookshelf(seed=1), (1.45, SOUTH, 0), FACING_NORTH),
        (furniture.bookshelf(seed=2), (0.6, SOUTH, 0), FACING_NORTH),
        (furniture.drawers("dresser", m.WALNUT, 1.0, rows=4), (-0.6, SOUTH, 0), FACING_NORTH),
        (props.vase(m.CERAMIC), (-0.3, SOUTH + 0.25, 0.95), 0),
        (fittings.picture(more_blocks, 0.6, 0.42), (-0.65, SOUTH, 1.5), FACING_NORTH),
        (fittings.door(), (-1.95, SOUTH, 0), FACING_NORTH),
        (fittings.skirting((-1.455, EAST)), (0, SOUTH, 0), FACING_NORTH),
        (fittings.skirting((WEST, -2.445)), (0, SOUTH, 0), FACING_NORTH),
        (fittings.skirting((WEST, EAST)), (0, NORTH, 0), FACING_SOUTH),
        (fittings.skirting((SOUTH, NORTH)), (WEST, 0, 0), FACING_EAST),
        (fittings.skirting((SOUTH, NORTH)), (EAST, 0, 0), FACING_WEST),
    ]:
        pieces.append(placed(piece, position, yaw_deg))
    return together(*pieces)


def _shell() -> list[Part]:
    """Returns the walls, ceiling and floor, with the rug and the ceiling lamp."""
    return [
        *shell((WEST, EAST), (SOUTH, NORTH), CEILING, m.WALL_PAINT, m.FLOOR_BOARDS),
        Part("floor mat", m.RUG, box((0.3, 1.7), (-1.6, 0.35), (0, 0.012))),
        *placed(fittings.ceiling_lamp(), (0.2, -0.2, CEILING)),
    ]
