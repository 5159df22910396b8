"""Recovers the intrinsics of the camera that took an organised point cloud."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import depth_in_metres
from pvmap.geometry.poses import R_BODY_OPTICAL, Pose, make_pose

MIN_POINTS, MAX_POINTS = 100, 5000
PINHOLE_ERROR, DISTORTED_ERROR = 0.35, 1.0  # pixels; rounding to whole ones alone gives 0.29


@dataclass(frozen=True, eq=False)
class CloudLens:
    """The camera behind an organised cloud, and the axes in which its points are given."""

    camera: Camera
    T_cloud_optical: Pose  # some drivers and simulators give points with x forward

    def depth_of(self, records: np.ndarray, units_per_metre: float) -> np.ndarray:
        """Returns an organised cloud's depth image, in metres."""
        forward = "xyz"[self.T_cloud_optical[:3, 2].argmax()]
        return depth_in_metres(records[forward], units_per_metre or 1.0)


def find_lens(records: np.ndarray) -> CloudLens:
    """Fits a pinhole camera, with radial distortion if needed, to an organised cloud."""
    if min(records.shape) < 2:
        raise InputError("The cloud is not organised: it must have a point for each pixel.")
    points = np.dstack([records[axis] for axis in "xyz"]).astype(float)
    rows, columns = np.nonzero(np.isfinite(points).all(axis=-1) & points.any(axis=-1))
    if len(rows) < MIN_POINTS:
        raise InputError("The cloud has too few valid points to show its camera.")
    kept = np.linspace(0, len(rows) - 1, min(len(rows), MAX_POINTS)).astype(int)
    points, pixels = points[rows[kept], columns[kept]], np.stack([columns, rows], -1)[kept]
    for rotation in (Rotation.identity(), R_BODY_OPTICAL):
        optical = points @ rotation.as_matrix()
        if (optical[:, 2] > 1e-9).all():
            for terms, tolerance in (0, PINHOLE_ERROR), (3, DISTORTED_ERROR):
                camera = _fitted(optical, pixels, records.shape[::-1], terms)
                error = np.sqrt(np.mean((camera.project(optical) - pixels) ** 2))
                if error < tolerance and min(camera.fx, camera.fy) > 1:
                    return CloudLens(camera, make_pose(np.zeros(3), rotation))
    raise InputError("The cloud's points do not lie on the rays of a camera at its origin.")


def _fitted(points: np.ndarray, pixels: np.ndarray, size: tuple[int, ...], terms: int) -> Camera:
    """Fits a camera with `terms` radial coefficients by linear least squares.

    u = fx x (1 + k1 r^2 + k2 r^4 + ...) + cx is linear in fx, fx k1, ... and cx.
    """
    plane = np.clip(points[:, :2] / points[:, 2:], -100, 100)
    powers = np.sum(plane**2, axis=1, keepdims=True) ** np.arange(terms + 1)
    (cx, fx, *radial), (cy, fy, *_) = (
        np.linalg.lstsq(np.column_stack([np.ones(len(x)), x[:, None] * powers]), u, rcond=None)[0]
        for x, u in zip(plane.T, pixels.T, strict=True)
    )
    k = [float(term / max(fx, 1)) for term in radial]
    pinhole = [round(float(value), 3) for value in (fx, fy, cx, cy)]  # the rest is float32's noise
    return Camera(size[0], size[1], *pinhole, distortion=(*k[:2], 0, 0, k[2]) if k else ())  # type: ignore[misc, arg-type]
