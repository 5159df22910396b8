"""Calibration files, as other tools write them."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.io.calibration import read_camera, write_camera

SIZE, D = (640, 480), (0.2, -0.1, 0.003, 0.004, 0.05)
CAMERA = Camera(*SIZE, 500.5, 501.5, 318.5, 250.5, 0, D)
LENS = dict(
    zip(("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2", "k3"), [*CAMERA.pinhole, *D], strict=True)
)
KALIBR = {
    "camera_model": "pinhole",
    "intrinsics": CAMERA.pinhole.tolist(),
    "resolution": [*SIZE],
    "distortion_model": "radtan",
    "distortion_coeffs": [*D[:4]],
}
INI = """# oST version 5.0 parameters
[image]
width
640
; a note
height
480
[narrow_stereo]
camera matrix
500.5 0 318.5
0 501.5 250.5
0 0 1
distortion
0.2 -0.1 0.003 0.004 0.05
rectification
1 0 0 0 1 0 0 0 1
"""


def read(tmp_path, text, name="camera.yaml"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return read_camera(tmp_path / name, SIZE)


def opencv(suffix=".yaml", **values):
    file = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for name, value in values.items():
        file.write(name, value)
    return file.releaseAndGetString()


def orb_slam(prefix="Camera", type="PinHole"):
    lines = [f"{prefix}.{name}: {value}" for name, value in LENS.items()]
    rest = "Camera.width: 640", "Camera.height: 480", "Camera2.fx: 9.0", "Viewer.PointSize:2"
    return "\n".join(["%YAML:1.0", "# Adjust them!", f'Camera.type: "{type}"', *lines, *rest])


@pytest.mark.parametrize("suffix", [".yaml", ".xml", ".json"])
@pytest.mark.parametrize(
    "names",
    [("camera_matrix", "distortion_coefficients"), ("cameraMatrix", "distCoeffs"), ("K", "D")],
)
def test_opencvs_files_are_read_with_their_distortion(tmp_path, suffix, names):
    values = dict(zip(names, (CAMERA.matrix, np.array([D]).T), strict=True))
    assert read(tmp_path, opencv(suffix, **values), f"camera{suffix}") == CAMERA


def test_opencvs_rational_model_is_read_without_its_unused_terms(tmp_path):
    d = np.array([[*D, 0.1, 0.2, 0.3, *6 * [0]]])
    text = opencv(image_width=640, image_height=480, K=CAMERA.matrix, D=d)
    assert read(tmp_path, text).distortion == (*D, 0.1, 0.2, 0.3)


@pytest.mark.parametrize("text", [orb_slam(), orb_slam("Camera1"), f"\ufeff# mine\n{orb_slam()}"])
def test_orb_slams_settings_are_read(tmp_path, text):
    assert read(tmp_path, text) == CAMERA


@pytest.mark.parametrize("others", [{}, {"cam0": KALIBR | {"resolution": [848, 480]}}])
def test_kalibrs_camera_of_the_images_size_is_read(tmp_path, others):
    text = yaml.safe_dump(others | {"cam1": KALIBR})
    assert read(tmp_path, text) == replace(CAMERA, distortion=D[:4])


@pytest.mark.parametrize("name", ["camera.ini", "ost.txt"])
def test_ross_ini_file_is_read(tmp_path, name):
    assert read(tmp_path, INI, name) == CAMERA


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (orb_slam("Camera1", "KannalaBrandt8"), "KannalaBrandt8"),
        (orb_slam().replace("Camera.fy", "Camera.fx"), "twice"),
        (orb_slam().replace("500.5", "500,5"), "not valid"),
        (opencv(K=CAMERA.matrix, D=np.ones((4, 1)), fisheye_model=1), "fisheye"),
        (opencv(K=CAMERA.matrix, D=np.ones((12, 1))), "12 coefficients"),
        (opencv(K=CAMERA.matrix, my_distortion=np.ones((5, 1))), "my_distortion"),
        (opencv(K=CAMERA.resized(320, 240).matrix), "another image size"),
        (yaml.safe_dump({"cam0": KALIBR, "cam1": KALIBR}), "cam0, cam1"),
        (yaml.safe_dump({"cam0": KALIBR | {"distortion_model": "equidistant"}}), "equidistant"),
        (yaml.safe_dump({"cam0": KALIBR | {"camera_model": "omni"}}), "pinhole"),
    ],
    ids=lambda value: value[-20:],
)
def test_what_would_be_misread_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@pytest.mark.parametrize("scale", [0.5, 0.75, 1.5, 2])
def test_a_matrix_for_another_size_than_the_stated_one_is_refused(tmp_path, scale):
    scaled = CAMERA.resized(int(640 * scale), int(480 * scale))
    write_camera(file := tmp_path / "camera.yaml", replace(scaled, width=640, height=480))
    with pytest.raises(InputError, match="another image size"):
        read_camera(file)


@pytest.mark.parametrize("centre", [(200, 250), (200, 330)])
def test_a_cropped_camera_is_not_taken_for_a_scaled_one(tmp_path, centre):
    write_camera(file := tmp_path / "camera.yaml", replace(CAMERA, cx=centre[0], cy=centre[1]))
    assert read_camera(file).cx == 200
