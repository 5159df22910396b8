"""Things fixed to a wall, in metres. The wall is y = 0, the room is at +y, the floor at z = 0."""

from pvmap.simulation import materials as m
from pvmap.simulation.furniture import KNOB
from pvmap.simulation.materials import Material, Part
from pvmap.simulation.shapes import Shape, Span, around, box, drape, lathe, moved
from pvmap.simulation.textures import Texture


def skirting(x: Span) -> list[Part]:
    return [Part("wall", m.WHITE_PAINT, box(x, (0, 0.018), (0, 0.11)))]


def door() -> list[Part]:
    wood = box((-0.41, 0.41), (0, 0.015), (0.008, 2.0))
    for x in (-0.35, 0, 0.35):
        wood += box(around(x, 0.12), (0.015, 0.035), (0.008, 2.0))
    for x in (-0.175, 0.175):
        for rail in ((0.008, 0.22), (0.85, 1.02), (1.86, 2.0)):
            wood += box(around(x, 0.23), (0.015, 0.035), rail)
        for panel in ((0.25, 0.82), (1.05, 1.83)):
            wood += box(around(x, 0.17), (0.005, 0.032), panel, 0.012)
    handle = moved([1.6 * grid for grid in KNOB], (-0.35, 0.035, 0.98), lean_deg=-90)
    handle += box((-0.36, -0.23), (0.07, 0.09), around(0.98, 0.022), 0.008)
    return [
        Part("door", m.OAK, wood),
        Part("door", m.BRASS, handle),
        Part("door", m.WHITE_PAINT, _frame((-0.415, 0.415), (-0.01, 2.005), 0.08, 0.045)),
        Part("other prop", m.WHITE_PAINT, box((-0.7, -0.62), (0, 0.012), (1.14, 1.26))),
    ]


def window() -> list[Part]:
    x, z = (-0.62, 0.62), (0.85, 2.0)
    frame = _frame(x, z, 0.07, 0.05) + box((-0.74, 0.74), (0, 0.09), (0.8, 0.835))
    for centre, width in ((-0.31, 0.02), (0, 0.06), (0.31, 0.02)):
        frame += box(around(centre, width), (0.01, 0.035), z)
    for centre in (1.23, 1.62):
        frame += box(x, (0.01, 0.03), around(centre, 0.02))
    rod = moved(lathe((0.014, 1.15), (0.014, -1.15)), (0, 0.14, 2.2), 90, 90)
    return [
        Part("window", m.DAYLIGHT, box(x, (0, 0.01), z)),
        Part("window", m.WHITE_PAINT, frame),
        Part("curtain", m.CURTAIN_CLOTH, drape((-1.08, -0.6), 0.14, (0.12, 2.2)), 1),
        Part("curtain", m.CURTAIN_CLOTH, drape((0.6, 1.08), 0.14, (0.12, 2.2))),
        Part("curtain", m.BLACK_WOOD, rod),
    ]


def picture(motif: Texture, width: float, height: float) -> list[Part]:
    """Returns a framed picture, centred on the origin."""
    x, z = around(0, width), around(0, height)
    mount = _frame(around(0, width - 0.1), around(0, height - 0.1), 0.05, 0.022)
    canvas = box(around(0, width - 0.1), (0, 0.02), around(0, height - 0.1))
    return [
        Part("picture", m.BLACK_WOOD, _frame(x, z, 0.03, 0.026)),
        Part("picture", m.LINEN, mount),
        Part("picture", Material(motif, tile_m=None), canvas),
    ]


def whiteboard() -> list[Part]:
    x, z = (-0.8, 0.8), (0.95, 1.95)
    rim = _frame(x, z, 0.02, 0.025) + box((-0.5, 0.5), (0, 0.07), (0.915, 0.93))
    return [Part("whiteboard", m.LINEN, box(x, (0, 0.018), z)), Part("whiteboard", m.STEEL, rim)]


def ceiling_lamp() -> list[Part]:
    """Returns a dome that hangs from the origin."""
    return [Part("lamp", m.LIT_SHADE, lathe((0.2, 0), (0.18, -0.05), (0.11, -0.09), (0, -0.11)))]


def _frame(x: Span, z: Span, width: float, depth: float) -> Shape:
    """Returns four bars around an opening."""
    (left, right), (bottom, top) = x, z
    across, y = (left - width, right + width), (0, depth)
    return (
        box(across, y, (bottom - width, bottom))
        + box(across, y, (top, top + width))
        + box((left - width, left), y, z)
        + box((right, right + width), y, z)
    )
