"""Camera calibration: from a file in any of the usual forms, or from a CameraInfo's fields."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import yaml
from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    FiniteFloat,
    PositiveInt,
    model_validator,
)

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.recordings.images import check_size
from pvmap.recordings.number_rows import read_matrix
from pvmap.text_files import read_text, read_yaml, validated

COEFFICIENT_COUNTS = {"plumb_bob": (4, 5), "rational_polynomial": (8,)}
FISHEYE_MODELS = ("equidistant", "fisheye", "kannala_brandt")
MAX_OFF_CENTRE = 0.055  # of the image; further off, a bare matrix is for another size
FOCAL_LENGTHS = (0.05, 100.0)  # in image widths: from 170 degrees to half of one


def _flat(value: Any) -> Any:
    value = value.get("data") if isinstance(value, dict) else value
    is_nested = isinstance(value, list) and all(isinstance(row, list) for row in value)
    return [number for row in value[:4] for number in row] if is_nested else value


Numbers = Annotated[list[FiniteFloat], BeforeValidator(_flat)]


class _RosFile(BaseModel):
    """As camera_calibration saves it, or as a CameraInfo message is printed."""

    image_width: PositiveInt = Field(validation_alias=AliasChoices("image_width", "width"))
    image_height: PositiveInt = Field(validation_alias=AliasChoices("image_height", "height"))
    camera_matrix: Numbers = Field(validation_alias=AliasChoices("camera_matrix", "k", "K"))
    distortion_model: str = "plumb_bob"
    distortion: Numbers = Field(
        [], validation_alias=AliasChoices("distortion_coefficients", "d", "D")
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unread_distortion(cls, values: Any) -> Any:
        known = ("distortion_model", "distortion_coefficients")
        for name in map(str, values):
            if "dist" in name.lower() and name not in known:
                raise ValueError(f"'{name}' is not read; call it {' or '.join(known)}")
        return values


class _Open3dFile(BaseModel):
    width: PositiveInt
    height: PositiveInt
    intrinsic_matrix: list[FiniteFloat] = Field(min_length=9, max_length=9)  # column by column


class _ReplicaFile(BaseModel):
    w: PositiveInt
    h: PositiveInt
    fx: FiniteFloat
    fy: FiniteFloat
    cx: FiniteFloat
    cy: FiniteFloat


def read_camera(path: Path, size: tuple[int, int] | None = None) -> Camera:
    """A bare matrix does not say for which images it is, so it needs their width and height."""
    fields: tuple[Any, ...]
    if path.suffix.lower() in (".yaml", ".yml"):
        fields = tuple(dict(read_yaml(path, _RosFile)).values())
    elif path.suffix.lower() == ".json":
        fields = _json_fields(path)
    else:
        fields = _matrix_fields(path, size)
    try:
        return ros_camera(*fields)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def write_camera(path: Path, camera: Camera) -> None:
    """As ROS's camera_calibration does."""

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
    check_size(width, height, "the calibrated image")
    if len(k) != 9 or not all(map(math.isfinite, [*k, *d])) or [k[3], *k[6:]] != [0, 0, 0, 1]:
        raise InputError("the camera matrix must be [fx, s, cx, 0, fy, cy, 0, 0, 1].")
    fx, skew, cx, _, fy, cy = map(float, k[:6])
    if not all(FOCAL_LENGTHS[0] < focal / width < FOCAL_LENGTHS[1] for focal in (fx, fy)):
        raise InputError(f"the camera matrix's fx and fy, {fx:g} and {fy:g}, must be in pixels.")
    if not (0 < cx < width and 0 < cy < height):
        raise InputError(f"the principal point ({cx}, {cy}) is outside the {width}x{height} image.")
    # A fisheye model bends rays even when its coefficients are zero.
    if (any(d) and len(d) not in COEFFICIENT_COUNTS.get(model, ())) or model in FISHEYE_MODELS:
        raise InputError(
            f"distortion model '{model}' with {len(d)} coefficients is not supported. "
            "Use plumb_bob (5) or rational_polynomial (8), or rectify the images first."
        )
    return Camera(width, height, fx, fy, cx, cy, skew, tuple(map(float, d)) if any(d) else ())


def _json_fields(path: Path) -> tuple[int, int, list[float]]:
    try:
        values = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error
    if isinstance(values, dict) and "camera" in values:
        lens = validated(_ReplicaFile, values["camera"], str(path))
        return lens.w, lens.h, [lens.fx, 0, lens.cx, 0, lens.fy, lens.cy, 0, 0, 1]
    file = validated(_Open3dFile, values, str(path))
    return file.width, file.height, np.reshape(file.intrinsic_matrix, (3, 3)).T.ravel().tolist()


def _matrix_fields(path: Path, size: tuple[int, int] | None) -> tuple[int, int, list[float]]:
    numbers = read_matrix(path)
    if len(numbers) == 4:
        fx, fy, cx, cy = numbers
        numbers = np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1])
    if len(numbers) not in (9, 12, 16):
        raise InputError(f"{path} must hold a 3x3, 3x4 or 4x4 camera matrix, or fx fy cx cy.")
    if size is None:
        raise InputError(f"{path} does not give the image's size. Use a ROS YAML file here.")
    matrix = numbers.reshape(-1, 3 if len(numbers) == 9 else 4)[:3, :3]
    if matrix[2].tolist() == [0, 0, 1] and abs(matrix[:2, 2] / size - 0.5).max() > MAX_OFF_CENTRE:
        raise InputError(
            f"{path} is for another image size: its principal point, ({matrix[0, 2]:g}, "
            f"{matrix[1, 2]:g}), is far from the middle of these {size[0]}x{size[1]} images. "
            "If they were cropped, give a ROS YAML file, which states the size."
        )
    return *size, matrix.ravel().tolist()
