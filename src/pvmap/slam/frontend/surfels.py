"""Small patches of surface, picked from a view, to which later views are aligned."""

from typing import NamedTuple

import cv2
import numpy as np

from pvmap.geometry.poses import Pose, transform
from pvmap.slam.frontend.planes import fit_planes
from pvmap.slam.frontend.view import View

CELL_PIXELS = (6, 4, 3, 2)  # at each level of the pyramid; a cell gives one surfel
MIN_SLOPE = 0.01  # of the contrast, per pixel; gentler slopes are mostly noise


class Surfels(NamedTuple):
    """A set of surface elements, each with a position, a normal and an image contrast."""

    points: np.ndarray  # (n, 3) float32 metres
    normals: np.ndarray  # (n, 3), facing the camera that saw them
    contrasts: np.ndarray  # (n,); NaN where the image cannot locate the surfel

    def without(self, unwanted: np.ndarray) -> "Surfels":
        kept = np.flatnonzero(~unwanted)
        return Surfels(*(column.take(kept, axis=0) for column in self))


def merged(parts: list[tuple[Surfels, Pose]]) -> Surfels:
    """Transforms each set of surfels by its pose, and concatenates them."""
    single = [(surfels, pose.astype(np.float32)) for surfels, pose in parts]
    moved = [(transform(T, s.points), s.normals @ T[:3, :3].T, s.contrasts) for s, T in single]
    return Surfels(*map(np.concatenate, zip(*moved, strict=True)))


def pick_surfels(view: View, level: int) -> Surfels:
    """Returns a surfel for each image cell, at its steepest contrast, in the camera's frame."""
    contrast = view.contrasts[level]
    down, across = (cv2.Sobel(contrast, -1, x, 1 - x, scale=1 / 8) for x in (0, 1))
    slope = np.sqrt(down**2 + across**2)  # cv2.magnitude's rounding varies with the memory address
    v, u = _cell_maxima(slope, CELL_PIXELS[level])
    fx, fy, cx, cy = view.pinholes[level]
    rays = np.column_stack([(u - cx) / fx, (v - cy) / fy, np.ones(len(u))])
    planes, at_outline = fit_planes(view.depth, view.depth_pinhole, rays)
    # At an outline, contrast belongs to two surfaces that slide past each other.
    textured = (slope[v, u] > MIN_SLOPE) & ~at_outline
    inverse_depths = np.einsum("ij,ij->i", planes, rays)
    found = inverse_depths > 0
    return Surfels(
        (rays[found] / inverse_depths[found, None]).astype(np.float32),
        (-planes[found] / np.linalg.norm(planes[found], axis=1, keepdims=True)).astype(np.float32),
        np.where(textured, contrast[v, u], np.nan)[found],
    )


def surfel_capacity(view: View) -> float:
    """Returns about how many surfels the finest level of a view gives."""
    return float(view.measured_share * view.grey.size / CELL_PIXELS[0] ** 2)


def _cell_maxima(image: np.ndarray, cell: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the row and column of the largest value in each square cell of the image."""
    rows, columns = image.shape[0] // cell, image.shape[1] // cell
    cells = image[: rows * cell, : columns * cell].reshape(rows, cell, columns, cell)
    v, u = np.divmod(cells.swapaxes(1, 2).reshape(rows, columns, cell**2).argmax(axis=2), cell)
    top, left = np.indices((rows, columns)) * cell
    return (top + v).ravel(), (left + u).ravel()
