"""Label propagation: most keyframes take their labels from earlier ones, and spare the network."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import cv2
import numpy as np

from pvmap.common.compiling import jit
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose, is_within
from pvmap.keyframes.thumbnail import Thumbnail
from pvmap.semantics.labelled_frame import GUESS, LabelledFrame

SOURCES = 10  # odometry drifts, and each takes about 4 MB
COARSE, RANGE_M = (64, 48), 5.0
TOLERANCE_M, TOLERANCE_SHARE = 0.03, 0.03  # of depth, within which two views show one surface
MAX_PARALLAX_DEGREES, MAX_ZOOM = 40, 2.2  # beyond these, the network would see something else
NEED = np.array([1, 0.25, 0.1, 0])  # of another label, after so many
MIN_NEED, PATIENCE_S = 0.4, 4.0  # either calls for the network
SAME_POSE = 0.02, 4.0  # metres, degrees
MIN_APPEARED = 0.02  # of the view
MAX_CHANGED = 0.3  # of what two views share


@dataclass(frozen=True)
class Source:
    """A keyframe that the network labels."""

    frame: Frame
    pose: Pose
    labelled: Callable[[], LabelledFrame]  # it may wait for the network

    @cached_property
    def thumbnail(self) -> Thumbnail:
        return Thumbnail.of(self.frame, self.pose)

    def cells_of(self, points: np.ndarray, pose: Pose, grid: tuple[int, ...]) -> np.ndarray:
        """Returns the cell of a grid that shows each point of a camera at `pose`, or -1."""
        T_source_camera, lens = np.linalg.inv(self.pose) @ pose, self.frame.depth_camera.pinhole
        return _cells(points, T_source_camera, self.frame.depth, lens, grid[0], grid[1])


@dataclass(frozen=True)
class Propagation:
    """A keyframe, and the sources that show parts of it, newest first."""

    keyframe: Frame
    pose: Pose
    sources: Sequence[Source]

    def labelled(self) -> LabelledFrame:
        """Gives each cell the mean probabilities of the sources that show it.

        Any other cell gets those of the nearest such cell, as a guess that the map gives no weight.
        """
        grids = [source.labelled().probabilities for source in self.sources]
        rows, columns, classes = grids[0].shape
        points = _points(self.keyframe, (columns, rows))
        sums, counts = np.zeros((len(points), classes), np.float32), np.zeros(len(points), int)
        for source, grid in zip(self.sources, grids, strict=True):
            cells = source.cells_of(points, self.pose, grid.shape)
            _add(sums, counts, np.ascontiguousarray(grid).reshape(-1, classes), cells)
        probabilities = _means(sums, counts, _nearest(counts.reshape(rows, columns) > 0))
        return replace(
            self.sources[0].labelled(),
            frame=self.keyframe,
            probabilities=probabilities.reshape(rows, columns, classes),
        )


class Propagator:
    """Remembers the keyframes that the network has labelled, and says when it is needed again."""

    def __init__(self) -> None:
        self._sources = deque[Source](maxlen=SOURCES)
        self._last_pose: Pose | None = None

    def add(self, source: Source) -> None:
        self._sources.appendleft(source)
        self._last_pose = source.pose

    def propagation(self, keyframe: Frame, pose: Pose) -> Propagation | None:
        """Returns how the keyframe gets its labels, or None if the network must label it."""
        last_pose, self._last_pose = self._last_pose, pose
        if not self._sources or last_pose is None or is_within(last_pose, pose, *SAME_POSE):
            return None  # the camera has parked, or the scene has changed
        thumbnail = Thumbnail.of(keyframe, pose)
        comparisons = [thumbnail.compared_with(source.thumbnail) for source in self._sources]
        if comparisons[0].appeared >= MIN_APPEARED:  # it may be a person
            return None
        # A source that differs much was taken before a jump in the poses, or a change of the scene.
        sources = [
            source
            for source, (outside, changed, _) in zip(self._sources, comparisons, strict=True)
            if changed < MAX_CHANGED * (1 - outside)
        ]
        points = _points(keyframe, COARSE)
        points = points[(points[:, 2] > 0) & (points[:, 2] < RANGE_M)]
        shown = np.array([source.cells_of(points, pose, COARSE) >= 0 for source in sources])
        if not shown.any():
            return None
        needs = NEED[np.minimum(shown.sum(axis=0), len(NEED) - 1)]
        need = np.average(needs, weights=points[:, 2] ** 2)  # by area, as the map counts voxels
        waited_s = abs(keyframe.stamp_ns - self._sources[0].frame.stamp_ns) / 1e9
        if need / MIN_NEED + (waited_s / PATIENCE_S) ** 2 >= 1:
            return None
        return Propagation(keyframe, pose, list(compress(sources, map(np.any, shown))))


def _points(frame: Frame, size: tuple[int, int]) -> np.ndarray:
    """Returns the point at the centre of each cell of a grid over the picture."""
    depth = cv2.resize(frame.depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
    return frame.camera.resized(*size).back_project(depth).reshape(-1, 3)


def _nearest(is_known: np.ndarray) -> np.ndarray:
    """Returns for each cell the index of the nearest known one, or 0 if there is none."""
    _, numbers = cv2.distanceTransformWithLabels(
        (~is_known).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    cell_of_number = np.zeros(numbers.max() + 1, int)
    cell_of_number[numbers[is_known].astype(int)] = np.flatnonzero(is_known)
    return cell_of_number[numbers.ravel().astype(int)]


@jit(fastmath=True, error_model="numpy")
def _cells(
    points: np.ndarray, T: np.ndarray, depth: np.ndarray, lens: np.ndarray, rows: int, columns: int
) -> np.ndarray:
    (fx, fy, cx, cy), (height, width), cells = lens, depth.shape, np.full(len(points), -1)
    least_cosine = np.cos(np.radians(MAX_PARALLAX_DEGREES))
    for i in range(len(points)):
        px, py, pz = points[i, 0], points[i, 1], points[i, 2]
        a = T[0, 0] * px + T[0, 1] * py + T[0, 2] * pz
        b = T[1, 0] * px + T[1, 1] * py + T[1, 2] * pz
        c = T[2, 0] * px + T[2, 1] * py + T[2, 2] * pz
        x, y, z = a + T[0, 3], b + T[1, 3], c + T[2, 3]
        if not TOLERANCE_M < z < MAX_ZOOM * pz:
            continue
        u, v = fx * x / z + cx + 0.5, fy * y / z + cy + 0.5
        lengths = np.sqrt((a * a + b * b + c * c) * (x * x + y * y + z * z))
        is_alike = a * x + b * y + c * z > least_cosine * lengths
        if is_alike and 0 <= u < width and 0 <= v < height:
            is_shown = abs(depth[int(v), int(u)] - z) < TOLERANCE_M + TOLERANCE_SHARE * z
            cell = int(v * rows / height) * columns + int(u * columns / width)
            cells[i] = cell if is_shown else -1
    return cells


@jit(fastmath=True)
def _add(sums: np.ndarray, counts: np.ndarray, grid: np.ndarray, cells: np.ndarray) -> None:
    for i, cell in enumerate(cells):
        if cell >= 0:
            counts[i] += 1
            for channel in range(sums.shape[1]):
                sums[i, channel] += grid[cell, channel]


@jit(fastmath=True, error_model="numpy")
def _means(sums: np.ndarray, counts: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    means, classes = np.empty_like(sums), sums.shape[1]
    for i, known in enumerate(nearest):
        share = 1.0 if counts[i] else GUESS if counts[known] else 0.0
        gain, rest = np.float32(share / max(counts[known], 1)), np.float32((1 - share) / classes)
        for channel in range(classes):
            means[i, channel] = gain * sums[known, channel] + rest
    return means
