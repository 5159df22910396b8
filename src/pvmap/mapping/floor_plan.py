"""The map as Nav2 reads it: an occupancy grid, and a mask of places to keep out of."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import yaml

from pvmap.classes import ClassTable
from pvmap.errors import InputError
from pvmap.files import replacing
from pvmap.mapping.voxels import Voxels
from pvmap.recordings.images import write_image
from pvmap.settings import GridSettings

UNKNOWN, FREE, OCCUPIED = -1, 0, 100
MAX_CELLS = 10**8
MIN_FLOOR_VOXELS = 100
MAX_FLOOR_SPREAD_M = 0.15  # between the quartiles of its height


class NotLevelError(InputError):
    pass


@dataclass(frozen=True, eq=False)
class FloorPlan:
    """As in an OccupancyGrid, rows run along y and columns along x, from the origin."""

    resolution_m: float
    origin: tuple[float, float, float]  # the outer corner of the first cell, on the floor
    occupancy: np.ndarray  # int8: UNKNOWN, FREE or OCCUPIED
    keepout: np.ndarray  # int8: FREE or OCCUPIED

    def write(self, folder: Path) -> None:
        """As map_server's files."""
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


def floor_height_m(sample: Voxels, classes: ClassTable) -> float:
    """That of the voxels labelled as floor; zero if there are hardly any."""
    ids = [id for id, name in classes.names.items() if name.casefold() == "floor"]
    heights_m = sample.centres[np.isin(sample.labels, ids), 2]
    if len(heights_m) < MIN_FLOOR_VOXELS:
        return 0.0
    low, middle, high = np.percentile(heights_m, [25, 50, 75])
    if high - low > MAX_FLOOR_SPREAD_M:
        raise NotLevelError(
            "The floor is not level in this map, so it has no grid. Map with poses whose z is up, "
            "or set grid.find_floor to false to take the plane z = 0 for the floor."
        )
    return float(middle)


def draw_floor_plan(
    parts: Iterable[Voxels],
    voxel_size_m: float,
    floor_m: float,
    classes: ClassTable,
    settings: GridSettings,
) -> FloorPlan:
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
    occupancy, keepout = (
        np.full((rows, columns), UNKNOWN, np.int8),
        np.zeros((rows, columns), np.uint8),
    )
    for image, cells, value in (
        (occupancy, floor, FREE),
        (occupancy, obstacles, OCCUPIED),
        (keepout, barred, OCCUPIED),
    ):
        image[tuple((cells - corner).T[::-1])] = value
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * margin + 1, 2 * margin + 1))
    x_m, y_m = (round(metres, 6) for metres in (corner * resolution_m).tolist())
    return FloorPlan(
        resolution_m, (x_m, y_m, floor_m), occupancy, cv2.dilate(keepout, disc).view(np.int8)
    )
