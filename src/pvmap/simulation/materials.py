"""The materials of the generated rooms, and the parts that are made of them."""

from dataclasses import dataclass

from pvmap.simulation import textures
from pvmap.simulation.shapes import Shape, Span


@dataclass(frozen=True)
class Material:
    """A tinted texture, and how it is laid over a surface."""

    texture: textures.Texture
    tint: str = "#ffffff"
    tile_m: float | None = 1.0  # None stretches `columns` of the texture over each face
    columns: Span = (0, 1)
    glows: bool = False


@dataclass(frozen=True, eq=False)
class Part:
    """A shape with one material and one semantic class."""

    class_name: str  # of NYU-40
    material: Material
    shape: Shape
    instance: int = 0  # parts of one class with the same number are one thing


WALL_PAINT = Material(textures.paint, "#e4dccb")
WHITE_PAINT = Material(textures.paint, "#f6f4ee")
FLOOR_BOARDS = Material(textures.floor_boards, "#cfa272", 2.0)
RUG = Material(textures.oriental_rug, tile_m=None)
OAK = Material(textures.wood, "#c08d58")
WALNUT = Material(textures.wood, "#7d5236")
BLACK_WOOD = Material(textures.wood, "#38302b")
BRASS = Material(textures.paint, "#b9a064")
CERAMIC = Material(textures.paint, "#6f98a6")
LINEN = Material(textures.paint, "#fbfaf7")
QUILT = Material(textures.floral, tile_m=0.9)
UPHOLSTERY = Material(textures.fabric, "#78889a")
RED_PLAID = Material(textures.plaid, "#c96a58", 0.5)
YELLOW_CLOTH = Material(textures.fabric, "#dcb45e")
CURTAIN_CLOTH = Material(textures.fabric, "#b0665a")
STEEL = Material(textures.paint, "#b4b7ba")
BLACK_PLASTIC = Material(textures.paint, "#2a2b2e")
SCREEN = Material(textures.paint, "#14181f")
LIT_SHADE = Material(textures.paint, "#ffefc9", glows=True)
DAYLIGHT = Material(textures.garden, tile_m=None, glows=True)
SPINES = [
    Material(
        textures.book_spines,
        tile_m=None,
        columns=((index + 0.1) / textures.BOOK_SPINES, (index + 0.9) / textures.BOOK_SPINES),
    )
    for index in range(textures.BOOK_SPINES)
]
