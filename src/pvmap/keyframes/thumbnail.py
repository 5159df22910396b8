"""Cheap measures of what a frame would add to the map: its novelty and its sharpness."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from pvmap.common.compiling import jit
from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame, thinned_size
from pvmap.geometry.poses import Pose

THUMBNAIL_PIXELS = 80 * 64
DEPTH_TOLERANCE = 0.06  # of the depth
WINDOW = np.ones((3, 3), np.uint8)
GREY_TOLERANCE = 0.5  # in log brightness, after compensating for exposure
DARK_GREY = np.float32(20)  # added before the logarithm, which would magnify the noise in shadows


class Comparison(NamedTuple):
    """The shares of a view that differ from an older one."""

    outside: float
    changed: float
    appeared: float  # as a solid patch in space that was empty, which parallax cannot explain


@dataclass(frozen=True, eq=False)
class Thumbnail:
    """A tiny copy of a frame's depth and brightness, with its pose, for comparing views."""

    stamp_ns: int
    pose: Pose
    camera: Camera
    depth: np.ndarray
    log_grey: np.ndarray

    @classmethod
    def of(cls, frame: Frame, pose: Pose) -> "Thumbnail":
        size = thinned_size(frame.depth, THUMBNAIL_PIXELS)
        depth = cv2.resize(frame.depth, size, interpolation=cv2.INTER_NEAREST)
        log_grey = np.log(cv2.resize(frame.grey, size, interpolation=cv2.INTER_AREA) + DARK_GREY)
        return cls(frame.stamp_ns, pose, frame.camera.subsampled(*size), depth, log_grey)

    def arrays(self) -> dict[str, np.ndarray]:
        view = {"pose": self.pose, "pinhole": self.camera.pinhole}
        images = {"depth": self.depth, "log_grey": self.log_grey}
        return {"stamp_ns": np.array([self.stamp_ns]), **view, **images}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Thumbnail":
        depth, stamp_ns = arrays["depth"], arrays["stamp_ns"].item()
        camera = Camera(*depth.shape[::-1], *arrays["pinhole"].tolist())
        return cls(stamp_ns, arrays["pose"], camera, depth, arrays["log_grey"])

    def compared_with(self, old: "Thumbnail") -> Comparison:
        """Reprojects the points into `old`, and compares them there in depth and in brightness."""
        points = self.points_in(np.linalg.inv(old.pose))
        ours, at, depths = _projected(points, self.depth, old.camera.pinhole, *old.depth.shape)
        if not len(ours):
            return Comparison(float(self.depth.any()), 0.0, 0.0)
        nearest, furthest, darkest, brightest = (limit[at] for limit in old._ranges)
        moved = np.maximum(nearest - depths, depths - furthest) > DEPTH_TOLERANCE * depths
        greys = self.log_grey.ravel()[ours]
        greys -= np.sort(greys - old.log_grey.ravel()[at])[len(at) // 2]
        differs = np.maximum(darkest - greys, greys - brightest) > GREY_TOLERANCE
        is_nearer = np.zeros(self.depth.shape, np.uint8)
        is_nearer.ravel()[ours] = nearest > (1 + DEPTH_TOLERANCE) * depths
        appeared = cv2.morphologyEx(is_nearer, cv2.MORPH_OPEN, WINDOW)
        changed, size = np.count_nonzero((moved & (furthest > 0)) | differs), self.depth.size
        outside = 1 - len(ours) / np.count_nonzero(self.depth)
        return Comparison(outside, changed / size, np.count_nonzero(appeared) / size)

    def points_in(self, T_other_odom: Pose) -> np.ndarray:
        """Returns the organised cloud in another frame."""
        return cv2.transform(self._points, (T_other_odom @ self.pose)[:3])

    @cached_property
    def _points(self) -> np.ndarray:
        return self.camera.back_project(self.depth)

    @cached_property
    def _ranges(self) -> list[np.ndarray]:
        """The least and greatest depth and brightness in each pixel's window, flattened."""
        images, limits = (self.depth, self.log_grey), (cv2.erode, cv2.dilate)
        return [limit(image, WINDOW).ravel() for image in images for limit in limits]


def sharpness(grey: np.ndarray) -> float:
    """Returns the ratio of fine to coarse detail, in the direction where it is lowest.

    Motion blur removes fine detail along one direction only.
    """
    ratios = []
    for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)):
        centre, near, far = (
            grey[step * down :, 4 + step * right :][: len(grey) - 4, : grey.shape[1] - 8]
            for step in (0, 1, 4)
        )
        fine, coarse = (cv2.norm(centre, other, cv2.NORM_L2SQR) for other in (near, far))
        ratios.append(fine / (coarse + 1))
    return min(ratios)


@jit(error_model="numpy")
def _projected(
    points: np.ndarray, depth: np.ndarray, pinhole: np.ndarray, height: int, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the measured pixels whose points fall in another image, where, and how deep."""
    (fx, fy, cx, cy), count, flat = pinhole, 0, points.reshape(-1, 3)
    pixels, depths = np.empty((2, depth.size), np.int64), np.empty(depth.size, np.float32)
    for i, reading in enumerate(depth.flat):
        x, y, z = flat[i, 0], flat[i, 1], flat[i, 2]
        u, v = fx * x / z + cx + 0.5, fy * y / z + cy + 0.5
        if reading > 0 and z > 0 and 0 <= u < width and 0 <= v < height:
            pixels[0, count], pixels[1, count], depths[count] = i, int(v) * width + int(u), z
            count += 1
    return pixels[0, :count], pixels[1, :count], depths[:count]
