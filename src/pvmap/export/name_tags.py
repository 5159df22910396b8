"""Writes the names of objects on a picture, each where it covers no other."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from pvmap.export.lettering import TEXT, claim, draw_tag, shortened, tag_half_size
from pvmap.export.object_style import object_colours
from pvmap.export.splatting import BACKGROUND, View
from pvmap.export.surfels import Surfels
from pvmap.mapping.layers.objects.records import MapObject

MAX_TAGS, MIN_PIXELS = 24, 200  # the latter of an object, for it to be worth a tag
TEXT_SIZE, TEXT_WIDTH = 15, 170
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
        name = shortened(by_id[id].own_name or by_id[id].name, TEXT_WIDTH, TEXT_SIZE)
        half = tag_half_size(name, TEXT_SIZE)
        if middle := claim(is_taken, np.add((x, y), PLACES), half):
            draw.line([(x, y), middle], TEXT)
            draw.ellipse((x - 3, y - 3, x + 3, y + 3), TEXT, BACKGROUND)
            tags.append((name, tuple(rgb), middle))
    for name, colour, middle in tags:  # last, so that no line crosses one
        draw_tag(draw, name, colour, middle, TEXT_SIZE)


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
