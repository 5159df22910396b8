"""Renders a picture of a map in software, so that it needs no display."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.spatial import KDTree

from pvmap.geometry.poses import Pose
from pvmap.geometry.surface import levelling_rotation
from pvmap.mapping.voxels.arrays import Voxels, cube_keys
from pvmap.semantics.classes import ClassTable

PANEL_WIDTH, PANEL_HEIGHT, LEGEND_WIDTH = 900, 720, 220
BACKGROUND, TEXT = (24, 26, 31), (235, 235, 235)
ELEVATION = np.radians(32)
WIDEST_SLOPE = 0.8  # the tangent of half the field of view
LEGEND_ROW, LEGEND_SHARE = 30, 0.002
PATCH_VOXELS = 3  # the side of the cubes over which normals and support are computed


def draw_preview(
    voxels: Voxels,
    classes: ClassTable,
    camera_poses: Sequence[Pose],
    voxel_size_m: float,
    up: np.ndarray,
) -> Image.Image:
    """Returns a cutaway view of the map: colour on the left, labels on the right, and a legend."""
    poses, patch_size_m = np.array(camera_poses), PATCH_VOXELS * voxel_size_m
    drawn = np.flatnonzero(_well_supported(voxels, patch_size_m))
    normals, to_camera = _surfaces(voxels.centres[drawn], poses[:, :3, 3], patch_size_m)
    ahead = _heading(poses[:, :3, :3], up)
    right, forward = np.cross(ahead, up), np.cos(ELEVATION) * ahead - np.sin(ELEVATION) * up
    R_view_map = np.stack([right, np.cross(forward, right), forward])
    normals = normals @ R_view_map.T
    # As in a doll's house, the near walls, the ceiling and tall things in front are left out.
    hidden = (normals[:, 2] > 0.15) | ((to_camera @ ahead > 0.5) & (to_camera @ up < 0.5))
    if not hidden.all():
        drawn, normals = drawn[~hidden], normals[~hidden]
    nearest = _nearest_at_each_pixel(
        (voxels.centres[drawn] - poses[:, :3, 3].mean(axis=0)) @ R_view_map.T, voxel_size_m
    )

    light = np.abs(normals @ (-0.35, -0.65, -0.67))[:, None]
    by_colour = 255 * (voxels.colours[drawn] / 255) ** 0.8 * (0.85 + 0.15 * light)
    by_label = classes.palette[voxels.labels[drawn]] * (0.5 + 0.5 * light)
    panels = [np.vstack([colours, BACKGROUND])[nearest] for colours in (by_colour, by_label)]
    picture = Image.new("RGB", (2 * PANEL_WIDTH + LEGEND_WIDTH, PANEL_HEIGHT), BACKGROUND)
    picture.paste(Image.fromarray(np.hstack(panels).astype(np.uint8)))
    _draw_legend(picture, voxels.labels, classes)
    return picture


def _well_supported(voxels: Voxels, patch_size_m: float) -> np.ndarray:
    """Masks out isolated and rarely seen voxels, which are noise that would hide the surfaces."""
    most_views, neighbours = np.zeros_like(voxels.views), np.zeros(len(voxels), int)
    for offset_m in (0, patch_size_m / 2):  # so that no patch's border hides a neighbour
        patch = _patches(voxels.centres + offset_m, patch_size_m)
        most = np.zeros(patch.max() + 1, np.float32)
        np.maximum.at(most, patch, voxels.views)
        most_views = np.maximum(most_views, most[patch])
        neighbours = np.maximum(neighbours, np.bincount(patch)[patch])
    return (voxels.views > 0.4 * most_views) & (neighbours >= min(6, np.median(neighbours)))


def _surfaces(
    centres: np.ndarray, camera_positions: np.ndarray, patch_size_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each voxel's PCA normal, facing the nearest camera, and the vector to that camera."""
    patch = _patches(centres, patch_size_m)
    middles = np.column_stack([np.bincount(patch, x) / np.bincount(patch) for x in centres.T])
    around = middles[KDTree(middles).query(middles, range(1, min(16, len(middles)) + 1))[1]]
    around -= around.mean(axis=1, keepdims=True)
    normals = np.linalg.eigh(around.transpose(0, 2, 1) @ around)[1][:, :, 0]
    to_camera = camera_positions[KDTree(camera_positions).query(middles)[1]] - middles
    normals[np.sum(normals * to_camera, axis=1) < 0] *= -1
    return normals[patch], to_camera[patch]


def _patches(centres: np.ndarray, size_m: float) -> np.ndarray:
    """Returns for each voxel the index of the cube that it lies in."""
    return np.unique(cube_keys(centres, size_m), return_inverse=True)[1]


def _heading(camera_rotations: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Returns the horizontal direction that the camera mostly faced."""
    headings = np.array([turn @ levelling_rotation(up @ turn)[0] for turn in camera_rotations])
    ahead = headings.mean(axis=0) + 0.5 * headings[0]
    return ahead / np.linalg.norm(ahead)


def _nearest_at_each_pixel(points: np.ndarray, voxel_size_m: float) -> np.ndarray:
    """Returns an image of the nearest point's index at each pixel, or len(points) if none.

    The eye backs away from the origin, along z, only until everything fits. The nearer it stays to
    where the camera was, the less it sees of the unmapped space behind things.
    """
    size = np.array([PANEL_WIDTH, PANEL_HEIGHT])
    to_fit_m = np.abs(points[:, :2]).max(axis=1) / WIDEST_SLOPE - points[:, 2]
    depth_m = np.maximum(points[:, 2] + max(np.percentile(to_fit_m, 99.5), 1), 0.3)
    slopes = points[:, :2] / depth_m[:, None]
    low, high = np.percentile(slopes, [0.3, 99.7], axis=0)
    focal = 0.96 * np.min(size / np.maximum(high - low, 0.3))
    pixels = ((slopes - (low + high) / 2) * focal + size / 2).astype(int)
    inside = np.flatnonzero(((pixels >= 0) & (pixels < size)).all(axis=1))
    near_to_far = inside[np.argsort(depth_m[inside])]
    sides = (1.2 * voxel_size_m * focal / depth_m[near_to_far]).astype(int).clip(max=99) + 1
    rank = np.full(size[::-1], len(inside), np.float32)
    for side in np.unique(sides):  # eroding paints a square for each voxel, the nearest on top
        ranks, layer = np.flatnonzero(sides == side), np.full_like(rank, len(inside))
        u, v = pixels[near_to_far[ranks]].T
        np.minimum.at(layer, (v, u), ranks.astype(np.float32))
        np.minimum(rank, cv2.erode(layer, np.ones((side, side))), out=rank)
    return np.append(near_to_far, len(points))[rank.astype(int)]


def _draw_legend(picture: Image.Image, labels: np.ndarray, classes: ClassTable) -> None:
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(19)
    shares, left = np.bincount(labels) / len(labels), 2 * PANEL_WIDTH + 10
    for row, id in enumerate(np.argsort(-shares)[: PANEL_HEIGHT // LEGEND_ROW - 1]):
        if shares[id] >= LEGEND_SHARE:
            top = 20 + row * LEGEND_ROW
            draw.rectangle((left, top, left + 20, top + 20), tuple(classes.palette[id]))
            draw.text((left + 30, top - 1), classes.names[id], TEXT, font)
