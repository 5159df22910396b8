"""Places that a grid must get right, each with a walk through it and what its grid must show."""

from dataclasses import dataclass, field, replace

import numpy as np
from mapping.maps import ANSWERS
from scenes import (
    CABINET,
    CHAIR,
    FLOOR,
    TABLE,
    WALL,
    Sensor,
    box,
    camera_pose,
    ramp,
    stereo_like,
    walk,
)
from scipy.ndimage import binary_erosion
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from pvmap.geometry.poses import make_pose
from pvmap.mapping.layers.grid import FREE, OCCUPIED
from pvmap.semantics.labelled_frame import LabelledFrame

HANDHELD, ROBOT = (1.3, 30), (0.3, 0)  # a camera's height, and the degrees that it looks down
BLACK = 6  # the label of what gives no depth
DRIFT_M, JITTER_M, JITTER_DEGREES = 0.05, 0.005, 0.25
GAP_CM = 10  # no robot passes through a narrower one
# No edge of a site runs along the voxels.
ASKEW = make_pose((0.31, -0.17, 0.013), Rotation.from_euler("z", 23, degrees=True))


@dataclass(frozen=True)
class Site:
    """Areas are ranges of x and y. A stop is x, y, the ground's z, and degrees to the left."""

    boxes: list
    stops: list
    free: list = field(default_factory=list)
    never_free: list = field(default_factory=list)
    barriers: list = field(default_factory=list)  # occupied somewhere across, all along
    things: list = field(default_factory=list)  # occupied somewhere
    doorways: list = field(default_factory=list)  # x, y, and the width that must stay passable

    def keyframes(self, rig=HANDHELD, noisy=False, world=ASKEW, seed=0):
        """With noise, the poses also jitter, and drift in height."""
        stops = [camera_pose(x, y, z + rig[0], left, rig[1]) for x, y, z, left in self.stops]
        path, random = walk(stops, step_m=0.25, step_degrees=25), np.random.default_rng(seed)
        for index, pose in enumerate(path):
            shift, turn = noisy * random.normal(0, [[JITTER_M], [JITTER_DEGREES]], (2, 3))
            believed = world @ pose @ make_pose(shift, Rotation.from_rotvec(turn, degrees=True))
            believed[2, 3] += noisy * DRIFT_M * index / len(path)
            yield view(self.boxes, pose, 1000 * seed + index, noisy), believed

    def faults(self, grid, world=ASKEW):
        """Returns in words where the grid is wrong."""
        found = []
        for area in self.free:
            cells = cells_in(grid, area, world)
            if OCCUPIED in cells or np.mean(cells == FREE) < 0.98:
                found.append(f"{np.mean(cells != FREE):.1%} of {area} is not free")
        for area in self.never_free:
            if (cells := cells_in(grid, area, world) == FREE).any():
                found.append(f"{cells.mean():.1%} of {area} is free")
        for area in self.barriers:
            cells = cells_in(grid, area, world) == OCCUPIED
            gaps = binary_erosion(~cells.any(axis=np.argmin(cells.shape)), np.ones(GAP_CM))
            if gaps.any():
                found.append(f"{gaps.mean():.1%} of {area} is open")
        for area in self.things:
            if OCCUPIED not in cells_in(grid, area, world):
                found.append(f"nothing is in {area}")
        for x, y, width_m in self.doorways:
            if (found_m := passable_m(grid, x, y, world)) < width_m:
                found.append(f"the doorway is {found_m:.2f} m wide")
        return found


def view(boxes, pose, index=0, noisy=False):
    frame, labels = Sensor().shoot(boxes, pose, index)
    depth = (stereo_like(frame.depth, index) if noisy else frame.depth) * (labels != BLACK)
    return LabelledFrame(replace(frame, depth=depth), ANSWERS[labels[1::3, 1::3]])


def cells_in(grid, area, world=ASKEW, layer="occupancy"):
    """Returns the grid's value at each centimetre of an area, by x and y."""
    x, y = np.meshgrid(*(np.arange(low, high + 1e-6, 0.01) for low, high in area), indexing="ij")
    places = np.dstack([x, y]) @ world[:2, :2].T + world[:2, 3] - grid.origin[:2]
    columns, rows = np.floor(places / grid.resolution_m).astype(int).transpose(2, 0, 1)
    return getattr(grid, layer)[rows, columns]


def passable_m(grid, x, y, world=ASKEW):
    """Returns the least distance across a doorway along y, between occupied cells' centres."""
    centres = (np.argwhere(grid.occupancy.T == OCCUPIED) + 0.5) * grid.resolution_m
    offsets = (centres + grid.origin[:2] - world[:2, 3]) @ world[:2, :2] - (x, y)
    near = offsets[np.abs(offsets[:, 0]) < 0.5]
    return cdist(near[near[:, 1] < 0], near[near[:, 1] >= 0]).min()


def around(x, y, reach=0.07):
    return (x - reach, x + reach), (y - reach, y + reach)


def slab(x, z=0.0, y=(-1.5, 1.5), label=FLOOR):
    return box(x, y, (z - 0.2, z), label)


def walls(x=(-1, 6), y=(-1.5, 1.5), z=(-3, 5.5)):
    sides = [(-0.1, 0), (0, 0.1)]
    return [
        *(box(np.add(side, end), y, z, WALL) for side, end in zip(sides, x, strict=True)),
        *(box(x, np.add(side, end), z, WALL) for side, end in zip(sides, y, strict=True)),
    ]


def looking_round(x, z=0, left=0):
    return [(x, 0, z, left + turn) for turn in (0, 25, -25, 0)]


def there_and_back(far=4.5):
    return [(x, 0, 0, left) for x, left in [(-0.5, 0), (far, 0), (far, 90), (far, 180), (1, 180)]]


def with_ramp(label):
    return Site(
        [*walls(), slab((-1, 6)), *ramp((1, 4), (-0.6, 1.5), (0, 0.25), label),
         box((4, 6), (-1.5, 1.5), (0, 0.25), FLOOR)],
        [(-0.8, 0, 0, 0), (1, 0, 0, 0), (4, 0, 0.25, 0), (4.8, 0, 0.25, 0), (4.8, 0, 0.25, -90),
         (4.8, 0, 0.25, 180), (4, 0, 0.25, 180), (1, 0, 0, 180)],
        free=[((0.5, 5.2), (-0.25, 0.4))],
        barriers=[((2.2, 3.7), (-0.8, -0.45))],
    )  # fmt: skip


HALL = [*walls(), slab((-1, 6))]
STEP = [*walls(), slab((-1, 2.5)), slab((2.5, 6), -0.15)]
EDGE = ((2.3, 2.65), (-0.7, 0.7))
LEGS = [(x, y) for x in (2.2, 2.6) for y in (0.45, 0.85)]
SITES = {
    "corridor": Site(
        [*walls((-1, 9), (-0.75, 0.75)), slab((-1, 9))],
        there_and_back(7),
        free=[((0.5, 7.5), (-0.55, 0.55))],
        barriers=[((1, 7), (0.6, 0.9)), ((1, 7), (-0.9, -0.6))],
    ),
    "ramp": with_ramp(FLOOR),
    "mislabelled ramp": with_ramp(TABLE),
    "step from above": Site(
        STEP,
        [(-0.5, 0, 0, 0), *looking_round(1.2)],
        free=[((1.2, 2.2), (-0.5, 0.5)), ((3.5, 3.8), (-0.5, 0.5))],
        barriers=[EDGE],
    ),
    "step from below": Site(
        STEP,
        [(5.5, 0, -0.15, 180), *looking_round(3.6, -0.15, 180)],
        free=[((2.75, 3.8), (-0.5, 0.5)), ((1.5, 2), (-0.5, 0.5))],
        barriers=[EDGE],
    ),
    "stairs up": Site(
        [*HALL, *ramp((2.5, 5.3), (-1.5, 1.5), (0, 1.7), FLOOR, 0.17)],
        [(-0.5, 0, 0, 0), *looking_round(1.4)],
        free=[((1.2, 2.3), (-0.5, 0.5))],
        never_free=[((2.65, 5.3), (-1.4, 1.4))],
        barriers=[EDGE],
    ),
    "stairwell": Site(
        [*walls(), slab((-1, 2.5)),
         *(slab((2.5 + 0.28 * i, 2.78 + 0.28 * i), -0.17 * (i + 1)) for i in range(13))],
        [(-0.5, 0, 0, 0), *looking_round(1.4)],
        free=[((1.2, 2.2), (-0.5, 0.5))],
        never_free=[((2.58, 5.9), (-1.4, 1.4))],
        barriers=[EDGE],
    ),
    "low box and rug": Site(
        [*HALL, box((2, 2.3), (0.4, 0.7), (0, 0.08), FLOOR),
         box((3, 3.3), (0.4, 0.7), (0, 0.08), CABINET),
         box((2, 3), (-0.9, -0.2), (0, 0.02), CABINET)],
        there_and_back(),
        free=[((1.5, 3.5), (-0.8, 0.25))],
        barriers=[((2, 2.3), (0.4, 0.71)), ((3, 3.3), (0.4, 0.71))],
    ),
    "low things": Site(
        [*HALL, box(*around(2, 0.5, 0.06), (0, 0.09), FLOOR),
         box(*around(3.5, 0.5, 0.1), (0, 0.08), FLOOR),
         box(*around(2, -0.5, 0.06), (0, 0.09), CABINET),
         box((3, 3.08), (-1, -0.3), (0, 0.1), FLOOR)],
        there_and_back(),
        things=[around(2, 0.5, 0.1), around(2, -0.5, 0.1), around(3.5, 0.5, 0.12)],
        barriers=[((2.9, 3.2), (-0.95, -0.35))],
    ),
    "doorway": Site(
        [*HALL, box((2.5, 2.6), (-1.5, -0.35), (0, 2.6), WALL),
         box((2.5, 2.6), (0.35, 1.5), (0, 2.6), WALL),
         box((2.5, 2.6), (-0.35, 0.35), (2, 2.6), WALL)],
        there_and_back(),
        free=[((1.5, 3.5), (-0.25, 0.25))],
        doorways=[(2.55, 0, 0.6)],
        barriers=[((2.4, 2.7), (0.4, 1)), ((2.4, 2.7), (-1, -0.4))],
    ),
    "legs": Site(
        [*HALL, *(box(*around(*leg, 0.0125), (0, 0.45), CHAIR) for leg in LEGS)],
        there_and_back(),
        free=[((1.5, 3.5), (-0.6, 0.3))],
        things=[around(*leg) for leg in LEGS],
    ),
    "table and shelf": Site(
        [*HALL, box((2.5, 3.3), (0.4, 1.2), (0.7, 0.74), TABLE),
         box((2.5, 3.3), (-1.5, -0.2), (1.6, 1.64), CABINET)],
        there_and_back(),
        free=[((2, 3.5), (-0.7, 0.25))],
        never_free=[((2.65, 3.15), (0.55, 1.05))],
        things=[((2.5, 3.3), (0.4, 1.2))],
    ),
    "black furniture": Site(
        [*HALL, box((2.3, 2.9), (0.35, 0.95), (0, 0.6), BLACK)],
        there_and_back(),
        free=[((1.5, 3.5), (-0.6, 0.15))],
        never_free=[((2.45, 2.75), (0.5, 0.8))],
    ),
    "holes in the floor": Site(
        [*HALL, *(box(*around(x, y, reach), (0, 0.002), BLACK)
                  for x, y, reach in [(1.8, 0.4, 0.05), (2.4, -0.35, 0.1), (3, 0.3, 0.2)])],
        there_and_back(),
        free=[((1.5, 3.5), (-0.6, 0.6))],
    ),
}  # fmt: skip
