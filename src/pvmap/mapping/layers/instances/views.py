"""Cuts each keyframe into instance masks, and finds the masks in which supervoxels appear."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import cv2
import numpy as np
from scipy.sparse import csr_array

from pvmap.common.compiling import jit
from pvmap.geometry.poses import Pose
from pvmap.mapping.layers.instances.graphs import components, root_of
from pvmap.mapping.layers.instances.supervoxels import Supervoxels
from pvmap.mapping.store.observation import MM_PER_M, Observation

MASK_PIXELS = 160 * 120
STEP_MM, STEP_SHARE = 10, 0.025  # a larger step in depth between pixels is an outline
NEAR_M, NEAR_SHARE = 0.04, 0.015  # a reading so close to a supervoxel's depth shows it
FACING = 0.3  # the cosine beyond which a surface faces away from the camera


class View(NamedTuple):
    """A keyframe's masks: the areas of one class that no outline divides."""

    depth_mm: np.ndarray
    pinhole: np.ndarray
    masks: np.ndarray  # uint16: the mask that each pixel is in

    @classmethod
    def of(cls, seen: Observation) -> Self:
        step = max(round(np.sqrt(seen.depth_mm.size / MASK_PIXELS)), 1)
        best = seen.costs.argmin(axis=-1).astype(np.uint8)
        best = cv2.resize(best, seen.depth_mm.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        depth_mm, best = seen.depth_mm[::step, ::step].copy(), best[::step, ::step].copy()
        masks = components(_joined_pixels(depth_mm, best)).reshape(best.shape)
        return cls(depth_mm, seen.pinhole / step, masks.astype(np.uint16))


class Sightings(NamedTuple):
    """How many voxels of each supervoxel, or of each group of them, the views show."""

    in_masks: csr_array  # with a column for each mask of each view
    in_views: csr_array  # with a column for each view

    @classmethod
    def of(cls, graph: Supervoxels, views: Iterable[tuple[View, Pose]]) -> Self:
        """Projects the supervoxels into views, each with its camera's pose in their frame."""
        found, masks, count = [np.zeros((3, 0), np.int32)], 0, 0
        for view, pose in views:
            rows, in_mask = _shown(graph.centres, graph.normals, np.linalg.inv(pose), *view)
            used, in_mask = np.unique(in_mask, return_inverse=True)
            found.append(np.array([rows, masks + in_mask, np.full_like(rows, count)], np.int32))
            masks, count = masks + len(used), count + 1
        rows, in_mask, in_view = np.hstack(found)
        return cls(
            csr_array((graph.sizes[rows], (rows, in_mask)), (len(graph), masks)),
            csr_array((graph.sizes[rows], (rows, in_view)), (len(graph), count)),
        )

    def pooled(self, pool: csr_array) -> Self:
        return type(self)(pool @ self.in_masks, pool @ self.in_views)


@jit()
def _joined_pixels(depth_mm: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """Returns a union-find forest of the pixels."""
    (height, width), parents = depth_mm.shape, np.arange(depth_mm.size)
    for v in range(height):
        for u in range(width):
            depth = float(depth_mm[v, u])
            for side in range(2):
                y, x = max(v - side, 0), max(u - 1 + side, 0)
                is_smooth = abs(depth - depth_mm[y, x]) < STEP_MM + STEP_SHARE * depth
                if is_smooth and channels[v, u] == channels[y, x]:
                    parents[root_of(parents, v * width + u)] = root_of(parents, y * width + x)
    return parents


@jit(fastmath=True, error_model="numpy")
def _shown(
    centres: np.ndarray,
    normals: np.ndarray,
    T_camera_level: np.ndarray,
    depth_mm: np.ndarray,
    pinhole: np.ndarray,
    masks: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the supervoxels that a view shows, and the mask that each is in."""
    (fx, fy, cx, cy), (height, width), T = pinhole, depth_mm.shape, T_camera_level
    found, count = np.empty((2, len(centres)), np.int32), 0
    for row in range(len(centres)):
        x, y, z = _turned(T, centres[row, 0], centres[row, 1], centres[row, 2])
        x, y, z = x + T[0, 3], y + T[1, 3], z + T[2, 3]
        if z < NEAR_M:
            continue
        u, v = fx * x / z + cx + 0.5, fy * y / z + cy + 0.5
        if not (0 <= u < width and 0 <= v < height):
            continue
        a, b, c = _turned(T, normals[row, 0], normals[row, 1], normals[row, 2])
        is_near = abs(depth_mm[int(v), int(u)] / MM_PER_M - z) < NEAR_M + NEAR_SHARE * z
        if is_near and a * x + b * y + c * z < FACING * z:
            found[0, count], found[1, count] = row, masks[int(v), int(u)]
            count += 1
    return found[0, :count], found[1, :count]


@jit(inline="always")
def _turned(T: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        T[0, 0] * x + T[0, 1] * y + T[0, 2] * z,
        T[1, 0] * x + T[1, 1] * y + T[1, 2] * z,
        T[2, 0] * x + T[2, 1] * y + T[2, 2] * z,
    )
