"""Cuts an upright picture of an object out of a keyframe."""

import cv2
import numpy as np

from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose, transform

MARGIN, MIN_MARGIN_PIXELS = 0.1, 8  # the share is of the object's longer side in the picture
SQUARE_DEGREES = 15  # less roll stays, since turning blurs a picture and blackens corners
STEEPEST = 0.96  # the sine of the pitch beyond which roll is ill-defined


def thumbnail(
    frame: Frame, T_map_camera: Pose, points: np.ndarray, up: np.ndarray
) -> np.ndarray | None:
    """Returns the RGB image around points of the map, or None if none of them is in the picture."""
    if not len(pixels := pixels_of(frame.camera, T_map_camera, points)[0]):
        return None
    turn = uprighting(frame.camera, up @ T_map_camera[:3, :3], pixels)
    last = np.array([frame.camera.width, frame.camera.height]) - 1
    pixels, corners = pixels @ turn.T, np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * last @ turn.T
    margin = max(MARGIN * np.ptp(pixels, axis=0).max(), MIN_MARGIN_PIXELS)
    low = np.maximum(pixels.min(axis=0) - margin, corners.min(axis=0)).round()
    high = np.minimum(pixels.max(axis=0) + margin, corners.max(axis=0)).round()
    size = (high - low + 1).astype(int).tolist()
    return cv2.warpAffine(frame.rgb, np.column_stack([turn, -low]), size)


def pixels_of(
    camera: Camera, T_map_camera: Pose, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the pixels and the depths of those points of the map that fall in the picture."""
    points = transform(np.linalg.inv(T_map_camera), points)
    pixels = camera.project(points := points[points[:, 2] > 0])
    is_inside = ((pixels >= 0) & (pixels <= (camera.width - 1, camera.height - 1))).all(axis=1)
    return pixels[is_inside], points[is_inside, 2]


def uprighting(camera: Camera, up: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Returns the 2x2 rotation that makes the picture upright around these pixels."""
    ray = np.linalg.solve(camera.matrix, [*pixels.mean(axis=0), 1])
    return cv2.getRotationMatrix2D((0, 0), _roll_degrees(up, ray), 1)[:, :2]


def _roll_degrees(up: np.ndarray, ray: np.ndarray) -> float:
    """Returns how far clockwise a vertical leans in the picture, at the pixel of this ray."""
    right, down = up[:2] - up[2] * ray[:2]
    is_steep = abs(up @ ray) > STEEPEST * np.linalg.norm(ray)
    degrees = 0.0 if is_steep else float(np.degrees(np.arctan2(right, -down)))
    quarter = 90.0 * round(degrees / 90)
    return quarter if abs(degrees - quarter) < SQUARE_DEGREES else degrees
