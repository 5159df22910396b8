from collections import Counter
from itertools import product

import numpy as np

from pvmap.export.marching_cubes import zero_crossing
from pvmap.mapping.voxels.chunk import SIDE


def meshed(field):
    """Meshes a field of 2 x 2 x 2 chunks around the origin."""
    chunks = field.reshape((2, SIDE) * 3)
    keys = product((-1, 0), repeat=3)
    return zero_crossing(((x, y, z), chunks[x + 1, :, y + 1, :, z + 1]) for x, y, z in keys)


def ball(radius):
    return np.linalg.norm(np.indices((2 * SIDE,) * 3) + 0.5 - SIDE, axis=0) - radius


def sides(triangles):
    return Counter(map(tuple, triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2).tolist()))


def test_a_ball_across_eight_chunks_keeps_its_radius_and_volume():
    points, triangles = meshed(ball(10))
    np.testing.assert_allclose(np.linalg.norm(points, axis=1), 10, atol=0.02)
    volume = np.linalg.det(points[triangles]).sum() / 6  # negative if they wound inwards
    np.testing.assert_allclose(volume, 4 / 3 * np.pi * 10**3, rtol=0.01)


def test_the_surface_of_noise_is_closed_and_winds_one_way():
    field = np.ones((2 * SIDE,) * 3)
    field[20:44, 20:44, 20:44] = np.random.default_rng(0).normal(size=(24,) * 3)  # every case
    uses = sides(meshed(field)[1])
    assert set(uses.values()) == {1} and all((second, first) in uses for first, second in uses)


def test_unobserved_voxels_make_no_surface():
    field = ball(10)
    field[SIDE:] = 0
    points, triangles = meshed(field)
    assert len(triangles) and points[:, 0].max() == -0.5
