"""Writes the names of objects on a picture, each where it covers no other."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from pvmap.export.object_style import object_colours
from pvmap.export.plan import TEXT, font
from pvmap.export.splatting import BACKGROUND, View
from pvmap.export.surfels import Surfels
from pvmap.mapping.layers.objects.records import MapObject

MAX_TAGS, MIN_PIXELS = 24, 200  # the latter of an object, for it to be worth a tag
TEXT_SIZE, TAG_HEIGHT, PADDING, APART = 15, 21, 6, 2
CELL_VOXELS, DEEP_CELLS = 2, 3  # a surfel is visible if it is so near to the front of its cell
# Where a tag may be, from the spot that it points at, in pixels. The first is the best.
PLACES = (0, -26), (-44, -18), (44, -18), (0, 26), (-44, 18), (44, 18), (0, -50), (0, 50)


def draw_tags(
    picture: Image.Image, things: Sequence[MapObject], surfels: Surfels, view: View, voxel_m: float
) -> None:
    """Tags the objects of which the view shows the most, as far as there is room."""
    by_id, draw = {thing.id: thing for thing in things}, ImageDraw.Draw(picture)
    spots = _spots(list(by_id), surfels, view, voxel_m)
    is_taken, tags = np.zeros(view.size, bool), []
    for x, y in spots.values():
        is_taken[max(x - 4, 0) : x + 5, max(y - 4, 0) : y + 5] = True
    for (id, (x, y)), rgb in zip(spots.items(), object_colours(list(spots)).tolist(), strict=True):
        half = int(font(TEXT_SIZE).getlength(by_id[id].name) / 2) + PADDING, TAG_HEIGHT // 2
        if middle := _claim(is_taken, (x, y), half):
            draw.line([(x, y), middle], TEXT)
            draw.ellipse((x - 3, y - 3, x + 3, y + 3), TEXT, BACKGROUND)
            tags.append((by_id[id].name, tuple(rgb), middle, half))
    for name, colour, (x, y), (across, down) in tags:  # last, so that no line crosses one
        draw.rounded_rectangle((x - across, y - down, x + across, y + down), 5, BACKGROUND, colour)
        draw.text((x, y), name, TEXT, font(TEXT_SIZE), "mm")


def _spots(
    ids: list[int], surfels: Surfels, view: View, voxel_m: float
) -> dict[int, tuple[int, int]]:
    """Returns a pixel amid each object's visible part, by id, from the largest part."""
    cell = max(CELL_VOXELS * voxel_m * view.pixels_per_m, 2)
    pixels, columns = view.project(surfels.points), int(view.size[0] / cell) + 1
    cells = (pixels[:, 1] / cell).astype(int) * columns + (pixels[:, 0] / cell).astype(int)
    front = np.full(cells.max() + 1, np.inf, np.float32)
    np.minimum.at(front, cells, pixels[:, 2])
    is_seen = np.isin(surfels.objects, ids) & (pixels[:, 2] < front[cells] + DEEP_CELLS * cell)
    # One surfel stands for each cell.
    rows = np.flatnonzero(is_seen)[np.unique(cells[is_seen], return_index=True)[1]]
    owners, pixels = surfels.objects[rows], pixels[rows, :2]
    seen, counts = np.unique(owners, return_counts=True)
    spots = {}
    for index in np.argsort(-counts, kind="stable")[:MAX_TAGS]:
        if counts[index] * cell**2 >= MIN_PIXELS:
            own = pixels[owners == seen[index]]
            x, y = own[np.square(own - np.median(own, axis=0)).sum(axis=1).argmin()]
            spots[int(seen[index])] = int(x), int(y)
    return spots


def _claim(
    is_taken: np.ndarray, spot: tuple[int, int], half: tuple[int, int]
) -> tuple[int, int] | None:
    """Takes the best free place for a tag of twice this size, and returns its middle."""
    for middle in np.add(spot, PLACES):
        low, high = middle - half - APART, middle + half + APART
        area = is_taken[low[0] : high[0], low[1] : high[1]]
        if (low >= 0).all() and (high <= is_taken.shape).all() and not area.any():
            area[:] = True
            return int(middle[0]), int(middle[1])
    return None
