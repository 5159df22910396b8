"""Renders the RGB-D frame that a camera would take of a cloud."""

import cv2
import numpy as np

from pvmap.export.splatting import splat, turned
from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose
from pvmap.geometry.up import LEVELLED, Up
from pvmap.pipeline.cloud_views.discs import Discs

CAMERA = Camera(width=400, height=300, fx=300, fy=300, cx=199.5, cy=149.5)
NEAR_M, RANGE_M, BORDER_PIXELS = 0.2, 8.0, 20
COVERED = 0.3  # the coverage from which a pixel has a reading
SLACK_RADII = 2.0  # a disc so far behind the front still counts as visible
FAINT = 0.02  # an opacity at which no disc hides another
MIXED = 0.03  # a pixel whose discs' depths spread by this share lies on an outline


def in_view(discs: Discs, pose: Pose, range_m: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the rows, optical-frame points and pixels of the discs in or just beside a view."""
    rows = discs.near(pose[:3, 3] + 0.8 * range_m * pose[:3, 2], 0.9 * range_m)
    points = turned(pose[:3, :3].T, discs.points[rows] - pose[:3, 3].astype(np.float32))
    x, y, z = points.T
    is_inside = (z > NEAR_M) & (z < range_m)
    is_inside &= np.abs(x) < z * ((CAMERA.cx + BORDER_PIXELS) / CAMERA.fx)
    is_inside &= np.abs(y) < z * ((CAMERA.cy + BORDER_PIXELS) / CAMERA.fy)
    return rows[is_inside], points[is_inside], CAMERA.project(points[is_inside])


def render(discs: Discs, pose: Pose, scale: float, stamp_ns: int = 0) -> Frame:
    """Returns the view from a pose. Where the cloud has nothing, only the colour is filled in."""
    found = in_view(discs, pose, scale * RANGE_M)
    rows, points, pixels = (column[discs.radii_m[found[0]] > 0] for column in found)
    normals, z = turned(pose[:3, :3].T, discs.normals[rows]), points[:, 2]
    normals[:, 2] = np.sum(normals * points, axis=1) / z  # along the ray, not the optical axis
    places, size = np.column_stack([pixels + 0.5, z]), (CAMERA.width, CAMERA.height)
    radii = CAMERA.fx * discs.radii_m[rows] / z
    sums = splat(places, normals, np.column_stack([z, z * z]), radii, size)
    depth, squares = np.moveaxis(sums[..., 1:] / np.maximum(sums[..., :1], 1e-6), -1, 0)
    is_sound = (sums[..., 0] > COVERED) & (squares < (1 + MIXED**2) * depth**2)

    # Opaque discs overlap like scales, so the colour is blended from the visible ones, made faint.
    front = at_pixels(depth, pixels)
    shown = np.flatnonzero(z < front + SLACK_RADII * discs.radii_m[rows])
    colours = discs.colours[rows[shown]]
    sums = splat(places[shown], normals[shown], colours, radii[shown], size, FAINT) / FAINT
    rgb = _filled(sums)[..., 1:].clip(0, 255).astype(np.uint8)
    return Frame(stamp_ns, rgb, depth * is_sound, CAMERA, up=Up(pose[2, :3], LEVELLED))


def at_pixels(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Looks up the camera's pixels in an image of any size that covers its view."""
    size = np.array(image.shape[1::-1])
    u, v = ((pixels + 0.5) * size / (CAMERA.width, CAMERA.height)).astype(int).clip(0, size - 1).T
    return image[v, u]


def _filled(sums: np.ndarray) -> np.ndarray:
    """Fills in an image of coverage and weighted colours, by pull-push (Gortler et al., 1996)."""
    sums = sums / np.maximum(sums[..., :1], COVERED)
    if min(sums.shape[:2]) == 1:
        return sums / np.maximum(sums[..., :1], 1e-9)
    coarse = cv2.pyrUp(_filled(cv2.pyrDown(sums)), dstsize=sums.shape[1::-1])
    return sums + (1 - sums[..., :1]) * coarse
