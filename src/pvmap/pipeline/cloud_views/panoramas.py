"""Coarse views all round a place, from which the worth of any view from there is estimated."""

from typing import NamedTuple, Self

import numpy as np

from pvmap.export.splatting import looking, splat
from pvmap.pipeline.cloud_views.rendering import CAMERA

TARGET_M, RANGE_M = 0.12, 5.0  # between the points that are to be seen, and to the furthest
GOOD_DISTANCES_M = 2.0, 3.5  # from nearer a cloud is blurred, and from further things are small
SLACK_PIXELS, MIN_COSINE = 1.5, 0.3  # for the test of visibility

# The projection is Mercator's, in which discs stay round.
WIDTH, HEIGHT, HORIZON = 96, 42, 18
PIXELS_A_RADIAN = WIDTH / (2 * np.pi)
YAWS, PITCHES = np.mgrid[0:360:20, -20:50:15].reshape(2, -1)  # in degrees; pitch is downwards
ROTATIONS = np.array(list(map(looking, np.radians(YAWS), np.radians(PITCHES))))


def _fields_of_view() -> tuple[np.ndarray, np.ndarray]:
    """Returns which of a panorama's pixels each direction shows, and each pixel's solid angle."""
    v, u = np.indices((HEIGHT, WIDTH)).reshape(2, -1) + 0.5
    rise, yaw = (HORIZON - v) / PIXELS_A_RADIAN, u / PIXELS_A_RADIAN - np.pi
    x, y, z = np.moveaxis(ROTATIONS @ [np.cos(yaw), np.sin(yaw), np.sinh(rise)], 1, 0)
    is_shown = (np.abs(x) < z * CAMERA.cx / CAMERA.fx) & (np.abs(y) < z * CAMERA.cy / CAMERA.fy)
    return is_shown.astype(np.float32), np.cosh(rise, dtype=np.float32) ** -2


FIELDS, SOLID_ANGLES = _fields_of_view()
OVERLAPS = (FIELDS @ FIELDS.T / FIELDS.sum(axis=1, keepdims=True)) ** 2


class Panorama(NamedTuple):
    """The target points that are visible from one place."""

    place: np.ndarray
    targets: np.ndarray  # their rows
    pixels: np.ndarray  # as flat indices
    cosines: np.ndarray  # between ray and normal, whose sign tells the side that is seen
    distances_m: np.ndarray
    filled: np.ndarray  # for each direction, the share of its view that is not empty
    height_m: float  # above the lowest target

    @classmethod
    def of(cls, place: np.ndarray, points: np.ndarray, normals: np.ndarray) -> Self:
        offsets = points - place
        level_m = np.hypot(offsets[:, 0], offsets[:, 1]) + 1e-6
        v = HORIZON - PIXELS_A_RADIAN * np.arcsinh(offsets[:, 2] / level_m)
        rows = np.flatnonzero((level_m < RANGE_M) & (v >= 0) & (v < HEIGHT))
        (x, y, z), (a, b, c), v, level_m = offsets[rows].T, normals[rows].T, v[rows], level_m[rows]
        u = (PIXELS_A_RADIAN * (np.arctan2(y, x) + np.pi)).clip(0, WIDTH - 0.01)
        distances_m, outwards = np.hypot(level_m, z), (a * x + b * y) / level_m
        down, cosines = np.array([outwards * z - c * level_m, outwards * level_m + c * z])
        facing = np.column_stack([(b * x - a * y) / level_m, down, cosines])
        facing[:, 1:] /= distances_m[:, None]
        places, radii = np.column_stack([u, v, distances_m]), TARGET_M * PIXELS_A_RADIAN / level_m
        sums = splat(places, facing, distances_m[:, None], radii, (WIDTH, HEIGHT))
        coverage, fronts_m = sums.reshape(-1, 2).T
        pixels, cosines = v.astype(np.int16) * WIDTH + u.astype(np.int16), facing[:, 2]
        slack = 1 + SLACK_PIXELS / PIXELS_A_RADIAN / np.maximum(np.abs(cosines), MIN_COSINE)
        seen = distances_m * coverage[pixels] < slack * fronts_m[pixels]
        filled = FIELDS @ (np.minimum(2 * coverage, 1) * SOLID_ANGLES) / (FIELDS @ SOLID_ANGLES)
        visible = rows[seen].astype(np.int32), pixels[seen], cosines[seen], distances_m[seen]
        return cls(place, *visible, filled, float(-z[seen].min(initial=0)))

    @property
    def quality(self) -> np.ndarray:
        return view_quality(self.cosines, self.distances_m)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Returns for each direction the sum of the values of the targets in its view."""
        return FIELDS @ np.bincount(self.pixels, values, WIDTH * HEIGHT).astype(np.float32)

    def means(self, values: np.ndarray) -> np.ndarray:
        """Returns for each direction the mean of the targets' values, by their area in the view."""
        areas = np.abs(self.cosines) / self.distances_m**2
        return self.totals(areas * values) / (self.totals(areas) + 1e-9)


def view_quality(cosines: np.ndarray, distances_m: np.ndarray) -> np.ndarray:
    """Returns how well surfaces are seen at these angles of incidence and distances, up to 1."""
    near_m, far_m = GOOD_DISTANCES_M
    by_distance = np.minimum(distances_m / near_m, far_m / distances_m).clip(max=1) ** 2
    return np.sqrt(np.abs(cosines)) * by_distance
