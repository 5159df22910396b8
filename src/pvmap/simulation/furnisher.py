"""Draws pieces of furniture at random: their shapes, sizes and colours, and what stands on them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from pvmap.simulation import chairs, fittings, furniture, props, textures
from pvmap.simulation import materials as m
from pvmap.simulation.materials import Material, Part
from pvmap.simulation.pieces import Piece, bounds, placed, row, scaled, together, width_of
from pvmap.simulation.shapes import around, box

T = TypeVar("T")

WOODS = [m.OAK, m.WALNUT, Material(textures.wood, "#a5683c")]
CLOTHS = [
    Material(textures.fabric, tint)
    for tint in ("#3c3e44", "#40557d", "#8a3c38", "#55705a", "#78889a")
]
GLAZES = [
    Material(textures.paint, tint)
    for tint in ("#6f98a6", "#b8453a", "#3f6b45", "#e8e4da", "#34508c", "#d8a93e")
]
PROPS = [props.vase, props.bottle, props.kettle, props.bowl, props.jar]
TABLE_HEIGHT_M = 0.75


class Furnisher:
    """A source of random pieces. Each stands on z = 0, centred on x = 0, and faces +y from y = 0.

    Pieces for the middle of a room are centred on the origin instead.
    """

    def __init__(self, random: np.random.Generator) -> None:
        self.random = random

    def one_of(self, options: Sequence[T]) -> T:
        return options[int(self.random.integers(len(options)))]

    def chair(self, *shapes: chairs.Maker) -> Piece:
        """Returns a chair of one of these shapes."""
        chair = self.one_of(shapes)(self.one_of(WOODS), self.one_of(CLOTHS))
        return scaled(chair, self.random.uniform((0.94, 0.95, 0.95), (1.08, 1.05, 1.0)))

    def chair_row(self, chair: Piece, count: int, touching: float) -> Piece:
        """Returns chairs side by side. `touching` is the chance that two neighbours touch."""
        apart = self.random.random(count) >= touching
        askew = apart & np.roll(apart, 1)  # a chair that touches another stands straight
        yaws_deg = askew * self.random.uniform(-8, 8, count)
        shifts_m = self.random.uniform(0, 0.05 + 0.1 * askew)
        seats = [placed(chair, (0, -y, 0), yaw) for y, yaw in zip(shifts_m, yaws_deg, strict=True)]
        return row(seats, (apart * self.random.uniform(0.03, 0.15, count))[:-1])

    def waiting_chairs(self, chair: Piece, count: int) -> Piece:
        """Returns a row of touching chairs, with their backs to the wall."""
        seats = self.chair_row(chair, count, touching=1)
        return placed(seats, (0, 0.03 - bounds(seats)[0, 1], 0))

    def table_with_chairs(self, chair: Piece, count: int, touching: float) -> Piece:
        """Returns a laid table for the middle, with an even number of chairs pushed under it."""
        has_heads = count > 4 and self.random.random() < 0.5
        sides = [self.chair_row(chair, count // 2 - has_heads, touching) for _ in range(2)]
        length = max(map(width_of, sides)) + (0.84 if has_heads else 0.3)
        width = self.random.uniform(0.92, 1.15)
        seats = [placed(side, (0, -width / 2 - 0.14, 0)) for side in sides]
        seats[1] = placed(seats[1], yaw_deg=180)
        if has_heads:
            head = placed(chair, (0, -length / 2 - 0.18, 0))
            seats += [placed(head, yaw_deg=yaw_deg) for yaw_deg in (90, 270)]
        table = self.table(length, width, TABLE_HEIGHT_M, int(self.random.integers(3, 6)))
        return together(placed(table, (0, -width / 2, 0)), *seats)

    def coffee_table(self) -> Piece:
        """Returns a low table on a rug, for the middle."""
        length, width, height = self.random.uniform((1.0, 0.55, 0.4), (1.3, 0.7, 0.48))
        return together(
            self.rug(), placed(self.table(length, width, height, 3), (0, -width / 2, 0))
        )

    def rug(self) -> Piece:
        """Returns a rug for the middle."""
        length, width = self.random.uniform((1.6, 1.1), (2.0, 1.4))
        return [Part("floor mat", m.RUG, box(around(0, length), around(0, width), (0, 0.012)))]

    def table(self, length: float, width: float, height: float, things: int) -> Piece:
        """Returns a table with up to so many props on it."""
        return self._laid(furniture.table(length, width, height, self.one_of(WOODS)), things)

    def side_table(self) -> Piece:
        return self.table(self.random.uniform(1.1, 1.5), 0.55, TABLE_HEIGHT_M, 5)

    def workplace(self, chair: Piece) -> Piece:
        """Returns a desk with one or two monitors and a chair."""
        monitors = self.random.integers(1, 3)
        things = [props.monitor()] * monitors + [self._prop()]
        gaps_m = self.random.uniform(0.03, 0.12, monitors)
        top = placed(row(things, gaps_m), (0, 0.22, TABLE_HEIGHT_M))
        table = furniture.table(width_of(top) + 0.4, 0.7, TABLE_HEIGHT_M, self.one_of(WOODS))
        seat = placed(chair, (0, self.random.uniform(0.95, 1.15), 0), self.random.uniform(170, 190))
        return together([replace(part, class_name="desk") for part in table], top, seat)

    def bed(self) -> Piece:
        """Returns a bed between two night stands with lamps."""
        stand = furniture.drawers("night stand", self.one_of(WOODS), 0.46, rows=2)
        stand = together(stand, placed(furniture.lamp(), (0, 0.24, 0.55)))
        bed = scaled(furniture.bed(), self.random.uniform((0.85, 0.95, 0.9), (1.1, 1.0, 1.05)))
        return row([stand, self.under_picture(bed), stand], self.random.uniform(0.02, 0.15, 2))

    def sofa(self) -> Piece:
        sofa = furniture.sofa(self.one_of(CLOTHS))
        return self.under_picture(scaled(sofa, self.random.uniform((0.8, 0.95, 0.95), 1.08)))

    def dresser(self) -> Piece:
        width, rows = self.random.uniform(0.8, 1.3), int(self.random.integers(3, 5))
        return self._laid(furniture.drawers("dresser", self.one_of(WOODS), width, rows), 3)

    def bookshelf(self) -> Piece:
        shelf = furniture.bookshelf(int(self.random.integers(1000)))
        return scaled(shelf, self.random.uniform((0.9, 1, 0.9), (1.25, 1.1, 1.1)))

    def picture(self) -> Piece:
        seed = int(self.random.integers(1000))
        motifs: list[Callable[[int], np.ndarray]] = [
            textures.mountains,
            textures.abstract,
            partial(textures.bouquet, backdrop="#4c5a5c"),
        ]
        motif = partial(self.one_of(motifs), seed)
        width, height = self.random.uniform((0.45, 0.4), (0.9, 0.6))
        return placed(fittings.picture(motif, width, height), (0, 0, 1.6))

    def under_picture(self, piece: Piece) -> Piece:
        return together(piece, self.picture())

    def _prop(self) -> Piece:
        prop = scaled(self.one_of(PROPS)(self.one_of(GLAZES)), self.random.uniform(0.95, 1.35))
        return placed(prop, (0, self.random.uniform(-0.04, 0.04), 0), self.random.uniform(0, 360))

    def _laid(self, piece: Piece, count: int) -> Piece:
        """Stands up to `count` props on the piece, about half of them close together."""
        things = [self._prop() for _ in range(count)]
        is_close = self.random.random(count - 1) < 0.5
        gaps_m = np.where(is_close, 0.05, 0.3) * self.random.uniform(0.4, 1.4, count - 1)
        while width_of(top := row(things, gaps_m)) > width_of(piece) - 0.1:
            things, gaps_m = things[:-1], gaps_m[:-1]
        low, high = bounds(piece)
        return together(piece, placed(top, (0, (low[1] + high[1]) / 2, high[2])))
