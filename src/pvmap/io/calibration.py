"""Reads, checks and writes camera calibration, from files or from a CameraInfo's fields."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from pvmap.errors import InputError, errors_from
from pvmap.geometry.camera import Camera
from pvmap.io.calibration_formats import Size, read_lens
from pvmap.io.images import check_size

# All are OpenCV's model, which the number of coefficients fixes. Orbbec's plumb_bob has eight.
OPENCV_MODELS = ("plumb_bob", "rational_polynomial", "radtan", "radial-tangential")
COEFFICIENT_COUNTS = (4, 5, 8, 12, 14)
FISHEYE_MODELS = ("equidistant", "equi", "fisheye", "kannala_brandt", "KannalaBrandt8")
MAX_OFF_CENTRE = 0.055  # of the image; further off, a bare matrix is for another size
PLAINLY_OFF_CENTRE, SAME_RATIO = 0.1, 0.2  # for a matrix that comes with a size
FOCAL_LENGTHS = (0.05, 100.0)  # in image widths: fields of view from 170 to 0.5 degrees

logger = logging.getLogger(__name__)


def read_camera(path: Path, size: Size | None = None) -> Camera:
    """Reads a calibration file. `size` is the images' size, for files that state none."""
    lens = read_lens(path, size)
    if (size := lens.size or size) is None:
        raise InputError(f"{path} does not give the image's size. Use a ROS YAML file here.")
    if list(lens.k[6:]) == [0, 0, 1]:
        centre = lens.k[2], lens.k[5]
        if lens.size and is_for_another_size(centre, size):
            raise InputError(
                f"{path} states {size[0]}x{size[1]}, but its camera matrix is for another image "
                f"size, about {2 * centre[0]:.0f}x{2 * centre[1]:.0f} by its principal point. "
                "Scale fx, fy, cx and cy with the images, or calibrate at their size."
            )
        if not lens.size and abs(np.divide(centre, size) - 0.5).max() > MAX_OFF_CENTRE:
            raise InputError(
                f"{path} is for another image size: its principal point, ({centre[0]:g}, "
                f"{centre[1]:g}), is far from the middle of these {size[0]}x{size[1]} images. "
                "If they were cropped, give a ROS YAML file, which states the size."
            )
        if abs(np.divide(centre, size) - 0.5).max() > PLAINLY_OFF_CENTRE:
            logger.warning(
                "%s has its principal point far from the middle. That is right for cropped images; "
                "otherwise the file is for another image size.",
                path,
            )
    with errors_from(path):
        return ros_camera(*size, lens.k, lens.model, lens.d)


def is_for_another_size(principal_point: tuple[float, float], size: Size) -> bool:
    """Returns whether the principal point suggests that the images were rescaled.

    Scaling moves the principal point alike on both axes, which cropping seldom does.
    """
    x, y = principal_point[0] / size[0], principal_point[1] / size[1]
    is_off = min(abs(x - 0.5), abs(y - 0.5)) > PLAINLY_OFF_CENTRE
    return is_off and min(x, y) > 0 and math.isclose(x, y, rel_tol=SAME_RATIO)


def write_camera(path: Path, camera: Camera) -> None:
    """Writes a calibration file in the YAML format of ROS's camera_calibration."""

    def matrix(values: np.ndarray) -> dict[str, Any]:
        return {"rows": len(values), "cols": values.shape[1], "data": values.ravel().tolist()}

    file = {
        "image_width": camera.width,
        "image_height": camera.height,
        "camera_matrix": matrix(camera.matrix),
        "distortion_model": "rational_polynomial" if len(camera.distortion) > 5 else "plumb_bob",
        "distortion_coefficients": matrix(np.array([camera.distortion or 5 * [0.0]])),
        "rectification_matrix": matrix(np.eye(3)),
        "projection_matrix": matrix(camera.matrix @ np.eye(3, 4)),
    }
    path.write_text(yaml.safe_dump(file, sort_keys=False, default_flow_style=None))


def ros_camera(
    width: int, height: int, k: Sequence[float], model: str = "plumb_bob", d: Sequence[float] = ()
) -> Camera:
    """Returns the camera that a CameraInfo's fields describe, or raises InputError."""
    check_size(width, height, "the calibrated image")
    if len(k) != 9 or not all(map(math.isfinite, [*k, *d])) or [k[3], *k[6:]] != [0, 0, 0, 1]:
        raise InputError("the camera matrix must be [fx, s, cx, 0, fy, cy, 0, 0, 1].")
    fx, skew, cx, _, fy, cy = map(float, k[:6])
    if not all(FOCAL_LENGTHS[0] < focal / width < FOCAL_LENGTHS[1] for focal in (fx, fy)):
        raise InputError(f"the camera matrix's fx and fy, {fx:g} and {fy:g}, must be in pixels.")
    if not (0 < cx < width and 0 < cy < height):
        raise InputError(f"the principal point ({cx}, {cy}) is outside the {width}x{height} image.")
    is_opencvs = model in OPENCV_MODELS and len(d) in COEFFICIENT_COUNTS and not any(d[8:])
    # A fisheye model bends rays even when its coefficients are zero.
    if (any(d) and not is_opencvs) or model in FISHEYE_MODELS:
        raise InputError(
            f"distortion model '{model}' with {len(d)} coefficients is not supported. "
            "Use plumb_bob (5) or rational_polynomial (8), or rectify the images first."
        )
    return Camera(width, height, fx, fy, cx, cy, skew, tuple(map(float, d[:8])) if any(d) else ())
