"""Turning a frame into the inputs of PixelNet (an image) and VoxelNet (a grid of points)."""

import cv2
import numpy as np

from pvmap.geometry.frame import Frame
from pvmap.geometry.surface import levelling_rotation, surface_normals, up_direction
from pvmap.geometry.up import degrees_between
from pvmap.networks.pixel_voxel.architecture import BackboneSpec

# How many of `point_input`'s channels each kind of network reads.
POINT_CHANNELS = {"none": 3, "position": 6, "surface": 16}
NEAR_M, FAR_M = 0.2, 12.0
MAX_REFINING_DEGREES = 15


def image_input(frame: Frame, backbone: BackboneSpec, pixels: float = 0) -> np.ndarray:
    """Returns the colour image at the backbone's input size, or at about `pixels` pixels."""
    backbone = backbone.model_copy(update={"image_pixels": pixels}) if pixels else backbone
    size = backbone.image_size(frame.camera.width, frame.camera.height)
    return cv2.resize(frame.rgb, size, interpolation=cv2.INTER_AREA)


def point_input(frame: Frame, side: int) -> np.ndarray:
    """Returns VoxelNet's input, (side, side, 16) point features scaled to about +-1.

    Each point lies on the ray through the centre of its cell, with skew and distortion, so the
    paper's equation 5 projects it back onto that cell.
    """
    colour = cv2.resize(frame.rgb, (side, side), interpolation=cv2.INTER_AREA)
    picked = cv2.resize(frame.depth, (side, side), interpolation=cv2.INTER_NEAREST_EXACT)
    depth, measured = _filled(picked)
    points = frame.camera.resized(side, side).back_project(depth)
    normals = cv2.GaussianBlur(surface_normals(points), (0, 0), 0.8) * measured[..., None]
    sparse = np.s_[:: side // 32 or 1, :: side // 32 or 1]
    level = levelling_rotation(_up_in(frame, normals[sparse])).astype(np.float32)
    height_m, log_depth = points @ level[2], np.log(depth)
    channels = [
        colour * np.float32(1 / 64) - 2,
        (points - np.array([0, 0, 3], np.float32)) / 1.5,
        measured,
        2 * (log_depth - 1),
        height_m,
        1.5 * (height_m - np.percentile(height_m[sparse], 1)) - 1.5,  # above the floor, if in view
        normals @ (2 * level.T),
        2 * (log_depth - np.percentile(log_depth[sparse], 95)) + 1,  # relative to the far wall
        _relief(log_depth, side // 16 + 1, gain=40),
        _relief(log_depth, side // 4 + 1, gain=10),
    ]
    return np.dstack(channels).astype(np.float32, copy=False)


def _up_in(frame: Frame, normals: np.ndarray) -> np.ndarray:
    """Estimates up from the normals, as in training, unless that is far from the known up."""
    if frame.up is None:
        return up_direction(normals)
    up = up_direction(normals, known := frame.up.direction)
    return up if degrees_between(up, known) < MAX_REFINING_DEGREES else known


def _filled(depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the depth with holes filled from the nearest pixel, and a mask of measured pixels.

    The mask also includes their direct neighbours.
    """
    if not depth.any():
        return np.full_like(depth, 3), np.zeros_like(depth)
    distance, nearest = cv2.distanceTransformWithLabels(
        (depth == 0).astype(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    readings = np.empty(nearest.max() + 1, np.float32)
    readings[nearest[depth > 0]] = depth[depth > 0]
    return readings[nearest].clip(NEAR_M, FAR_M), (distance < 1.5).astype(np.float32)


def _relief(log_depth: np.ndarray, window: int, gain: float) -> np.ndarray:
    """Returns how far each point stands out in front of its surroundings, from -1 to 1."""
    return np.tanh(gain * (cv2.blur(log_depth, (window | 1, window | 1)) - log_depth))
