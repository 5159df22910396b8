"""Random furnished flats with their true rooms, and a walk through each."""

from dataclasses import dataclass, replace
from itertools import combinations, pairwise

import cv2
import numpy as np
from mapping.maps import labelled
from scenes import (
    CABINET,
    CHAIR,
    FLOOR,
    HEIGHT_M,
    TABLE,
    WALL,
    box,
    camera_pose,
    room,
    stereo_like,
    walk,
)
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from pvmap.geometry.poses import make_pose

DOOR, CORRIDOR = 8, 0  # a label; and the number of the room
DOOR_HEIGHT_M, PIXEL_M = 2.05, 0.02

# A bedroom and a living room, with a door of 0.9 m between them, and views from within both.
BED, SOFA = 4, 6
TWO_ROOMS = [
    *room((-3, 3), (-1.5, 1.5)),
    *(box((-0.05, 0.05), y, (0, HEIGHT_M), WALL) for y in [(-1.5, -0.45), (0.45, 1.5)]),
    box((-3, -1.2), (0.6, 1.5), (0, 0.5), BED),
    box((1.2, 3), (0.7, 1.5), (0, 0.8), SOFA),
]
IN_TWO_ROOMS = [
    camera_pose(x, -0.3, 1.3, left, 30) for x in (-1.5, 1.5) for left in range(180, 540, 45)
]


@dataclass
class Cell:
    """A rectangle between the walls' middles, as ranges of x and y. A room has one or two."""

    ranges: np.ndarray
    room: int

    @property
    def centre(self):
        return self.ranges.mean(axis=1)


@dataclass
class Opening:
    """A gap in the wall between two cells, which is passed along `axis` at the place `at`."""

    cells: tuple[int, int]
    axis: int
    at: float
    span: np.ndarray

    @property
    def middle(self):
        return np.roll([self.at, self.span.mean()], self.axis)


class Flat:
    """Rooms of 1.8 to 6 m a side, some L-shaped, mostly along a straight or bent corridor."""

    def __init__(self, seed):
        self._random = random = np.random.default_rng(seed)
        self.wall_m = random.uniform(0.08, 0.25)
        self.cells = self._layout()
        self.openings = self._openings()
        self.walls = [each for index in range(len(self.cells)) for each in self._walls(index)]
        floors = [box(*cell.ranges, (-0.1, 0), FLOOR) for cell in self.cells]
        self.boxes = [*floors, *self.walls, *self._doors(), *self._furniture()]
        turn = Rotation.from_euler("z", random.uniform(0, 360), degrees=True)
        self.T_map_flat = make_pose((*random.uniform(-5, 5, 2), 0), turn)

    def keyframes(self):
        """Yields the labelled views and poses of a walk that turns round once in each cell."""
        height_m, down = (1.3, 25) if self._random.random() < 0.6 else (0.5, 0)  # or a robot's
        stops, left = [], 0.0
        for (place, is_first), (following, _) in pairwise(self._tour(0, {0})):
            ahead = np.degrees(np.arctan2(*(following - place)[::-1]))
            turns = [left + 120, left + 240, left] * is_first
            stops += [camera_pose(*place, height_m, each, down) for each in (left, *turns, ahead)]
            left = ahead
        is_stereo = self._random.random() < 0.5
        for index, pose in enumerate(walk(stops, step_m=0.9, step_degrees=45)):
            seen = labelled(self.boxes, pose, index)
            if is_stereo:
                frame = replace(seen.frame, depth=stereo_like(seen.frame.depth, index))
                seen = replace(seen, frame=frame)
            yield seen, self.T_map_flat @ pose

    def ious(self, rooms):
        """Returns for each true room its IoU and its match, when rooms are matched one to one."""
        true = self._true_rooms()
        found = [self._drawn(each.rings, true[0].shape) for each in rooms]
        ious = np.zeros((len(true), len(true) + len(found)))  # a room may find no match
        for row, ours in enumerate(true):
            ious[row, : len(found)] = [(ours & each).sum() / (ours | each).sum() for each in found]
        pairs = zip(*linear_sum_assignment(ious, maximize=True), strict=True)
        return [(ious[pair], rooms[pair[1]] if ious[pair] else None) for pair in pairs]

    def _layout(self):
        random = self._random
        length, width = random.uniform(7, 13), random.uniform(1.0, 1.7) + self.wall_m
        width *= random.random() < 0.8  # or the rooms lead to each other
        cells = [Cell(np.array([(0, length), (0, width)]), CORRIDOR)] if width else []
        for rows in (width, width + random.uniform(2.6, 5.5)), (-random.uniform(2.6, 5.5), 0):
            sizes = random.uniform(2.2, 5.5, max(round(length / random.uniform(3, 4.5)), 2))
            ends = np.append(0, np.cumsum(1.9 + sizes / sizes.sum() * (length - 1.9 * len(sizes))))
            for columns in pairwise(ends):
                cells.append(Cell(np.array([columns, rows]), len(cells) + 1))
        low, high = cells[-1].ranges[1, 0], max(cell.ranges[1, 1] for cell in cells)
        ending = random.choice(["none", "bend", "hall", "L room"])
        if width and ending == "bend":
            cells.append(Cell(np.array([(length, length + width), (low, width)]), CORRIDOR))
            columns = length + width, length + width + random.uniform(2.5, 4.5)
            cells.append(Cell(np.array([columns, (low, width)]), len(cells) + 1))
        elif ending == "hall":
            columns = length, length + random.uniform(3.5, 6)
            cells.append(Cell(np.array([columns, (low / 2, high)]), len(cells) + 1))
        elif ending == "L room":
            columns, rows = (length, length + random.uniform(2.2, 4)), (low, random.uniform(2, 3))
            cells.append(Cell(np.array([columns, rows]), cells[-1].room))
        return cells

    def _openings(self):
        """Opens the walls within a room, and joins the rooms by doors, to the corridor first."""
        random, shared, openings = self._random, [], []
        for (i, ours), (j, theirs) in combinations(enumerate(self.cells), 2):
            lows, highs = np.array([ours.ranges, theirs.ranges]).T
            common = np.column_stack([lows.max(axis=1), highs.min(axis=1)])
            if len(axes := np.flatnonzero(np.isclose(*common.T))) == 1:
                span = common[1 - axes[0]] + np.array([0.5, -0.5]) * self.wall_m
                order = ours.room != theirs.room, ours.room != CORRIDOR, random.random()
                shared.append((order, Opening((i, j), axes[0], common[axes[0], 0], span)))
        groups = np.arange(len(self.cells))
        for (is_door, *_), opening in sorted(shared, key=lambda each: each[0]):
            (low, high), (ours, theirs) = opening.span, groups[list(opening.cells)]
            if high - low >= 0.9 and (ours != theirs or random.random() < 0.15):
                width = min(random.uniform(0.7, 1.2), high - low - 0.1)
                start = random.uniform(low + 0.05, high - 0.05 - width + 1e-9)
                opening.span = np.array([start, start + width]) if is_door else opening.span
                groups[groups == ours] = theirs
                openings.append(opening)
        return openings

    def _walls(self, index):
        """Yields the halves of the walls that lie within a cell."""
        ranges = self.cells[index].ranges
        for axis, side in np.ndindex(2, 2):
            at, (low, high) = ranges[axis, side], ranges[1 - axis]
            across = sorted([at, at + (0.5 - side) * self.wall_m])
            gaps = [o for o in self.openings if index in o.cells and o.axis == axis]
            ends = sorted([low, high, *(e for o in gaps if np.isclose(o.at, at) for e in o.span)])
            for along in np.reshape(ends, (-1, 2)):
                yield box(*np.roll([across, along], axis, 0), (0, HEIGHT_M), WALL)

    def _doors(self):
        """Yields the lintels, and a leaf that stands open for some."""
        for door in self.openings:
            ours, theirs = (self.cells[index] for index in door.cells)
            if ours.room != theirs.room:
                across = door.at + np.array([-0.5, 0.5]) * self.wall_m
                ranges = np.roll([across, door.span], door.axis, 0)
                yield box(*ranges, (DOOR_HEIGHT_M, HEIGHT_M), WALL)
                if self._random.random() < 0.4:
                    end = door.at + np.sign(theirs.centre[door.axis] - door.at) * 0.85
                    leaf = sorted([door.at, end]), door.span[0] + np.array([-0.04, 0])
                    yield box(*np.roll(leaf, door.axis, 0), (0, DOOR_HEIGHT_M), DOOR)

    def _furniture(self):
        """Yields wardrobes and low pieces along the walls, and some that stand free."""
        random, ways = self._random, [place for place, _ in self._tour(0, {0})]
        path = np.vstack([np.linspace(*pair, 30) for pair in pairwise(ways)])
        for cell in self.cells:
            inner = cell.ranges + np.array([0.5, -0.5]) * self.wall_m
            for _ in range(round(np.diff(inner).prod() / 2) * (cell.room != CORRIDOR)):
                axis, is_tall = random.integers(2), random.random() < 0.3
                depth = random.uniform(0.3, 0.65 if is_tall else 1.4)
                size = np.roll([depth, random.uniform(0.5, 1.8)], axis)
                shares = random.uniform(-0.2, 1.2, 2).clip(0, 1)
                shares[axis] = shares[axis].round() if is_tall or random.random() < 0.7 else 0.5
                low = inner[:, 0] + shares * (slack := inner[:, 1] - inner[:, 0] - size)
                gaps = np.linalg.norm(path - path.clip(low, low + size), axis=1)
                if slack.min() > 0 and gaps.min() > 0.5:
                    height = random.uniform(1.5, 2.1) if is_tall else random.uniform(0.4, 1.0)
                    label = CABINET if is_tall else random.choice([TABLE, CHAIR])
                    yield box(*np.column_stack([low, low + size]), (0, height), label)

    def _tour(self, index, visited):
        """Returns the stops of a walk from a cell and back, each with whether to look round."""
        stops = [(self.cells[index].centre, True)]
        for opening in sorted(self.openings, key=lambda opening: opening.middle.sum()):
            if index in opening.cells and (other := sum(opening.cells) - index) not in visited:
                visited.add(other)
                way, ahead = [], np.roll([1, 0], opening.axis)
                for cell in self.cells[index], self.cells[other]:
                    step_m = np.clip((cell.centre - opening.middle) @ ahead, -1.1, 1.1)
                    way.append((opening.middle + step_m * ahead, False))
                stops += [*way, *self._tour(other, visited), *way[::-1]]
        return [*stops, (self.cells[index].centre, False)]

    def _true_rooms(self):
        """Returns a mask of the floor between the walls for each room, by its number."""
        ranges = np.array([cell.ranges for cell in self.cells])
        self._corner = ranges[..., 0].min(axis=0) - 2
        owners = np.full(
            ((ranges[..., 1].max(axis=0) + 2 - self._corner) / PIXEL_M).astype(int), -1
        )
        walls = [(np.reshape(wall[:6], (2, 3)).T[:2], -1) for wall in self.walls]
        for area, owner in [(cell.ranges, cell.room) for cell in self.cells] + walls:
            x, y = np.rint((area - self._corner[:, None]) / PIXEL_M).astype(int)
            owners[slice(*x), slice(*y)] = owner
        return [number == owners.T for number in np.unique(owners)[1:]]

    def _drawn(self, rings, shape):
        places = ((ring - self.T_map_flat[:2, 3]) @ self.T_map_flat[:2, :2] for ring in rings)
        pixels = [
            np.rint((each - self._corner) / PIXEL_M - 0.5).astype(np.int32) for each in places
        ]
        return cv2.fillPoly(np.zeros(shape, np.uint8), pixels, 1) > 0
