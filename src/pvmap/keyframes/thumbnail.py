"""Cheap measures of what a frame would add to the map: its novelty and its sharpness."""

from dataclasses import dataclass

import cv2
import numpy as np

from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame, thinned_size
from pvmap.geometry.poses import Pose, transform

THUMBNAIL_PIXELS = 80 * 64
DEPTH_TOLERANCE = 0.06  # of the depth
WINDOW = np.ones((3, 3), np.uint8)
GREY_TOLERANCE = 0.5  # in log brightness, after compensating for exposure


@dataclass(frozen=True, eq=False)
class Thumbnail:
    """A tiny copy of a frame's depth and brightness, with its pose, for comparing views."""

    stamp_ns: int
    pose: Pose
    camera: Camera
    depth: np.ndarray
    log_grey: np.ndarray

    @classmethod
    def of(cls, frame: Frame, grey: np.ndarray, pose: Pose) -> "Thumbnail":
        size = thinned_size(frame.depth, THUMBNAIL_PIXELS)
        depth = cv2.resize(frame.depth, size, interpolation=cv2.INTER_NEAREST)
        log_grey = np.log(cv2.resize(grey, size, interpolation=cv2.INTER_AREA) + np.float32(20))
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

    def compared_with(self, old: "Thumbnail") -> tuple[float, float, float]:
        """Returns the shares of this view that are outside `old`, have changed, and have appeared.

        Points are reprojected into `old`, and compared there in depth and in brightness. What has
        appeared is a solid patch in space that `old` saw as empty, which parallax cannot explain.
        """
        measured = self.depth > 0
        points = self.camera.back_project(self.depth)[measured]
        points = transform(np.linalg.inv(old.pose) @ self.pose, points)
        points[:, 2] = np.maximum(points[:, 2], 1e-3)
        u, v = np.rint(old.camera.project(points)).astype(int).T
        inside = (u >= 0) & (u < old.camera.width) & (v >= 0) & (v < old.camera.height)
        if not inside.any():
            return float(measured.any()), 0.0, 0.0
        at = v[inside], u[inside]
        depths = points[inside, 2]
        moved = _distance_outside(depths, old.depth, at) > DEPTH_TOLERANCE * depths
        greys = self.log_grey[measured][inside]
        greys -= np.median(greys - old.log_grey[at])
        changed = moved | (_distance_outside(greys, old.log_grey, at) > GREY_TOLERANCE)
        is_nearer = np.zeros(self.depth.shape, np.uint8)
        is_nearer.ravel()[np.flatnonzero(measured)[inside]] = (
            cv2.erode(old.depth, WINDOW)[at] > (1 + DEPTH_TOLERANCE) * depths
        )
        appeared = cv2.morphologyEx(is_nearer, cv2.MORPH_OPEN, WINDOW)
        size = self.depth.size
        return 1 - float(inside.mean()), np.count_nonzero(changed) / size, appeared.sum() / size


def sharpness(grey: np.ndarray) -> float:
    """Returns the ratio of fine to coarse detail, in the direction where it is lowest.

    Motion blur removes fine detail along one direction only.
    """
    image, ratios = grey.astype(np.float32), []
    for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)):
        centre, near, far = (
            image[step * down :, 4 + step * right :][: len(image) - 4, : image.shape[1] - 8]
            for step in (0, 1, 4)
        )
        fine, coarse = (cv2.norm(centre, other, cv2.NORM_L2SQR) for other in (near, far))
        ratios.append(fine / (coarse + 1))
    return min(ratios)


def _distance_outside(
    values: np.ndarray, image: np.ndarray, at: tuple[np.ndarray, ...]
) -> np.ndarray:
    """Returns how far each value is outside the image's range in its 3x3 window."""
    low, high = cv2.erode(image, WINDOW)[at], cv2.dilate(image, WINDOW)[at]
    return np.maximum(low - values, values - high) * (high > 0)
