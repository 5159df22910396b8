"""ROS camera calibration, from a YAML file or the same fields of a CameraInfo message."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, FiniteFloat, PositiveInt

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.text_files import read_yaml

COEFFICIENT_COUNTS = {"plumb_bob": (4, 5), "rational_polynomial": (8,)}


class _Matrix(BaseModel):
    data: list[FiniteFloat]


class _CalibrationFile(BaseModel):
    image_width: PositiveInt
    image_height: PositiveInt
    camera_matrix: _Matrix
    distortion_model: str = "plumb_bob"
    distortion_coefficients: _Matrix = _Matrix(data=[])


def read_camera(path: Path) -> Camera:
    file = read_yaml(path, _CalibrationFile)
    try:
        return ros_camera(
            file.image_width,
            file.image_height,
            file.camera_matrix.data,
            file.distortion_model,
            file.distortion_coefficients.data,
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def ros_camera(
    width: int, height: int, k: Sequence[float], model: str, d: Sequence[float]
) -> Camera:
    if len(k) != 9 or not (k[0] > 0 and k[4] > 0) or list(k[6:]) != [0, 0, 1]:
        raise InputError(
            "the camera matrix must be [fx, s, cx, 0, fy, cy, 0, 0, 1], fx and fy > 0."
        )
    fx, skew, cx, _, fy, cy = map(float, k[:6])
    if not (0 < cx < width and 0 < cy < height):
        raise InputError(f"the principal point ({cx}, {cy}) is outside the {width}x{height} image.")
    # A fisheye model bends rays even when its coefficients are zero.
    if (any(d) and len(d) not in COEFFICIENT_COUNTS.get(model, ())) or model == "equidistant":
        raise InputError(
            f"distortion model '{model}' with {len(d)} coefficients is not supported. "
            "Use plumb_bob (5) or rational_polynomial (8), or rectify the images first."
        )
    return Camera(width, height, fx, fy, cx, cy, skew, tuple(map(float, d)) if any(d) else ())
