"""A labelled frame as a camera near the floor would see it, made by reprojecting with its depth."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.geometry.frame import Frame
from pvmap.geometry.surface import coarse_normals, levelling_rotation, up_direction

MIN_FLOOR_SHARE = 0.04  # of the picture
MIN_HEIGHT_M = 1.0  # a level surface that is nearer than this below the camera may be furniture
NEAR_M = 0.3
STEEP = 0.18  # the slope of the rays that are taken to end on the floor
OPTICAL_FROM_LEVEL = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])


def from_below(
    frame: Frame, labels: np.ndarray, height_m: float, pitch_deg: float = 0
) -> tuple[Frame, np.ndarray] | None:
    """Returns the view from `height_m` above the floor, or None if the frame shows no floor.

    The camera also moves forward, to where the frame's floor begins to fill its view. What the
    frame does not show is unlabelled, and its colour is in-painted.
    """
    up = up_direction(coarse_normals(frame))
    level = levelling_rotation(up)
    floor = _floor(frame, level)
    if floor is None:
        return None
    ahead_m, floor_m = np.percentile(floor[:, 0], 2), np.median(floor[:, 2])
    position = level.T @ (max(ahead_m - 4 * height_m, 0), 0, floor_m + height_m)
    pitch = Rotation.from_euler("x", -pitch_deg, degrees=True).as_matrix()
    turn = pitch @ OPTICAL_FROM_LEVEL @ level
    low, labels = _reprojected(frame, labels, turn.astype(np.float32), position.astype(np.float32))
    # A real camera would measure the floor just in front of it, which the frame does not show.
    descent = frame.depth_camera.back_project(np.ones_like(frame.depth)) @ -(turn @ up)
    near_floor = (low.depth == 0) & (descent > STEEP)
    low.depth[near_floor] = height_m / descent[near_floor]
    return low, labels


def _floor(frame: Frame, level: np.ndarray) -> np.ndarray | None:
    """Returns the floor's points in the levelled frame, or None if too little of it shows."""
    normals = coarse_normals(frame)
    points = cv2.resize(frame.points, normals.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    flat = points[normals @ level[2] > 0.9] @ level.T
    if not len(flat):
        return None
    floor = flat[flat[:, 2] < min(np.percentile(flat[:, 2], 10) + 0.15, -MIN_HEIGHT_M)]
    return floor if len(floor) > MIN_FLOOR_SHARE * normals[..., 0].size else None


def _reprojected(
    frame: Frame, labels: np.ndarray, turn: np.ndarray, position: np.ndarray
) -> tuple[Frame, np.ndarray]:
    """Renders the depth for the moved camera, and then looks each pixel up in the old frame."""
    depth = _rendered_depth(frame, (frame.points[frame.depth > 0] - position) @ turn.T)
    points = frame.depth_camera.back_project(depth) @ turn + position
    points[..., 2] = points[..., 2].clip(min=NEAR_M)
    source = frame.depth_camera.project(points).astype(np.float32)
    old_depth = cv2.remap(frame.depth, source, None, cv2.INTER_NEAREST)
    seen = (depth > 0) & (np.abs(old_depth - points[..., 2]) < 0.04 * old_depth)

    size = frame.camera.width, frame.camera.height
    pixels = cv2.resize(frame.camera.project(points).astype(np.float32), size)
    inside = cv2.resize(seen.astype(np.float32), size) > 0.99
    rgb = _in_painted(cv2.remap(frame.rgb, pixels, None, cv2.INTER_LINEAR), inside)
    labels = cv2.remap(labels, pixels, None, cv2.INTER_NEAREST) * inside
    return Frame(frame.stamp_ns, rgb, depth * seen, frame.camera), labels


def _rendered_depth(frame: Frame, points: np.ndarray) -> np.ndarray:
    """Returns the nearest point's depth at each pixel, with the cracks between points closed."""
    points = points[points[:, 2] > NEAR_M]
    pixels = frame.depth_camera.project(points).round().astype(int)[:, ::-1]
    within = ((pixels >= 0) & (pixels < frame.depth.shape)).all(axis=1)
    nearness = np.zeros_like(frame.depth)
    np.maximum.at(nearness, tuple(pixels[within].T), 1 / points[within, 2])
    closed = cv2.morphologyEx(nearness, cv2.MORPH_CLOSE, np.ones((5, 5)))
    return np.divide(1, closed, out=np.zeros_like(closed), where=closed > 0)


def _in_painted(rgb: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Fills the unknown pixels with the mean of the known ones, from ever wider surroundings."""
    pyramid = [np.dstack([rgb, np.ones_like(known)]) * known[..., None].astype(np.float32)]
    while min(pyramid[-1].shape[:2]) > 2:
        pyramid.append(cv2.pyrDown(pyramid[-1]))
    filled = pyramid.pop()
    for finer in reversed(pyramid):
        filled = finer + 0.1 * cv2.resize(filled, finer.shape[1::-1])
    means = filled[..., :3] / np.maximum(filled[..., 3:], 1e-20)
    return np.where(known[..., None], rgb, means.astype(np.uint8))
