"""Puts pieces together. A piece is a list of parts: a chair, a laid table or a whole room."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from pvmap.simulation.materials import WHITE_PAINT, Material, Part
from pvmap.simulation.shapes import Span, box, moved

Piece = list[Part]

STUFF = ("wall", "floor", "ceiling")


def together(*pieces: Piece) -> Piece:
    """Joins pieces, and numbers their things from 1. Walls, floor and ceiling get 0."""
    numbers: dict[tuple[int, str, int], int] = {}
    parts = []
    for index, piece in enumerate(pieces):
        for part in piece:
            key = index, part.class_name, part.instance
            number = 0 if part.class_name in STUFF else numbers.setdefault(key, len(numbers) + 1)
            parts.append(replace(part, instance=number))
    return parts


def placed(piece: Piece, position: Sequence[float] = (0, 0, 0), yaw_deg: float = 0.0) -> Piece:
    """Returns the piece turned about z, then shifted."""
    return [replace(part, shape=moved(part.shape, position, yaw_deg)) for part in piece]


def scaled(piece: Piece, factors: float | np.ndarray) -> Piece:
    """Returns the piece stretched about the origin, by one factor or one for each axis."""
    return [replace(part, shape=[grid * factors for grid in part.shape]) for part in piece]


def bounds(piece: Piece) -> np.ndarray:
    """Returns the lowest and the highest corner of the piece's box, as a (2, 3) array."""
    points = np.concatenate([grid.reshape(-1, 3) for part in piece for grid in part.shape])
    return np.array([points.min(axis=0), points.max(axis=0)])


def width_of(piece: Piece) -> float:
    """Returns the piece's extent along x."""
    return float(np.ptp(bounds(piece)[:, 0]))


def row(pieces: Sequence[Piece], gaps_m: Iterable[float]) -> Piece:
    """Lines pieces up along x, centred on x = 0, with a gap between each and the next."""
    lined_up, end = [], 0.0
    for piece, gap_m in zip(pieces, [0, *gaps_m], strict=True):
        left, right = bounds(piece)[:, 0]
        lined_up.append(placed(piece, (end + gap_m - left, 0, 0)))
        end += gap_m + right - left
    return placed(together(*lined_up), (-end / 2, 0, 0))


def shell(x: Span, y: Span, height: float, paint: Material, flooring: Material) -> Piece:
    """Returns the walls, ceiling and floor of an empty room."""
    *walls, ceiling, floor = (face[:, ::-1] for face in box(x, y, (0, height)))
    return [
        Part("wall", paint, walls),
        Part("ceiling", WHITE_PAINT, [ceiling]),
        Part("floor", flooring, [floor]),
    ]
