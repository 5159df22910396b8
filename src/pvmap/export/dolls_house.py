"""Opens a map like a doll's house: chooses a side to look from, and takes off what is in front."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from pvmap.export.lighting import sky_light
from pvmap.export.name_tags import draw_tags
from pvmap.export.object_style import object_colours
from pvmap.export.splatting import (
    FRACTION_BITS,
    View,
    in_fixed_point,
    looking,
    over,
    render,
    turned,
)
from pvmap.export.surfels import Surfels
from pvmap.geometry.up import Z
from pvmap.mapping.layers.objects.records import MapObject
from pvmap.semantics.classes import STRUCTURE, ClassTable

ELEVATION = np.radians(36)
OFF_THE_WALLS, OFF_A_CORRIDOR = np.radians([32, 12])  # the latter in a long, low panel
WALL_M, NUDGES = 0.03, np.radians(sorted(np.arange(-6, 6.1, 0.5), key=abs))
LOW_WALL_M, LOW_THING_M = 0.25, 1.0  # what is lower hides little, and looks whole with its back
PULL_AHEAD = 0.15  # a room's corners are much alike, and the view should not flip between runs
GRAZING = 0.1  # the cosine at which a surface counts as turned away
TOWARDS_THE_SUN = np.array(
    [-0.55, -0.7, -0.45], np.float32
)  # in the view: left, above and in front
BASE_TOP, BASE_SIDE, BASE_RIM = (88, 92, 102), (52, 56, 65), 0.025  # the last of its width
BRIGHTENED = (255 * np.linspace(0, 1, 256) ** 0.8).astype(np.float32)


class DollsHouse(NamedTuple):
    """How each storey of one map is shown."""

    classes: ClassTable
    voxel_m: float
    walls: float  # their azimuth
    rotation: np.ndarray
    room: tuple[int, int]  # the most pixels across and down
    named: Sequence[MapObject]

    def draw(self, storey: Surfels, floor_m: float) -> list[Image.Image]:
        """Returns the opened storey on a base, in colour, by label and by object."""
        shown = opened(storey, self.classes, self.rotation, floor_m)
        base = _base_under(shown, self.walls, floor_m)
        view = View.fitted(self.rotation, np.vstack([shown.points, *base]), self.voxel_m, self.room)
        colours = _shaded(shown, self.classes.palette, self.rotation, self.voxel_m)
        images = render(view, shown.points, shown.normals, colours, self.voxel_m)
        backdrop = _backdrop(view, base, images[0][..., 3])
        pictures = [Image.fromarray(over(backdrop, image)) for image in images]
        draw_tags(pictures[-1], self.named, shown, view, self.voxel_m)
        return pictures


def along_the_walls(surfels: Surfels) -> float:
    """Returns the azimuth, near to x, along or across which most walls run."""
    upright = surfels.where(np.abs(surfels.normals[:, 2]) < 0.5)
    places, normals = (each[:, 0] + 1j * each[:, 1] for each in (upright.points, upright.normals))

    def sharpness(azimuth: float) -> int:
        cells = places * np.exp(-1j * azimuth) / WALL_M
        counts = (
            np.unique(each.round(), return_counts=True)[1] for each in (cells.real, cells.imag)
        )
        return int(sum(each @ each for each in counts))

    # The normals lean towards the voxels' axes, so the walls' places settle the last degrees.
    return float(max(np.angle(np.sum(normals**4)) / 4 + NUDGES, key=sharpness))


def best_rotation(
    surfels: Surfels, walls: float, ahead: np.ndarray, voxel_m: float, room: tuple[int, int]
) -> np.ndarray:
    """Returns the view into a corner that shows the most. Of like ones, it faces `ahead`."""

    def shown(rotation: np.ndarray) -> float:
        facing = np.maximum(-turned(rotation, surfels.normals)[:, 2], 0.01).sum()
        pixels_per_m = View.fitted(rotation, surfels.points, voxel_m, room).pixels_per_m
        return float(facing * pixels_per_m * (1 + PULL_AHEAD * rotation[2] @ ahead))

    sides = walls + np.arange(4) * np.pi / 2
    off = OFF_A_CORRIDOR if room[0] > 2 * room[1] else OFF_THE_WALLS
    azimuths = (*(sides + off), *(sides - off))
    return max((looking(azimuth, ELEVATION) for azimuth in azimuths), key=shown)


def opened(surfels: Surfels, classes: ClassTable, rotation: np.ndarray, floor_m: float) -> Surfels:
    """Culls back faces, which are the ceiling and the near walls, and the crumbs that leaves."""
    is_kept = turned(rotation, surfels.normals)[:, 2] < GRAZING
    structure = [id for id, name in classes.names.items() if name.casefold() in STRUCTURE]
    low_m = np.where(np.isin(surfels.labels, structure), LOW_WALL_M, LOW_THING_M)
    is_kept |= surfels.points[:, 2] < floor_m + low_m
    return surfels.where(is_kept).without_crumbs() if is_kept.any() else surfels


def _base_under(surfels: Surfels, walls: float, floor_m: float) -> np.ndarray:
    """Returns the top and bottom corners (2, 4, 3) of a slab, which shows where no floor does."""
    above = looking(walls, np.pi / 2)[:2]
    low, high = np.percentile(surfels.sample().points @ above.T, [0.5, 99.5], axis=0)
    rim_m = BASE_RIM * np.min(high - low)
    (left, top), (right, bottom) = low - rim_m, high + rim_m
    outline = np.array([(left, top), (right, top), (right, bottom), (left, bottom)]) @ above
    return np.array([outline + z_m * Z for z_m in (floor_m, floor_m - rim_m)], np.float32)


def _shaded(
    surfels: Surfels, palette: np.ndarray, rotation: np.ndarray, voxel_m: float
) -> np.ndarray:
    """Returns in nine columns the surfels' own colours, their labels' and their objects', lit."""
    sky = sky_light(surfels, voxel_m)[:, None]
    sun = np.abs(turned(rotation, surfels.normals).dot(TOWARDS_THE_SUN))[:, None]
    # The camera's colours have the room's own light in them already, so they get less.
    seen = BRIGHTENED.take(surfels.colours) * (0.62 + 0.34 * sky + 0.12 * sun)
    light, by_label = 0.2 + 0.5 * sky + 0.35 * sun, palette.take(surfels.labels, axis=0)
    return np.hstack([seen, by_label * light, object_colours(surfels.objects) * light])


def _backdrop(view: View, base: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    """Returns the base, and its grey behind the map too, so that unseen places are not black."""
    backdrop = view.blank()
    for corners, colour in ((base.reshape(-1, 3), BASE_SIDE), (base[0], BASE_TOP)):
        outline = cv2.convexHull(in_fixed_point(view.project(corners)[:, :2]))
        cv2.fillConvexPoly(backdrop, outline, colour, cv2.LINE_AA, FRACTION_BITS)
    solid = cv2.morphologyEx((opacity == 255).view(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5)))
    outlines, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(backdrop, outlines, -1, BASE_TOP, cv2.FILLED)
