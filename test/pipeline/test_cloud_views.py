import numpy as np
import pytest
from scenes import camera_pose

from pvmap.geometry.cloud import Cloud
from pvmap.networks.spherical.cubes import Cubes
from pvmap.pipeline.cloud_views.discs import Discs
from pvmap.pipeline.cloud_views.rendering import at_pixels, in_view, render
from pvmap.pipeline.cloud_views.viewpoints import Viewpoints

RED, BLUE = (200, 0, 0), (0, 0, 200)


def sheet(low, high, colour, step_m):
    """Points on the rectangle between two corners."""
    axes = (np.arange(a, b + 1e-6, step_m) for a, b in zip(low, high, strict=True))
    points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3) + 0.005
    return Cloud(points, np.full(points.shape, colour, np.uint8))


@pytest.mark.parametrize("step_m", [0.01, 0.05])
def test_a_surface_has_no_holes_and_hides_what_is_behind_it(step_m):
    board = sheet((1, -0.3, -0.3), (1, 0.3, 0.3), RED, step_m)
    wall = sheet((2, -1.5, -1.2), (2, 1.5, 1.2), BLUE, step_m)
    frame = render(Discs.of(Cubes([board, wall], 0.02), np.zeros(3)), camera_pose(z=0), 1)
    for part, depth_m, colour in (np.s_[70:230, 120:280], 1, RED), (np.s_[:, :80], 2, BLUE):
        np.testing.assert_allclose(frame.depth[part], depth_m, atol=0.01)
        np.testing.assert_allclose(frame.rgb[part] - np.array(colour), 0, atol=2)
    assert not ((frame.depth > 1.02) & (frame.depth < 1.98)).any()


def test_a_room_without_a_ceiling_is_covered_from_inside():
    size = np.array([4, 3, 2.4])
    sides = [((0, 0, 0), size * (1 - axis)) for axis in np.eye(3)]
    sides += [(size * axis, size) for axis in np.eye(3)[:2]]
    discs = Discs.of(Cubes([sheet(*side, RED, 0.04) for side in sides], 0.04), np.zeros(3))
    poses = Viewpoints.of(discs.points, discs.normals, np.ones(len(discs), bool)).photographs
    places = np.array([pose[:2, 3] for pose in poses])
    assert 4 < len(poses) < 40
    assert ((places > 0.3) & (places < size[:2] - 0.3)).all()
    is_seen = np.zeros(len(discs), bool)
    for pose in poses:
        rows, points, pixels = in_view(discs, pose, 5)
        is_seen[rows] |= (
            np.abs(at_pixels(render(discs, pose, 1).depth, pixels) - points[:, 2]) < 0.1
        )
    assert is_seen.mean() > 0.95
