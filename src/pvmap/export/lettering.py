"""Text on pictures: the font, and tags that keep clear of each other."""

from functools import cache

import numpy as np
from PIL import ImageDraw, ImageFont

from pvmap.export.splatting import BACKGROUND

TEXT, SIZE = (226, 230, 237), 21
PADDING, APART = 6, 2


@cache
def font(size: int = SIZE) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def shortened(name: str, width: int, size: int = SIZE) -> str:
    while font(size).getlength(name) > width:
        name = f"{name[:-4]}..."
    return name


def tag_half_size(name: str, size: int) -> tuple[int, int]:
    return int(font(size).getlength(name) / 2) + PADDING, (size + PADDING) // 2


def claim(
    is_taken: np.ndarray, places: np.ndarray, half: tuple[int, int]
) -> tuple[int, int] | None:
    """Takes the first free place for a tag of twice this size, and returns its middle."""
    for middle in places:
        low, high = middle - half - APART, middle + half + APART
        area = is_taken[low[0] : high[0], low[1] : high[1]]
        if (low >= 0).all() and (high <= is_taken.shape).all() and not area.any():
            area[:] = True
            return int(middle[0]), int(middle[1])
    return None


def draw_tag(
    draw: ImageDraw.ImageDraw, name: str, rim: tuple[int, ...], middle: tuple[int, int], size: int
) -> None:
    (x, y), (across, down) = middle, tag_half_size(name, size)
    draw.rounded_rectangle((x - across, y - down, x + across, y + down), 5, BACKGROUND, rim)
    draw.text(middle, name, TEXT, font(size), "mm")
