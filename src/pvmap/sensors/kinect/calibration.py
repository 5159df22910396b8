"""The calibration of a Kinect V2, for images whose mirroring has been undone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.common.text_files import read_text
from pvmap.errors import InputError, errors_from
from pvmap.geometry.camera import Camera
from pvmap.geometry.poses import Pose, make_pose
from pvmap.geometry.reprojection import Reprojection, valid_rays
from pvmap.io.calibration import ros_camera

COLOUR_SIZE, DEPTH_SIZE = (1920, 1080), (512, 424)
DEPTH_Q, COLOUR_Q = 0.01, 0.002199  # the scales of the factory's polynomials


@dataclass(frozen=True, eq=False)
class Calibration:
    """A Kinect V2's colour camera, and the reprojection of its depth into that camera."""

    colour: Camera
    depth: Reprojection
    T_colour_infrared: Pose
    depth_shift_m: float = 0.0


def factory_calibration(colour: Any, infrared: Any) -> Calibration:
    """Converts libfreenect2's ColorCameraParams and IrCameraParams.

    They describe mirrored images. Two cubics take an undistorted depth pixel to the colour pixel
    of a point at `shift_d` millimetres, and `shift_m` is the baseline.
    """
    distortion = tuple(getattr(infrared, name) for name in ("k1", "k2", "p1", "p2", "k3"))
    lens = Camera(*DEPTH_SIZE, infrared.fx, infrared.fy, infrared.cx, infrared.cy, 0, distortion)
    x, y, _ = np.moveaxis(valid_rays(lens) * (lens.fx, lens.fy, 1) * DEPTH_Q, -1, 0)
    across, down = (
        sum(getattr(colour, f"{m}_x{i}y{j}") * x**i * y**j for i in range(4) for j in range(4 - i))
        for m in ("mx", "my")
    )
    mirrored_x = across / (COLOUR_Q * colour.fx) - colour.shift_m / colour.shift_d
    rays = np.dstack([-mirrored_x, down / (COLOUR_Q * colour.fy), np.ones_like(x)])[:, ::-1]
    offset_m = np.array([-colour.shift_m / 1000, 0, 0])
    return Calibration(
        Camera(*COLOUR_SIZE, colour.fx, colour.fy, COLOUR_SIZE[0] - 1 - colour.cx, colour.cy),
        Reprojection(rays.copy(), offset_m, lens.fx),
        make_pose(offset_m, Rotation.identity()),
    )


def read_calibration(folder: Path) -> Calibration:
    """Reads the files of iai_kinect2's calibration tool; calib_depth.yaml is optional."""
    colour = _lens(folder / "calib_color.yaml", COLOUR_SIZE)
    infrared = _lens(folder / "calib_ir.yaml", DEPTH_SIZE)
    numbers, translation = _read(folder / "calib_pose.yaml", rotation=9, translation=3)
    rotation = numbers.reshape(3, 3)
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-3):
        raise InputError(f"{folder / 'calib_pose.yaml'}: 'rotation' is not a rotation.")
    pose = make_pose(translation, Rotation.from_matrix(rotation))
    file = folder / "calib_depth.yaml"
    shift_mm = _read(file, depthShift=1)[0].item() if file.exists() else 0.0
    return Calibration(colour, Reprojection.of(infrared, pose), pose, shift_mm / 1000)


def _lens(path: Path, size: tuple[int, int]) -> Camera:
    matrix, distortion = _read(path, cameraMatrix=9, distortionCoefficients=0)
    model = "plumb_bob" if len(distortion) <= 5 else "rational_polynomial"
    with errors_from(path):
        return ros_camera(*size, matrix.tolist(), model, distortion[:8].tolist())


def _read(path: Path, **sizes: int) -> list[np.ndarray]:
    """Returns the numbers under each name in an OpenCV file. A size of 0 allows any count."""
    found = []
    try:
        file = cv2.FileStorage(read_text(path), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        for name, size in sizes.items():
            node = file.getNode(name)
            is_number = node.isReal() or node.isInt()
            values = np.ravel(node.real() if is_number else node.mat() if node.isMap() else [])
            if not (0 < len(values) == (size or len(values)) and np.isfinite(values).all()):
                raise InputError(f"{path} has no valid '{name}'.")
            found.append(values)
    except (cv2.error, SystemError) as error:
        raise InputError(f"{path} is not a calibration file of iai_kinect2.") from error
    return found
