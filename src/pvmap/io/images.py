"""Reads and writes colour, depth and label images."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from pvmap.common.files import replacing
from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame, depth_in_metres
from pvmap.semantics.classes import UNKNOWN, ClassTable

POSSIBLE_DEPTH_M = (0.05, 100.0)
ROOM_DEPTH_M = (0.3, 8.0)  # TUM's units, read as millimetres, stretch a room to over 8 m
MILLIMETRES = 1000.0
COLOUR_SUFFIXES = (".jpg", ".jpeg", ".png")
MAX_PIXELS = 50_000_000  # four times an Azure Kinect's largest picture
MAX_IMAGE_BYTES = 8 * MAX_PIXELS
# Calibration and depth refer to the sensor's rows, whatever a file's orientation tag says.
AS_TAKEN = cv2.IMREAD_IGNORE_ORIENTATION


def check_size(width: int, height: int, name: object) -> None:
    """Refuses an image size that is empty or over the limit."""
    if not 0 < width * height <= MAX_PIXELS:
        raise InputError(
            f"{name} is {width}x{height}. It must have from 1 to {MAX_PIXELS:,} pixels."
        )


def decode_image(data: bytes, name: object, flags: int = cv2.IMREAD_UNCHANGED) -> np.ndarray:
    """Decodes an image with OpenCV, so colour is BGR. `name` is for error messages."""
    try:
        check_size(*Image.open(BytesIO(data)).size, name)  # reads only the header
        # Unlike imread, imdecode refuses a JPEG that is cut short instead of filling it with grey.
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except Image.DecompressionBombError as error:
        raise InputError(f"{name} has over {MAX_PIXELS:,} pixels, the limit.") from error
    except (cv2.error, OSError, ValueError):
        image = None
    if image is None:
        raise InputError(f"{name} is damaged, or is not an image that pvmap can decode.")
    return image


def read_image(path: Path, flags: int = cv2.IMREAD_UNCHANGED) -> np.ndarray:
    try:
        if path.stat().st_size > MAX_IMAGE_BYTES:
            raise InputError(f"{path} is over {MAX_IMAGE_BYTES / 1e6:g} MB, the limit.")
        return decode_image(path.read_bytes(), path, flags)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def write_image(path: Path, image: np.ndarray) -> None:
    """Writes an RGB or one-channel image in the format of the path's suffix."""
    pixels = image[..., ::-1] if image.ndim == 3 else image
    with replacing(path) as partial:
        partial.write_bytes(cv2.imencode(path.suffix, pixels)[1].tobytes())


def write_labels(path: Path, labels: np.ndarray, classes: ClassTable) -> None:
    """Writes class ids as a palette image, so an editor shows colours but saves ids."""
    image = Image.fromarray(labels.astype(np.uint8))
    image.putpalette(classes.palette.tobytes())
    with replacing(path) as partial:
        image.save(partial)


def read_colour(path: Path) -> np.ndarray:
    """Reads an image as RGB, ignoring its orientation tag."""
    return cv2.cvtColor(read_image(path, cv2.IMREAD_COLOR | AS_TAKEN), cv2.COLOR_BGR2RGB)


def read_labels(path: Path, camera: Camera, classes: ClassTable) -> np.ndarray:
    """Reads an image of class ids, and checks its size and its ids."""
    try:
        # Pillow gives a palette image's indices, where OpenCV would give its colours.
        labels = np.asarray(Image.open(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    if labels.shape != (camera.height, camera.width):
        raise InputError(f"{path} must have one channel of class ids, at the colour image's size.")
    present = set(np.flatnonzero(np.bincount(labels.ravel())).tolist())
    if unlisted := present - {UNKNOWN, *classes.names}:
        raise InputError(
            f"{path} holds id {min(unlisted)}, which is not in the class table. "
            f"Unlabelled pixels are {UNKNOWN}."
        )
    return labels.astype(np.uint8)


def read_depth(path: Path, units_per_metre: float) -> np.ndarray:
    """Reads a 16-bit depth image as metres."""
    raw = read_image(path)
    if raw.ndim != 2 or raw.dtype != np.uint16:
        raise InputError(f"{path} is not a depth image: it must have one 16-bit channel.")
    return depth_from(raw, units_per_metre)


def depth_from(raw: np.ndarray, units_per_metre: float = 0.0) -> np.ndarray:
    """Converts depth to metres. By default, integers are millimetres, floats metres (REP 118)."""
    if raw.dtype.kind == "f":
        return depth_in_metres(raw, units_per_metre or 1.0)
    depth = np.divide(raw, units_per_metre or MILLIMETRES, dtype=np.float32)
    depth[raw == np.iinfo(np.uint16).max] = 0  # how 7-Scenes and some drivers say "no reading"
    return depth


def check_depth_scale(frames: Sequence[Frame], depth_m: tuple[float, float]) -> None:
    """Refuses frames whose 90th percentile of depth is outside the range `depth_m`."""
    readings = np.concatenate([frame.depth[frame.depth > 0][::16] for frame in frames])
    if len(readings) and not depth_m[0] < (reach_m := np.percentile(readings, 90)) < depth_m[1]:
        raise InputError(
            f"At this depth scale, the scene is about {reach_m:.3g} m deep. Give the units per "
            "metre with --depth-scale: 1 for metres, 1000 for millimetres, 5000 for TUM's."
        )
