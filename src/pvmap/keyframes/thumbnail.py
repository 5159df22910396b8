"""Quick measures of what a frame would add to the map."""

from dataclasses import dataclass

import cv2
import numpy as np

from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame, thinned_size
from pvmap.geometry.poses import Pose, transform

THUMBNAIL_PIXELS = 80 * 64
SAME_DEPTH = 0.06  # of the depth
SAME_GREY = 0.5  # in the logarithm, once exposure is allowed for


@dataclass(frozen=True, eq=False)
class Thumbnail:
    """A frame, small enough to compare with another in no time."""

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
        images = {"depth": self.depth, "log_grey": self.log_grey}
        return {
            "stamp_ns": np.array([self.stamp_ns]),
            "pose": self.pose,
            "pinhole": self.camera.pinhole,
        } | images

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Thumbnail":
        depth, stamp_ns = arrays["depth"], arrays["stamp_ns"].item()
        camera = Camera(*depth.shape[::-1], *arrays["pinhole"].tolist())
        return cls(stamp_ns, arrays["pose"], camera, depth, arrays["log_grey"])

    def news_since(self, old: "Thumbnail") -> tuple[float, float]:
        """The shares of this view that lie outside the old one, and that differ from it."""
        measured = self.depth > 0
        points = self.camera.back_project(self.depth)[measured]
        points = transform(np.linalg.inv(old.pose) @ self.pose, points)
        points[:, 2] = np.maximum(points[:, 2], 1e-3)
        u, v = np.rint(old.camera.project(points)).astype(int).T
        inside = (u >= 0) & (u < old.camera.width) & (v >= 0) & (v < old.camera.height)
        if not inside.any():
            return float(measured.any()), 0.0
        at = v[inside], u[inside]
        moved = _departure(points[inside, 2], old.depth, at) > SAME_DEPTH * points[inside, 2]
        greys = self.log_grey[measured][inside]
        greys -= np.median(greys - old.log_grey[at])
        changed = moved | (_departure(greys, old.log_grey, at) > SAME_GREY)
        return 1 - float(inside.mean()), np.count_nonzero(changed) / self.depth.size


def sharpness(grey: np.ndarray) -> float:
    """Fine against coarse detail, along the direction in which that is least: blur smears it."""
    image, ratios = grey.astype(np.float32), []
    for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)):
        centre, near, far = (
            image[step * down :, 4 + step * right :][: len(image) - 4, : image.shape[1] - 8]
            for step in (0, 1, 4)
        )
        fine, coarse = (cv2.norm(centre, other, cv2.NORM_L2SQR) for other in (near, far))
        ratios.append(fine / (coarse + 1))
    return min(ratios)


def _departure(values: np.ndarray, image: np.ndarray, at: tuple[np.ndarray, ...]) -> np.ndarray:
    """How far the values are outside the range of the image around their pixels."""
    window = np.ones((3, 3))
    low, high = cv2.erode(image, window)[at], cv2.dilate(image, window)[at]
    return np.maximum(low - values, values - high) * (high > 0)
