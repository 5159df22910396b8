"""The pinhole camera with skew and lens distortion (the paper's equation 5)."""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from pvmap.errors import InputError

UNDISTORT_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-8)


@dataclass(frozen=True)
class Camera:
    """A pinhole camera with optional skew and lens distortion.

    Points are in the optical frame: x right, y down, z forward. Pixel centres are integers.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    skew: float = 0.0
    distortion: tuple[float, ...] = ()  # OpenCV's order; empty for a rectified image

    @property
    def matrix(self) -> np.ndarray:
        """The 3x3 intrinsic matrix, K."""
        return np.array([[self.fx, self.skew, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def pinhole(self) -> np.ndarray:
        """The array (fx, fy, cx, cy), which is how compiled kernels and files take a camera."""
        return np.array([self.fx, self.fy, self.cx, self.cy], float)

    @property
    def rectified(self) -> "Camera":
        """The same camera without skew or distortion."""
        return replace(self, skew=0.0, distortion=())

    def has_size_of(self, image: np.ndarray) -> bool:
        return image.shape[:2] == (self.height, self.width)

    def check_size_of(self, image: np.ndarray, kind: str) -> None:
        if not self.has_size_of(image):
            raise InputError(
                f"The {kind} image is {image.shape[1]}x{image.shape[0]}, but the calibration is "
                f"for {self.width}x{self.height}. Give the calibration at this size."
            )

    def subsampled(self, width: int, height: int) -> "Camera":
        """Returns the camera of an image resized by picking pixels (nearest neighbour).

        At half size, the pixel (u, v) is the old (2u, 2v).
        """
        x, y = width / self.width, height / self.height
        return Camera(
            width, height, self.fx * x, self.fy * y, self.cx * x, self.cy * y,
            self.skew * x, self.distortion,
        )  # fmt: skip

    def resized(self, width: int, height: int) -> "Camera":
        """Returns the camera of an image resized by averaging, whose borders stay in place."""
        picked = self.subsampled(width, height)
        cx = picked.cx + (width / self.width - 1) / 2
        cy = picked.cy + (height / self.height - 1) / 2
        return replace(picked, cx=cx, cy=cy)

    def project(self, points: np.ndarray) -> np.ndarray:
        """Returns the pixels (..., 2) at which the points (..., 3) appear."""
        plane = points[..., :2] / points[..., 2:]
        if self.distortion:  # cv2.projectPoints would make 240 bytes of derivatives for each point
            k1, k2, p1, p2, k3, k4, k5, k6 = (*self.distortion, 0, 0, 0, 0)[:8]
            x, y = np.moveaxis(plane, -1, 0)
            r2 = x * x + y * y
            radial = np.polyval([k3, k2, k1, 1], r2) / np.polyval([k6, k5, k4, 1], r2)
            plane = plane * (radial + 2 * (p1 * y + p2 * x))[..., None] + r2[..., None] * (p2, p1)
        return plane @ self.matrix[:2, :2].T + (self.cx, self.cy)

    def back_project(self, depth: np.ndarray) -> np.ndarray:
        """Returns a depth image's points (height, width, 3). Depth 0 gives the origin."""
        return _rays(self) * depth[..., None]


@lru_cache(maxsize=16)
def _rays(camera: Camera) -> np.ndarray:
    """Returns each pixel's undistorted ray, scaled to z = 1."""
    v, u = np.indices((camera.height, camera.width))
    rays = np.stack([u, v, np.ones_like(u)], axis=-1) @ np.linalg.inv(camera.matrix).T
    if camera.distortion:
        distorted = np.ascontiguousarray(rays[..., :2]).reshape(-1, 1, 2)
        straight = cv2.undistortImagePoints(
            distorted, np.eye(3), np.array(camera.distortion), None, UNDISTORT_CRITERIA
        )
        rays[..., :2] = straight.reshape(camera.height, camera.width, 2)
    return rays.astype(np.float32)
