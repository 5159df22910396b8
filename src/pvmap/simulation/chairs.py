"""Chairs, in metres. Each stands on z = 0, centred on x = 0, and faces +y from y = 0."""

from collections.abc import Callable

from pvmap.simulation import materials as m
from pvmap.simulation.furniture import legs
from pvmap.simulation.materials import Material, Part
from pvmap.simulation.shapes import around, box, lathe, moved

Maker = Callable[[Material, Material], list[Part]]  # from a wood and a cloth


def slatted(wood: Material, cloth: Material) -> list[Part]:
    frame = legs((-0.19, 0.19), (0.04, 0.42), 0.42, 0.036)
    frame += box((-0.2, 0.2), (0.03, 0.43), (0.38, 0.44))
    back = legs((-0.19, 0.19), (0, 0), 0.5, 0.036)
    for z in (0.19, 0.32, 0.45):
        back += box((-0.19, 0.19), around(0, 0.02), around(z, 0.07))
    return [
        Part("chair", wood, frame + moved(back, (0, 0.04, 0.42), lean_deg=8)),
        Part("chair", cloth, box((-0.21, 0.21), (0.06, 0.46), (0.43, 0.485), 0.025)),
    ]


def with_arms(wood: Material, cloth: Material) -> list[Part]:
    """Returns a chair with a solid, padded back, whose arms fit under a table."""
    frame = legs((-0.25, 0.25), (0.05, 0.45), 0.6, 0.036)
    frame += box((-0.24, 0.24), (0.04, 0.46), (0.35, 0.39))
    for x in (-0.25, 0.25):
        frame += box(around(x, 0.05), (0.02, 0.48), (0.6, 0.625), 0.01)
    padding = box((-0.23, 0.23), (0.05, 0.49), (0.38, 0.46), 0.03)
    back = box((-0.23, 0.23), around(0, 0.06), (0, 0.46), 0.028)
    padding += moved(back, (0, 0.06, 0.44), lean_deg=9)
    return [Part("chair", wood, frame), Part("chair", cloth, padding)]


def office(_: Material, cloth: Material) -> list[Part]:
    """Returns a swivel chair on a star base. Its frame is always black plastic."""
    spoke = box(around(0, 0.04), (0, 0.28), (0.065, 0.1), 0.012)
    spoke += box(around(0, 0.045), (0.235, 0.29), (0, 0.06), 0.022)
    frame = box(around(0, 0.07), (0, 0.25), (0.38, 0.41))
    frame += moved(box(around(0, 0.07), (0, 0.025), (0, 0.36)), (0, 0, 0.38), lean_deg=7)
    for yaw_deg in range(0, 360, 72):
        frame += moved(spoke, (0, 0.26, 0), yaw_deg + 36)
    for x in (-0.265, 0.265):
        frame += box(around(x, 0.02), (0.2, 0.25), (0.4, 0.6))
        frame += box(around(x, 0.055), (0.1, 0.37), (0.595, 0.625), 0.014)
    frame += box((-0.265, 0.265), (0.2, 0.25), (0.385, 0.405))
    column = lathe((0.018, 0.4), (0.018, 0.26), (0.03, 0.25), (0.03, 0.06))
    padding = box((-0.24, 0.24), (0.04, 0.5), (0.4, 0.49), 0.044)
    back = box((-0.22, 0.22), around(0, 0.08), (0, 0.46), 0.039)
    padding += moved(back, (0, 0.04, 0.55), lean_deg=7)
    return [
        Part("chair", m.BLACK_PLASTIC, frame),
        Part("chair", m.STEEL, moved(column, (0, 0.26, 0))),
        Part("chair", cloth, padding),
    ]
