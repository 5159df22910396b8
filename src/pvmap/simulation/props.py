"""Small things that stand on furniture, in metres. Each is centred on the origin, facing +y."""

from pvmap.simulation import materials as m
from pvmap.simulation.materials import Material, Part
from pvmap.simulation.shapes import around, box, lathe, moved

PROP = "other prop"


def vase(glaze: Material) -> list[Part]:
    shape = lathe((0.045, 0.26), (0.028, 0.21), (0.06, 0.15), (0.075, 0.09), (0.045, 0))
    return [Part(PROP, glaze, shape)]


def bottle(glass: Material) -> list[Part]:
    body = lathe((0.015, 0.29), (0.017, 0.23), (0.04, 0.19), (0.043, 0.17), (0.043, 0))
    return [
        Part(PROP, glass, body),
        Part(PROP, m.LINEN, lathe((0.044, 0.14), (0.044, 0.06))),
        Part(PROP, m.BRASS, lathe((0, 0.31), (0.017, 0.31), (0.017, 0.28))),
    ]


def kettle(enamel: Material) -> list[Part]:
    body = lathe((0, 0.215), (0.055, 0.205), (0.068, 0.18), (0.085, 0.06), (0.085, 0.025))
    body += moved(lathe((0.012, 0.11), (0.025, 0)), (0, 0.055, 0.11), lean_deg=-40)
    trim = lathe((0.088, 0.025), (0.088, 0)) + lathe((0, 0.24), (0.016, 0.235), (0.01, 0.21))
    trim += box(around(0, 0.025), (-0.14, -0.118), (0.05, 0.2), 0.01)
    for z in (0.06, 0.19):
        trim += box(around(0, 0.025), (-0.135, -0.06), around(z, 0.022), 0.01)
    return [Part(PROP, enamel, body), Part(PROP, m.BLACK_PLASTIC, trim)]


def bowl(glaze: Material) -> list[Part]:
    inside = (0, 0.015), (0.07, 0.025), (0.11, 0.06), (0.125, 0.1)
    return [Part(PROP, glaze, lathe(*inside, (0.132, 0.1), (0.118, 0.05), (0.06, 0)))]


def jar(glaze: Material) -> list[Part]:
    return [
        Part(PROP, glaze, lathe((0.05, 0.17), (0.065, 0.15), (0.065, 0.01), (0.058, 0))),
        Part(PROP, m.STEEL, lathe((0, 0.195), (0.054, 0.195), (0.054, 0.17))),
    ]


def monitor() -> list[Part]:
    case = box((-0.26, 0.26), (-0.02, 0.02), (0.11, 0.44), 0.008)
    case += box(around(0, 0.06), (-0.05, -0.02), (0, 0.28))
    case += box(around(0, 0.22), (-0.09, 0.07), (0, 0.015), 0.007)
    keyboard = box(around(0, 0.42), (0.13, 0.27), (0, 0.02), 0.006)
    return [
        Part(PROP, m.BLACK_PLASTIC, case),
        Part(PROP, m.SCREEN, box((-0.245, 0.245), (0.02, 0.022), (0.13, 0.425))),
        Part(PROP, m.BLACK_PLASTIC, keyboard, 1),
    ]
