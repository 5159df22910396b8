"""Turns voxels into surfels: oriented discs on a smooth surface, without crumbs."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from pvmap.common.compiling import jit
from pvmap.export.splatting import turned
from pvmap.mapping.voxels.arrays import Voxels, cube_keys

SAMPLED = 10_000
MIN_PART = 100  # voxels
KEY_STEPS = (1 << 42, 1 << 21, 1)  # between the keys of neighbouring cubes, along each axis


class Surfels(NamedTuple):
    """A disc for each voxel, in a frame whose z is up."""

    points: np.ndarray
    normals: np.ndarray  # of unit length, or zero
    colours: np.ndarray  # (n, 3) uint8 RGB
    labels: np.ndarray
    objects: np.ndarray
    keys: np.ndarray  # of the voxels' cubes, ascending

    @classmethod
    def of(cls, voxels: Voxels, voxel_m: float, R_level_map: np.ndarray) -> Self:
        keys = cube_keys(voxels.centres, voxel_m)
        columns = voxels.centres, voxels.normals, voxels.colours, voxels.labels, voxels.objects
        points, normals, *rest = cls(*columns, keys).at(np.argsort(keys))
        points, normals = turned(R_level_map, points), turned(R_level_map, normals)
        starts, rows = _neighbours(rest[-1])
        for _ in range(2):
            points, normals = _smoothed(points, normals, starts, rows)
        return cls(points, normals, *rest)

    def at(self, rows: np.ndarray) -> Self:
        return type(self)(*(column.take(rows, axis=0) for column in self))

    def where(self, mask: np.ndarray) -> Self:
        return self if mask.all() else self.at(np.flatnonzero(mask))

    def sample(self) -> Self:
        return self.at(np.arange(0, len(self.keys), len(self.keys) // SAMPLED + 1))

    def without_crumbs(self) -> Self:
        """Drops the small connected parts, unless the map is so sparse that it consists of such."""
        starts, rows = _neighbours(self.keys)
        graph = csr_array((np.ones(len(rows)), rows, starts), (len(self.keys),) * 2)
        parts = connected_components(graph, connection="strong")[1]
        is_large = np.bincount(parts)[parts] >= MIN_PART
        return self.where(is_large) if is_large.mean() > 0.8 else self


@jit()
def _neighbours(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns, as compressed rows, which of the 27 cubes around each are among the sorted keys."""
    starts, rows = np.zeros(len(keys) + 1, np.int32), np.empty(27 * len(keys), np.int32)
    firsts, count = np.zeros(9, np.int64), 0  # of the nine columns along z, which only advance
    for i, key in enumerate(keys):
        for column in range(9):
            middle = key + (column // 3 - 1) * KEY_STEPS[0] + (column % 3 - 1) * KEY_STEPS[1]
            first = firsts[column]
            while first < len(keys) and keys[first] < middle - 1:
                first += 1
            firsts[column] = first
            for j in range(first, min(first + 3, len(keys))):
                rows[count] = j
                count += keys[j] <= middle + 1
        starts[i + 1] = count
    return starts, rows[:count]


@jit(fastmath=True, error_model="numpy")
def _smoothed(
    points: np.ndarray, normals: np.ndarray, starts: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Averages normals on each side of a surface, and moves points onto their neighbours' plane."""
    moved, means = np.empty_like(points), np.empty_like(normals)
    for i in range(len(points)):
        x = y = z = dx = dy = dz = count = np.float32(0)
        for k in range(starts[i], starts[i + 1]):
            j = np.uint32(rows[k])
            nx, ny, nz = normals[j, 0], normals[j, 1], normals[j, 2]
            if nx * normals[i, 0] + ny * normals[i, 1] + nz * normals[i, 2] >= 0:
                x, y, z, count = x + nx, y + ny, z + nz, count + np.float32(1)
                dx += points[j, 0] - points[i, 0]
                dy += points[j, 1] - points[i, 1]
                dz += points[j, 2] - points[i, 2]
        length = max(np.sqrt(x * x + y * y + z * z), np.float32(1e-6))
        height = (x * dx + y * dy + z * dz) / (length * count)
        for axis, part in enumerate((x, y, z)):
            means[i, axis] = part / length
            moved[i, axis] = points[i, axis] + height * means[i, axis]
    return moved, means
