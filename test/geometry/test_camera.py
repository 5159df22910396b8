import numpy as np
import pytest

from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame, depth_in_metres

PINHOLE = Camera(64, 48, 50, 40, 30, 20)
BENT = Camera(64, 48, 60, 55, 31, 25, skew=0.8, distortion=(0.12, -0.05, 0.003, -0.002, 0.01))


def pixel_grid(camera):
    return np.indices((camera.height, camera.width))[::-1].transpose(1, 2, 0)


def test_a_pixel_right_of_and_below_the_centre_has_positive_x_and_y():
    points = PINHOLE.back_project(np.full((48, 64), 2, np.float32))
    assert points[40, 55] == pytest.approx([1, 1, 2])


def test_projection_with_skew_and_distortion_is_equation_5():
    camera = Camera(640, 480, 500, 400, 320, 240, skew=10, distortion=(0.1, 0, 0, 0, 0))
    x, y = 1.025 * 0.3, 1.025 * 0.4  # r^2 = 0.25
    expected = [500 * x + 10 * y + 320, 400 * y + 240]
    assert camera.project(np.array([[0.6, 0.8, 2.0]]))[0] == pytest.approx(expected)


@pytest.mark.parametrize("camera", [PINHOLE, BENT])
def test_points_project_onto_their_own_pixels(camera):
    depth = np.random.default_rng(0).uniform(0.5, 5, (48, 64)).astype(np.float32)
    np.testing.assert_allclose(
        camera.project(camera.back_project(depth)), pixel_grid(camera), atol=1e-3
    )


def test_half_size_depth_lies_on_the_rays_of_every_second_colour_pixel():
    rgb = np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8)
    frame = Frame(0, rgb, np.ones((24, 32), np.float32), PINHOLE)
    np.testing.assert_allclose(
        PINHOLE.project(frame.points), pixel_grid(PINHOLE)[::2, ::2], atol=1e-4
    )
    assert np.array_equal(frame.colours, rgb[::2, ::2])


def test_resizing_keeps_the_centre_of_the_picture():
    small = Camera(640, 480, 500, 500, 319.5, 239.5).resized(32, 32)
    assert (small.cx, small.cy) == pytest.approx((15.5, 15.5))


def test_a_tilted_plane_stays_flat_when_rectified_and_shrunk():
    normal = np.array([0.3, -0.2, 0.93])
    camera = BENT.resized(640, 480)
    depth = 2 / (camera.back_project(np.ones((480, 640), np.float32)) @ normal)
    frame = Frame(0, np.zeros((480, 640, 3), np.uint8), depth.astype(np.float32), camera)
    small = frame.rectified().shrunk(320 * 240, 160 * 120)
    assert (small.rgb.shape, small.depth.shape) == ((240, 320, 3), (120, 160))
    assert small.camera.distortion == ()
    assert np.mean(small.depth > 0) > 0.8
    np.testing.assert_allclose(small.points[small.depth > 0] @ normal, 2, atol=0.002)


def test_impossible_readings_become_no_reading():
    raw = np.array([[1500, np.nan, np.inf, -np.inf, -3, 0]])
    assert depth_in_metres(raw, 1000).tolist() == [[1.5, 0, 0, 0, 0, 0]]
