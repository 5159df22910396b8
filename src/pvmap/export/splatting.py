"""Renders oriented discs by surface splatting (Zwicker et al., 2001)."""

from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from pvmap.common.compiling import jit

BACKGROUND = (22, 25, 31)
RADIUS_VOXELS, MIN_RADIUS = 1.2, 1.3  # the latter in pixels, so that no disc falls between them
MIN_FACING = 0.45  # a disc that is seen edge-on is still so wide
OPACITY = 1.6  # at a disc's centre; over one, so that a sheet of them hides what is behind
FRACTION_BITS = 4  # of the positions that OpenCV draws at
MIN_SPAN_VOXELS = 40  # so that a tiny map is not blown up to fill the picture


class View(NamedTuple):
    """A parallel projection. The rotation's rows point right, down and into the picture."""

    rotation: np.ndarray
    centre: np.ndarray  # what is in the middle of the picture, along those axes
    pixels_per_m: float
    size: tuple[int, int]

    @classmethod
    def fitted(
        cls, rotation: np.ndarray, points: np.ndarray, voxel_m: float, room: tuple[int, int]
    ) -> Self:
        """Returns the closest view of all the points' discs. It is only as high as they need."""
        along_axes = turned(rotation, points).T
        low, high = np.array([(each.min(), each.max()) for each in along_axes], float).T
        spans_m = np.maximum((high - low)[:2] + 4 * voxel_m, MIN_SPAN_VOXELS * voxel_m)
        pixels_per_m = float(np.min((np.array(room) - 6) / spans_m))
        height = int(spans_m[1] * pixels_per_m) + 6
        return cls(rotation, (low + high) / 2, pixels_per_m, (room[0], height))

    def upright_as(self, rotation: np.ndarray) -> Self:
        """Returns this view or its half turn, whichever is nearer to the other rotation."""
        signs = np.array([1, 1, 1] if self.rotation[0] @ rotation[0] >= 0 else [-1, -1, 1])
        return type(self)(signs[:, None] * self.rotation, signs * self.centre, *self[2:])

    def blank(self) -> np.ndarray:
        return np.array(Image.new("RGB", self.size, BACKGROUND))

    def project(self, points: np.ndarray) -> np.ndarray:
        """Returns each point's place from the picture's corner, and its depth, in pixels."""
        corner = self.centre * self.pixels_per_m - np.array([*self.size, 0]) / 2
        return turned(self.pixels_per_m * self.rotation, points) - corner.astype(np.float32)


def looking(azimuth: float, elevation: float) -> np.ndarray:
    """Returns the rotation of a view that faces the azimuth, from so far above the horizon."""
    x, y, level, rise = np.cos(azimuth), np.sin(azimuth), np.cos(elevation), np.sin(elevation)
    return np.array([[y, -x, 0], [-rise * x, -rise * y, -level], [level * x, level * y, -rise]])


def turned(matrix: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Returns `vectors @ matrix.T` in float32. BLAS is slow at it, and leaves threads spinning."""
    return _turned(*(np.ascontiguousarray(each, np.float32) for each in (matrix, vectors)))


def in_fixed_point(pixels: np.ndarray) -> np.ndarray:
    """Converts places from `View.project` for OpenCV's drawing functions."""
    return np.rint((pixels - 0.5) * 2**FRACTION_BITS).astype(np.int32)


def over(backdrop: np.ndarray, *layers: np.ndarray) -> np.ndarray:
    """Lays RGBA images over an RGB one."""
    picture = Image.fromarray(backdrop)
    for layer in map(Image.fromarray, layers):
        picture.paste(layer, mask=layer)
    return np.array(picture)


def render(
    view: View, points: np.ndarray, normals: np.ndarray, colours: np.ndarray, voxel_m: float
) -> list[np.ndarray]:
    """Returns an RGBA image for each three columns of the colours."""
    radii = np.full(len(points), RADIUS_VOXELS * voxel_m * view.pixels_per_m)
    sums = splat(view.project(points), turned(view.rotation, normals), colours, radii, view.size)
    return [_resolved(sums, first) for first in range(1, sums.shape[2], 3)]


def splat(
    pixels: np.ndarray,
    normals: np.ndarray,
    values: np.ndarray,
    radii: np.ndarray,
    size: tuple[int, int],
    opacity: float = OPACITY,
) -> np.ndarray:
    """Returns an image of the projected discs' coverage, and of each of their values times that."""
    sums = np.zeros((*size[::-1], 1 + values.shape[1]), np.float32)
    discs, order = np.hstack([pixels, normals, values], dtype=np.float32), np.argsort(pixels[:, 2])
    radii = np.maximum(radii[order], MIN_RADIUS, dtype=float)
    _splat(discs.take(order, axis=0), radii, opacity, sums)
    return sums


@jit(fastmath=True)
def _turned(matrix: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    products = np.empty_like(vectors)
    for i in range(len(vectors)):
        x, y, z = vectors[i, 0], vectors[i, 1], vectors[i, 2]
        for axis in range(3):
            products[i, axis] = matrix[axis, 0] * x + matrix[axis, 1] * y + matrix[axis, 2] * z
    return products


@jit(fastmath=True, error_model="numpy")
def _splat(discs: np.ndarray, radii: np.ndarray, opacity: float, sums: np.ndarray) -> None:
    """Adds soft discs, the nearest first, to each pixel's coverage and colours until it is full."""
    height, width, channels = sums.shape
    for i in range(len(discs)):
        x, y, facing, radius = discs[i, 0] - 0.5, discs[i, 1] - 0.5, abs(discs[i, 5]), radii[i]
        slope = 1 / max(facing, MIN_FACING, MIN_RADIUS / radius)
        across, down = slope * discs[i, 3], slope * discs[i, 4]
        for v in range(max(int(y - radius + 1), 0), min(int(y + radius + 1), height)):
            for u in range(max(int(x - radius + 1), 0), min(int(x + radius + 1), width)):
                row, column = np.uint32(v), np.uint32(u)
                uncovered = 1 - sums[row, column, 0]
                if uncovered > 1e-3:
                    rise = across * (u - x) + down * (v - y)
                    inside = 1 - ((u - x) ** 2 + (v - y) ** 2 + rise**2) / radius**2
                    if inside > 0:
                        share = np.float32(min(opacity * inside**2, uncovered))
                        sums[row, column, 0] += share
                        for channel in range(1, channels):
                            sums[row, column, channel] += share * discs[i, 5 + channel]


@jit(fastmath=True, error_model="numpy")
def _resolved(sums: np.ndarray, first: int) -> np.ndarray:
    """Returns three channels as RGBA. Half coverage counts as opaque, which closes pinholes."""
    image = np.zeros((*sums.shape[:2], 4), np.uint8)
    for v in range(sums.shape[0]):
        for u in range(sums.shape[1]):
            if sums[v, u, 0] > 0:
                image[v, u, 3] = 255 * min(2 * sums[v, u, 0], 1)
                for channel in range(3):
                    image[v, u, channel] = min(sums[v, u, first + channel] / sums[v, u, 0], 255)
    return image
