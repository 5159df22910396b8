"""Colour, depth and label images on disk."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from pvmap.classes import UNKNOWN, ClassTable
from pvmap.errors import InputError
from pvmap.files import replacing
from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame, depth_in_metres

POSSIBLE_DEPTH_M = (0.05, 100.0)


def read_image(path: Path, flags: int = cv2.IMREAD_UNCHANGED) -> np.ndarray:
    # Unlike imread, imdecode refuses a JPEG that is cut short instead of filling it with grey.
    try:
        image = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except cv2.error:
        image = None
    if image is None:
        raise InputError(f"{path} is damaged, or is not an image.")
    return image


def write_image(path: Path, image: np.ndarray) -> None:
    """Write an RGB or one-channel image in the format of the path's suffix."""
    pixels = image[..., ::-1] if image.ndim == 3 else image
    with replacing(path) as partial:
        partial.write_bytes(cv2.imencode(path.suffix, pixels)[1].tobytes())


def read_colour(path: Path) -> np.ndarray:
    # Calibration and depth refer to the sensor's rows, whatever the file's orientation tag says.
    bgr = read_image(path, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)


def read_labels(path: Path, camera: Camera, classes: ClassTable) -> np.ndarray:
    try:
        # Pillow gives a palette image's indices, where OpenCV would give its colours.
        labels = np.asarray(Image.open(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    if labels.shape != (camera.height, camera.width):
        raise InputError(f"{path} must have one channel of class ids, at the colour image's size.")
    present = set(np.flatnonzero(np.bincount(labels.ravel())).tolist())
    if strangers := present - {UNKNOWN, *classes.names}:
        raise InputError(
            f"{path} holds id {min(strangers)}, which is not in the class table. "
            f"Unlabelled pixels are {UNKNOWN}."
        )
    return labels.astype(np.uint8)


def read_depth(path: Path, units_per_metre: float) -> np.ndarray:
    raw = read_image(path)
    if raw.ndim != 2 or raw.dtype != np.uint16:
        raise InputError(f"{path} is not a depth image: it must have one 16-bit channel.")
    return depth_in_metres(raw, units_per_metre)


def read_frame(
    stamp_ns: int, colour_path: Path, depth_path: Path, camera: Camera, units_per_metre: float
) -> Frame:
    rgb, depth = read_colour(colour_path), read_depth(depth_path, units_per_metre)
    try:
        return Frame(stamp_ns, rgb, depth, camera)
    except InputError as error:
        raise InputError(f"{colour_path}: {error}") from error


def sample_frames(
    files: Sequence[tuple[Path, Path]], camera: Camera, units_per_metre: float
) -> list[Frame]:
    """About ten, from all over. A fault that they all have is raised."""
    frames, faults = [], []
    for colour, depth in files[:: max(len(files) // 10, 1)]:
        try:
            frames.append(read_frame(0, colour, depth, camera, units_per_metre))
        except InputError as fault:
            faults.append(fault)
    if not frames:
        raise faults[0]
    return frames


def check_depth_scale(
    frames: Sequence[Frame], units_per_metre: float, depth_m: tuple[float, float]
) -> None:
    """Refuses a scene that is not within `depth_m` deep."""
    readings = np.concatenate([frame.depth[frame.depth > 0][::16] for frame in frames])
    if len(readings) and not depth_m[0] < (reach_m := np.percentile(readings, 90)) < depth_m[1]:
        raise InputError(
            f"At {units_per_metre:g} depth units per metre, the scene is about {reach_m:.3g} m "
            "deep. Give the unit with --depth-scale: 1000 for millimetres, 5000 for TUM's."
        )
