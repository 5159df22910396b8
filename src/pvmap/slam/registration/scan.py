"""An anchor's thumbnail as points with normals and contrast, which no viewpoint changes."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from pvmap.common.compiling import jit
from pvmap.geometry.camera import Camera
from pvmap.geometry.surface import surface_normals
from pvmap.slam.frontend.anchor import Anchor
from pvmap.slam.frontend.view import LOG_OF_GREY

MAX_RANGE_M = 5.0
MIN_INCIDENCE = 0.15  # a cosine; what is seen more obliquely is mostly a jump in depth
SURROUND_M, SURROUND_STEPS = 0.3, 3  # the radius against which contrast is measured
OPPONENTS = np.array([[1, 0.5], [0, -1], [-1, 0.5]])  # red to blue, and purple to green
CLEARANCE_M, CLEARANCE = 0.08, 0.04  # the second is a share of the depth


class Scan(NamedTuple):
    """What an anchor shows, in its own frame."""

    camera: Camera
    depth: np.ndarray
    pixels: np.ndarray  # (n,) the flat indices of those that show a surface
    free_m: np.ndarray  # an image of how far each ray is clearly empty
    normals: np.ndarray  # (n, 3)
    hues: np.ndarray  # (n, 2) logarithms of ratios between the colour channels
    contrasts: np.ndarray  # (n,)

    @property
    def points(self) -> np.ndarray:
        return self.camera.back_project(self.depth).reshape(-1, 3)[self.pixels]

    def saw_through(self, points: np.ndarray) -> np.ndarray:
        """Returns a mask of the points that lie in space which the anchor saw empty."""
        camera, (x, y, z) = self.camera, points.T
        ahead = np.maximum(z, 1e-6)
        u = (x / ahead * camera.fx + camera.cx + 0.5).clip(0, camera.width - 1).astype(int)
        v = (y / ahead * camera.fy + camera.cy + 0.5).clip(0, camera.height - 1).astype(int)
        return (z > 0) & (z < self.free_m[v, u])


_scans: WeakKeyDictionary[Anchor, Scan] = WeakKeyDictionary()


def scan_of(anchor: Anchor) -> Scan:
    """Returns an anchor's scan, which is made once."""
    if anchor not in _scans:
        frame = anchor.thumbnail.rectified()
        camera, depth = frame.depth_camera, frame.depth
        points = camera.back_project(depth)
        normals = surface_normals(points)
        facing = -np.sum(normals * points, axis=2) > MIN_INCIDENCE * np.linalg.norm(points, axis=2)
        pixels = np.flatnonzero(facing & (depth < MAX_RANGE_M))
        colours = cv2.LUT(cv2.resize(frame.rgb, depth.shape[::-1]), LOG_OF_GREY)
        contrasts = _contrasts(points, normals, colours.mean(axis=2), pixels, camera.fx)
        nearest = cv2.erode(depth, np.ones((3, 3)), borderValue=0)  # so the border is never free
        free_m = np.minimum((1 - CLEARANCE) * nearest - CLEARANCE_M, MAX_RANGE_M)
        hues = colours.reshape(-1, 3)[pixels] @ OPPONENTS
        columns = normals.reshape(-1, 3)[pixels], hues, contrasts
        halves = (each.astype(np.float16) for each in (free_m, *columns))
        _scans[anchor] = Scan(camera, depth, pixels.astype(np.uint16), *halves)
    return _scans[anchor]


@jit(fastmath=True)
def _contrasts(
    points: np.ndarray, normals: np.ndarray, logs: np.ndarray, pixels: np.ndarray, focal: float
) -> np.ndarray:
    """Returns each pixel's log brightness, minus the mean of the same surface around it."""
    height, width = logs.shape
    contrasts = np.zeros(len(pixels), np.float32)
    for i in range(len(pixels)):
        v0, u0 = pixels[i] // width, pixels[i] % width
        step = focal / points[v0, u0, 2] * SURROUND_M / SURROUND_STEPS
        total = count = 0.0
        for row in range(-SURROUND_STEPS, SURROUND_STEPS + 1):
            for column in range(-SURROUND_STEPS, SURROUND_STEPS + 1):
                v, u = v0 + round(row * step), u0 + round(column * step)
                if not (0 <= v < height and 0 <= u < width and points[v, u, 2] > 0):
                    continue
                squared = off_plane = 0.0
                for axis in range(3):
                    offset = points[v, u, axis] - points[v0, u0, axis]
                    squared += offset * offset
                    off_plane += offset * normals[v0, u0, axis]
                if squared < SURROUND_M**2 and abs(off_plane) < SURROUND_M / 3:
                    total, count = total + logs[v, u], count + 1
        contrasts[i] = logs[v0, u0] - total / count
    return contrasts
