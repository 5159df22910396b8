"""Projects the map to 2D for Nav2: an occupancy grid, and a keepout mask."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import yaml

from pvmap.common.files import replacing
from pvmap.errors import InputError
from pvmap.geometry.up import UNSURE, Up, Z, degrees_between, in_words
from pvmap.io.images import write_image
from pvmap.mapping.voxels.arrays import Voxels
from pvmap.semantics.classes import ClassTable
from pvmap.settings import GridSettings

UNKNOWN, FREE, OCCUPIED = -1, 0, 100
MAX_CELLS = 10**8
MAX_TILT_DEGREES, MAX_SLOPE_DEGREES = 5, 15  # the latter if the user says where the floor is
MIN_FLOOR_M2 = 0.1
FLOOR_CELL_M, MIN_FLOOR_CELLS = 0.1, 20
MAX_BELOW_FLOOR = 0.1  # share of the voxels; with more below it, a surface is furniture
MAX_FLOOR_SPREAD_M = 0.15  # between the quartiles of its height


class NoGridError(InputError):
    """The map has no level floor to draw a grid on."""


class NoFloorError(NoGridError):
    """No floor has been seen."""


@dataclass(frozen=True, eq=False)
class Grid:
    """A 2D occupancy grid and its keepout mask. Rows run along y, and columns along x."""

    resolution_m: float
    origin: tuple[float, float, float]  # the outer corner of the first cell, on the floor
    occupancy: np.ndarray  # int8: UNKNOWN, FREE or OCCUPIED
    keepout: np.ndarray  # int8: FREE or OCCUPIED

    def write(self, folder: Path) -> None:
        """Writes both as the PGM and YAML files that Nav2's map_server reads."""
        for name, cells in (("grid", self.occupancy), ("keepout", self.keepout)):
            grey = np.select([cells == FREE, cells == OCCUPIED], [254, 0], 205).astype(np.uint8)
            write_image(folder / f"{name}.pgm", grey[::-1])
            description = {
                "image": f"{name}.pgm",
                "mode": "trinary",
                "resolution": self.resolution_m,
                "origin": [*self.origin[:2], 0.0],
                "negate": 0,
                "occupied_thresh": 0.65,
                "free_thresh": 0.196,  # just under unknown's grey; the usual 0.25 would free it
            }
            with replacing(folder / f"{name}.yaml") as partial:
                partial.write_text(yaml.safe_dump(description, default_flow_style=None))


def check_upright(up: Up, is_told: bool = False) -> None:
    """Raises NoGridError unless z is up, as Nav2's grid lies in the map's xy plane.

    `is_told` means that the user vouches for z being up, so only clear evidence overrules that.
    """
    remedy = " If z is up, and the floor at zero, set grid.find_floor to false."
    if is_told and up.odds <= UNSURE:
        return
    if up.odds < UNSURE:
        raise NoGridError(f"Which way is up is only a guess, so the map has no grid.{remedy}")
    if degrees_between(up.direction, Z) > (MAX_SLOPE_DEGREES if is_told else MAX_TILT_DEGREES):
        raise NoGridError(
            f"The map's frame is not level: up is {in_words(up.direction)}, so it has no grid for "
            "Nav2. For one, map with poses whose z is up, or without --poses."
            + remedy
            * (up.odds <= UNSURE)
        )


def floor_height_m(sample: Voxels, area_each_m2: float, classes: ClassTable) -> float:
    """Returns the median z of the floor voxels. Raises NoGridError if they are no level floor."""
    if not (ids := [id for id, name in classes.names.items() if name.casefold() == "floor"]):
        _say_once("No class is named floor, so the grid takes the plane z = 0 for the floor.")
        return 0.0
    floor = sample.centres[np.isin(sample.labels, ids)]
    heights_m, cells = floor[:, 2], np.unique(np.floor(floor[:, :2] / FLOOR_CELL_M), axis=0)
    remedy = "If the plane z = 0 is the floor, set grid.find_floor to false."
    is_spread = len(cells) >= MIN_FLOOR_CELLS  # a patch of a wall is not
    if is_spread and len(floor) * area_each_m2 >= MIN_FLOOR_M2:
        low, middle, high = np.percentile(heights_m, [25, 50, 75])
        if high - low > MAX_FLOOR_SPREAD_M:
            raise NoGridError(f"The floor is not level in this map, so it has no grid. {remedy}")
        if np.mean(sample.centres[:, 2] < middle - MAX_FLOOR_SPREAD_M) < MAX_BELOW_FLOOR:
            return float(middle)
    raise NoFloorError(
        "No floor has been seen at the bottom of the map, so its height is unknown, and the map "
        f"has no grid. Let the camera see the floor. {remedy}"
    )


@cache
def _say_once(words: str) -> None:
    logging.getLogger(__name__).warning(words)


def draw_grid(
    parts: Iterable[Voxels],
    voxel_size_m: float,
    floor_m: float,
    classes: ClassTable,
    settings: GridSettings,
) -> Grid:
    """Projects voxels onto the floor: low ones mark a cell free, and higher ones occupied."""
    resolution_m = max(settings.resolution_m, voxel_size_m)
    ground_m = max(settings.min_height_m, voxel_size_m)
    barred_ids = classes.ids[classes.channels_named(settings.keepout_classes)]
    layers: list[list[np.ndarray]] = [[np.empty((0, 2), int)] for _ in range(3)]
    for voxels in parts:
        cells = np.floor(voxels.centres[:, :2] / resolution_m).astype(int)
        heights_m = voxels.centres[:, 2] - floor_m
        reachable = (heights_m >= -ground_m) & (heights_m <= settings.max_height_m)
        kinds = (
            heights_m <= ground_m,
            heights_m > ground_m,
            np.isin(voxels.labels, barred_ids) & (voxels.confidence > 0.5),
        )
        for layer, kind in zip(layers, kinds, strict=True):
            chosen = cells[reachable & kind]
            layer.append(chosen[np.unique(chosen @ (1 << 32, 1), return_index=True)[1]])
    floor, obstacles, barred = map(np.concatenate, layers)
    margin = int(np.ceil(settings.keepout_margin_m / resolution_m))
    known = (
        np.concatenate([floor, obstacles]) if len(floor) + len(obstacles) else np.zeros((1, 2), int)
    )
    corner, (columns, rows) = known.min(axis=0) - margin, np.ptp(known, axis=0) + 1 + 2 * margin
    if rows * columns > MAX_CELLS:
        raise InputError(f"The grid would be {columns}x{rows} cells. Raise grid.resolution_m.")
    occupancy = np.full((rows, columns), UNKNOWN, np.int8)
    keepout = np.zeros((rows, columns), np.uint8)
    for image, cells, value in (
        (occupancy, floor, FREE),
        (occupancy, obstacles, OCCUPIED),
        (keepout, barred, OCCUPIED),
    ):
        image[tuple((cells - corner).T[::-1])] = value
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * margin + 1, 2 * margin + 1))
    x_m, y_m = (round(metres, 6) for metres in (corner * resolution_m).tolist())
    return Grid(
        resolution_m, (x_m, y_m, floor_m), occupancy, cv2.dilate(keepout, disc).view(np.int8)
    )
