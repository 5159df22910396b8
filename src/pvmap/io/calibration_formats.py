"""Parses the calibration formats of ROS, OpenCV, Kalibr, ORB-SLAM, Open3D and Replica."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, FiniteFloat

from pvmap.common.text_files import read_mapping, read_text, validated
from pvmap.errors import InputError
from pvmap.io.number_rows import read_matrix
from pvmap.io.opencv_storage import is_storage, storage_values

Size = tuple[int, int]

# OpenCV fixes no names. These are its samples', in lower case and without underscores.
OPENCV_NAMES = {
    **dict.fromkeys(("cameramatrix", "mtx"), "camera_matrix"),
    **dict.fromkeys(("distortioncoefficients", "distcoeffs", "dist"), "distortion_coefficients"),
    "imagewidth": "image_width",
    "imageheight": "image_height",
}


class Lens(NamedTuple):
    """A calibration as a file states it, not yet checked, with the fields of a CameraInfo."""

    size: Size | None  # None if the file does not state it
    k: Sequence[float]
    model: str = "plumb_bob"
    d: Sequence[float] = ()


def _flat(value: Any) -> Any:
    """Returns a matrix as a flat list, whether it is nested rows or a mapping with 'data'."""
    value = value.get("data") if isinstance(value, dict) else value
    is_nested = isinstance(value, list) and all(isinstance(row, list) for row in value)
    return [number for row in value[:14] for number in row[:14]] if is_nested else value


Numbers = Annotated[list[FiniteFloat], BeforeValidator(_flat)]
Side = Annotated[int, Field(gt=0, le=2**31)]


class _Sized(BaseModel):
    width: Side | None = Field(None, validation_alias=AliasChoices("image_width", "width"))
    height: Side | None = Field(None, validation_alias=AliasChoices("image_height", "height"))

    @property
    def size(self) -> Size | None:
        return (self.width, self.height) if self.width and self.height else None


class _RosFile(_Sized):
    """A file saved by camera_calibration or OpenCV, or a printed CameraInfo message."""

    camera_matrix: Numbers = Field(validation_alias=AliasChoices("camera_matrix", "k", "K"))
    distortion_model: str = "plumb_bob"
    d: Numbers = Field([], validation_alias=AliasChoices("distortion_coefficients", "d", "D"))
    fisheye_model: bool = False


class _OrbSlamFile(_Sized):
    type: str = "PinHole"
    fx: FiniteFloat
    fy: FiniteFloat
    cx: FiniteFloat
    cy: FiniteFloat
    k1: FiniteFloat = 0
    k2: FiniteFloat = 0
    p1: FiniteFloat = 0
    p2: FiniteFloat = 0
    k3: FiniteFloat = 0


class _KalibrCamera(BaseModel):
    camera_model: Literal["pinhole"] = "pinhole"
    intrinsics: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    resolution: tuple[Side, Side]
    distortion_model: str = "radtan"
    d: Numbers = Field(
        [], validation_alias=AliasChoices("distortion_coeffs", "distortion_coefficients")
    )


class _Open3dFile(BaseModel):
    width: Side
    height: Side
    intrinsic_matrix: list[FiniteFloat] = Field(min_length=9, max_length=9)  # column by column


class _ReplicaFile(BaseModel):
    w: Side
    h: Side
    fx: FiniteFloat
    fy: FiniteFloat
    cx: FiniteFloat
    cy: FiniteFloat


def read_lens(path: Path, size: Size | None) -> Lens:
    """Parses a calibration file of any known format. `size` chooses among several cameras."""
    text, suffix = read_text(path), path.suffix.lower()
    if suffix == ".json":
        return _json(text, path)
    if is_storage(text) or suffix == ".xml":
        return _from_mapping(_with_usual_names(storage_values(text, path)), path, size)
    if suffix in (".yaml", ".yml"):
        return _from_mapping(read_mapping(path), path, size)
    return _ini(text, path) if suffix == ".ini" or "[image]" in text else _bare_matrix(path)


def _from_mapping(values: dict[str, Any], path: Path, size: Size | None) -> Lens:
    """Parses named values, and tells the format by the names."""
    if cameras := {name: values[name] for name in values if re.fullmatch(r"cam\d+", str(name))}:
        lenses = [_kalibr(camera, f"{path}, {name}") for name, camera in cameras.items()]
        if len(lenses) > 1 and len(lenses := [each for each in lenses if each.size == size]) != 1:
            raise InputError(
                f"{path} holds the cameras {', '.join(cameras)}. Give a copy that has only the "
                "section of the one that took the images."
            )
        return lenses[0]
    if "intrinsics" in values and "camera_matrix" not in values:
        return _kalibr(values, str(path))
    if "Camera.fx" in values or "Camera1.fx" in values:
        return _orb_slam(values, path)
    _refuse_unread_distortion(values, str(path), "distortion_coefficients")
    file = validated(_RosFile, values, str(path))
    model = "fisheye" if file.fisheye_model else file.distortion_model
    return Lens(file.size, file.camera_matrix, model, file.d)


def _with_usual_names(values: dict[str, Any]) -> dict[str, Any]:
    """Renames the keys that OpenCV's samples use to those of ROS."""
    usual = {OPENCV_NAMES.get(n.lower().replace("_", ""), n): each for n, each in values.items()}
    if isinstance(size := usual.get("cameraResolution"), list):
        usual |= zip(("image_width", "image_height"), size, strict=False)
    return usual


def _refuse_unread_distortion(values: dict[str, Any], source: str, *known: str) -> None:
    """Refuses a key that looks like distortion but would be ignored."""
    for name in set(map(str, values)) - {"distortion_model", *known}:
        if re.search(r"dist(?!ance)(?!.*std_dev)|^(d\d|kc|k[1-6]|p[12])$", name.lower()):
            raise InputError(
                f"{source}: '{name}' is not read; call it distortion_model or {known[0]}."
            )


def _kalibr(values: Any, source: str) -> Lens:
    file = validated(_KalibrCamera, values, source)
    _refuse_unread_distortion(values, source, "distortion_coeffs", "distortion_coefficients")
    return Lens(file.resolution, _matrix(*file.intrinsics), file.distortion_model, file.d)


def _orb_slam(values: dict[str, Any], path: Path) -> Lens:
    """Parses ORB-SLAM's settings. Version 3 has the lens under Camera1, the rest under Camera."""
    own = {
        name.partition(".")[2]: value
        for name, value in values.items()
        if str(name).startswith(("Camera.", "Camera1."))
    }
    file = validated(_OrbSlamFile, own, str(path))
    model = "plumb_bob" if file.type.lower() in ("pinhole", "rectified") else file.type
    d = () if file.type == "Rectified" else (file.k1, file.k2, file.p1, file.p2, file.k3)
    return Lens(file.size, _matrix(file.fx, file.fy, file.cx, file.cy), model, d)


def _json(text: str, path: Path) -> Lens:
    try:
        values = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error
    if isinstance(values, dict) and is_storage(text):
        return _from_mapping(_with_usual_names(values), path, None)
    if isinstance(values, dict) and "camera" in values:
        lens = validated(_ReplicaFile, values["camera"], str(path))
        return Lens((lens.w, lens.h), _matrix(lens.fx, lens.fy, lens.cx, lens.cy))
    file = validated(_Open3dFile, values, str(path))
    k = np.reshape(file.intrinsic_matrix, (3, 3)).T.ravel().tolist()
    return Lens((file.width, file.height), k)


def _ini(text: str, path: Path) -> Lens:
    """Parses ROS's INI format, which configparser cannot: values follow on separate lines."""
    content = re.sub(r"[#;].*|\[.*\]", "", text)
    names = (
        r"\b(width|height|camera matrix|distortion|rectification|projection|translation|rotation)\b"
    )
    _, *parts = re.split(names, content)
    if parts.count("camera matrix") > 1:
        raise InputError(f"{path} holds several cameras. Give a copy that has only one.")
    values = {name: numbers.split() for name, numbers in zip(parts[::2], parts[1::2], strict=True)}
    fields = {name: " ".join(values[name]) for name in ("width", "height") if name in values}
    lens = {"camera_matrix": values.get("camera matrix"), "d": values.get("distortion")}
    file = validated(_RosFile, fields | lens, str(path))
    return Lens(file.size, file.camera_matrix, d=file.d)


def _bare_matrix(path: Path) -> Lens:
    numbers = read_matrix(path)
    if len(numbers) == 4:
        return Lens(None, _matrix(*numbers))
    if len(numbers) not in (9, 12, 16):
        raise InputError(f"{path} must hold a 3x3, 3x4 or 4x4 camera matrix, or fx fy cx cy.")
    return Lens(None, numbers.reshape(-1, 3 if len(numbers) == 9 else 4)[:3, :3].ravel().tolist())


def _matrix(fx: float, fy: float, cx: float, cy: float) -> list[float]:
    return [fx, 0, cx, 0, fy, cy, 0, 0, 1]
