import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pvmap.geometry.camera import Camera
from pvmap.geometry.surface import levelling_rotation, surface_normals, up_direction

CAMERA = Camera(80, 60, 60, 60, 39.5, 29.5)
RAYS = CAMERA.back_project(np.ones((60, 80), np.float32))


def test_normals_of_a_sphere_point_away_from_its_centre():
    centre, radius = np.array([0, 0, 2.0]), 1.5
    a, b = np.sum(RAYS**2, axis=-1), RAYS @ centre
    depth = (b - np.sqrt(b**2 - a * (centre @ centre - radius**2))) / a
    points = CAMERA.back_project(depth.astype(np.float32))
    np.testing.assert_allclose(
        surface_normals(points)[1:-1, 1:-1], (points - centre)[1:-1, 1:-1] / radius, atol=0.01
    )


def test_there_is_no_normal_beside_a_hole():
    depth = np.ones((60, 80), np.float32)
    depth[30, 40] = 0
    normals = surface_normals(CAMERA.back_project(depth))
    assert not normals[29:32, 39:42].any()
    assert normals[28, 40] == pytest.approx([0, 0, -1], abs=1e-5)


@pytest.mark.parametrize(("pitch", "roll"), [(10, 0), (35, 20), (50, -15), (-10, 25)])
def test_up_is_found_from_a_floor_and_two_walls(pitch, roll):
    to_camera = Rotation.from_euler("yxz", [30, pitch, roll], degrees=True).as_matrix()
    up, *walls = np.array([[0, -1, 0], [0, 0, -1], [-1, 0, 0]]) @ to_camera.T
    depth = 1 / np.max(
        [RAYS @ -normal / d for normal, d in zip([up, *walls], [1.3, 3, 3], strict=True)], 0
    )
    found = up_direction(surface_normals(CAMERA.back_project(depth.astype(np.float32))))
    assert np.degrees(np.arccos(min(found @ up, 1))) < 1.5


@pytest.mark.parametrize("up", [(0, -1, 0), (0, 0, -1), (0, 0, 1), (0.6, -0.8, 0)])
def test_levelling_is_a_rotation_that_takes_up_to_z(up):
    rotation = levelling_rotation(np.array(up, float))
    assert rotation @ up == pytest.approx([0, 0, 1])
    assert np.linalg.det(rotation) == pytest.approx(1)
