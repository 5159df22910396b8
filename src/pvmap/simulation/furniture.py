"""Furniture, in metres. Each piece stands on z = 0, centred on x = 0, and faces +y from y = 0."""

from itertools import pairwise, product

import numpy as np

from pvmap.simulation import materials as m
from pvmap.simulation.materials import Material, Part
from pvmap.simulation.shapes import Shape, Span, around, box, cushion, lathe, moved, rumpled

KNOB = lathe((0, 0.035), (0.018, 0.03), (0.02, 0.02), (0.008, 0.012), (0.008, 0))


def bed() -> list[Part]:
    frame = box((-0.78, 0.78), (0.01, 0.06), (0.2, 1.02), 0.015)
    frame += box((-0.82, 0.82), (0, 0.09), (1.02, 1.07), 0.015)
    frame += box((-0.76, 0.76), (0.06, 2.06), (0.14, 0.32))
    frame += legs((-0.77, 0.77), (0.045, 0.045), 1.02, 0.08)
    frame += legs((-0.71, 0.71), (2.01, 2.01), 0.14, 0.07)
    mattress = box((-0.74, 0.74), (0.06, 2.04), (0.3, 0.55), 0.07)
    turned_sheet = rumpled(box((-0.825, 0.825), (0.62, 0.9), (0.27, 0.635), 0.1), 0.009)
    duvet = rumpled(box((-0.81, 0.81), (0.66, 2.11), (0.2, 0.62), 0.11), 0.009)
    pillow = rumpled(cushion(0.68, 0.48, 0.22), 0.005)
    return [
        Part("bed", m.WALNUT, frame),
        Part("bed", m.LINEN, mattress + turned_sheet),
        Part("bed", m.QUILT, duvet),
        Part("pillow", m.LINEN, moved(pillow, (-0.36, 0.44, 0.57), 3, 46), 1),
        Part("pillow", m.LINEN, moved(pillow, (0.36, 0.44, 0.57), -4, 44), 2),
        Part("pillow", m.RED_PLAID, moved(cushion(0.4, 0.36, 0.15), (0.03, 0.62, 0.58), 5, 36), 3),
    ]


def sofa(cloth: Material = m.UPHOLSTERY) -> list[Part]:
    body = box((-0.9, 0.9), (0.04, 0.88), (0.08, 0.3), 0.03)
    body += box((-0.95, 0.95), (0.03, 0.24), (0.08, 0.8), 0.07)
    for x in (-0.95, 0.95):
        body += box(around(x, 0.22), (0.04, 0.92), (0.08, 0.63), 0.08)
    back = box(around(0, 0.56), around(0, 0.2), (0, 0.47), 0.08)
    for x in (-0.56, 0, 0.56):
        body += rumpled(box(around(x, 0.56), (0.22, 0.93), (0.29, 0.46), 0.06), 0.003)
        body += rumpled(moved(back, (x, 0.33, 0.44), lean_deg=13), 0.005)
    pillow = cushion(0.43, 0.42, 0.17)
    return [
        Part("sofa", cloth, body),
        Part("sofa", m.BLACK_WOOD, legs((-0.95, 0.95), (0.12, 0.84), 0.09, 0.06)),
        Part("pillow", m.YELLOW_CLOTH, moved(pillow, (-0.62, 0.6, 0.45), -28, 22), 1),
        Part("pillow", m.RED_PLAID, moved(pillow, (0.62, 0.6, 0.45), 24, 24), 2),
    ]


def table(
    length: float = 1.24, width: float = 0.8, height: float = 0.75, wood: Material = m.OAK
) -> list[Part]:
    half, underside = length / 2, height - 0.035
    shape = box((-half, half), (0, width), (underside, height), 0.01)
    shape += box((0.08 - half, half - 0.08), (0.08, width - 0.08), (height - 0.12, underside))
    shape += legs((0.09 - half, half - 0.09), (0.09, width - 0.09), underside, 0.06)
    return [Part("table", wood, shape)]


def drawers(class_name: str, wood: Material, width: float, rows: int) -> list[Part]:
    """Returns a chest of drawers, whose top is 0.2 * rows + 0.15 metres high."""
    half, top = width / 2, 0.2 * rows + 0.12
    body = box((-half, half), (0.03, 0.42), (0.1, top))
    body += box((-half - 0.02, half + 0.02), (0.02, 0.46), (top, top + 0.03), 0.008)
    body += legs((0.04 - half, half - 0.04), (0.07, 0.38), 0.1, 0.05)
    gaps = box((0.02 - half, half - 0.02), (0.42, 0.425), (0.11, top - 0.005))
    knobs: Shape = []
    for z in 0.212 + 0.2 * np.arange(rows):
        body += box((0.03 - half, half - 0.03), (0.42, 0.433), around(z, 0.184))
        for x in (-half / 2, half / 2) if width > 0.6 else (0,):
            knobs += moved(KNOB, (x, 0.433, z), lean_deg=-90)
    return [
        Part(class_name, wood, body),
        Part(class_name, m.BLACK_WOOD, gaps),
        Part(class_name, m.BRASS, knobs),
    ]


def bookshelf(seed: int) -> list[Part]:
    random = np.random.default_rng(seed)
    levels = np.linspace(0.09, 1.79, 6)
    wood = box((-0.4, 0.4), (0.02, 0.04), (0, 1.79)) + box((-0.4, 0.4), (0.28, 0.3), (0, 0.07))
    for x in (-0.41, 0.41):
        wood += box(around(x, 0.025), (0.02, 0.32), (0, 1.79))
    for z in levels:
        wood += box((-0.4, 0.4), (0.04, 0.315), (z - 0.025, z))
    parts = [Part("bookshelf", m.OAK, wood)]
    for row, z in enumerate(levels[:-1]):
        edges = np.cumsum(random.uniform(0.022, 0.055, random.integers(14, 24)))
        for left, right in pairwise([0, *edges[edges < 0.79]]):
            front, height = random.uniform((0.26, 0.19), (0.3, 0.28))
            book = box((left - 0.395, right - 0.397), (0.12, front), (z, z + height))
            parts.append(Part("books", m.SPINES[random.integers(len(m.SPINES))], book, row))
    return parts


def lamp() -> list[Part]:
    base = lathe(
        (0.012, 0.32), (0.014, 0.25), (0.04, 0.22), (0.08, 0.15), (0.08, 0.09), (0.045, 0.02),
        (0.06, 0),
    )  # fmt: skip
    shade = lathe((0.1, 0.54), (0.135, 0.42), (0.17, 0.3))
    return [Part("lamp", m.CERAMIC, base), Part("lamp", m.LIT_SHADE, shade)]


def legs(xs: Span, ys: Span, height: float, thickness: float) -> Shape:
    """Returns a square leg at each corner."""
    leg = box(around(0, thickness), around(0, thickness), (0, height))
    return [face for x, y in sorted(set(product(xs, ys))) for face in moved(leg, (x, y, 0))]
