"""Finding a cloud's up and unit."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pvmap.errors import InputError
from pvmap.geometry.axes import dominant_axes
from pvmap.geometry.poses import transform
from pvmap.geometry.up import Z
from pvmap.networks.cloud_up import sample as sampling
from pvmap.networks.cloud_up.choice import AXES, choose, find_convention, is_same, up_named
from pvmap.networks.cloud_up.ground import up_from_ground
from pvmap.networks.cloud_up.sample import Sample
from pvmap.networks.cloud_up.search import CloudConvention

TILT = Rotation.from_euler("zxy", [35, 115, 20], degrees=True).as_matrix()
Y_UP, USUAL = np.roll(np.eye(3), -1, axis=0), CloudConvention(Z, 1.0)


@pytest.fixture(scope="module")
def points(room_views):
    seen = [transform(v.pose, v.frame.points[v.frame.depth > 0]) for v in room_views[::4]]
    return np.random.default_rng(0).permutation(np.vstack(seen))[:20_000]


def found(points, up=None, unit_m=None):
    sample = Sample()
    sample.add(points)
    return find_convention(sample, up, unit_m)[0]


def test_dominant_axes_among_clutter():
    random = np.random.default_rng(0)
    normals = np.repeat(TILT, [500, 300, 100], axis=0) * random.choice([-1, 1], (900, 1))
    normals = np.vstack([normals + random.normal(0, 0.05, (900, 3)), random.normal(size=(600, 3))])
    axes = dominant_axes(normals / np.linalg.norm(normals, axis=1, keepdims=True))
    np.testing.assert_allclose(np.abs(axes @ TILT.T), np.eye(3), atol=0.02)


@pytest.mark.parametrize(
    ("turn", "unit_m"),
    [(np.eye(3), 1), (np.diag([1, -1, -1]), 0.3048), (Y_UP, 0.0254), (TILT, 0.01), (TILT, 0.001)],
)
def test_up_and_unit_are_found(points, turn, unit_m):
    reading = found((points @ turn.T + 1000) / unit_m)
    assert reading.unit_m == unit_m
    assert reading.up @ turn[:, 2] > np.cos(np.radians(3))


def test_what_is_given_stands(points):
    assert found(points, up=AXES["-x"], unit_m=1.0).up.tolist() == [-1, 0, 0]
    assert is_same(found(points @ Y_UP.T * 100, up=AXES["y"]), CloudConvention(AXES["y"], 0.01))


def test_other_clouds_keep_z_and_metres(points):
    storeys = np.vstack([points + np.array([0, 0, z]) for z in (0, 3, 6)])
    for cloud in (storeys, points[:500], points / 20, np.ones((2000, 3))):
        assert is_same(found(cloud), USUAL)


def test_a_bare_wall_is_refused_as_it_may_be_a_floor():
    with pytest.raises(InputError, match="--up y"):
        found(np.random.default_rng(0).random((3000, 3)) * (5, 0, 2.5))


def test_a_street_stands_on_its_ground():
    random = np.random.default_rng(0)
    road = random.uniform((-30, -20, 0), (30, 20, 0.05), (30_000, 3))
    things = random.uniform((-28, -18, 1), (28, 18, 4), (40, 1, 3)) + random.normal(
        0, 0.4, (40, 300, 3)
    )
    street = random.permutation(np.vstack([road, *things]))
    assert up_from_ground(street @ TILT.T) @ TILT[:, 2] > 0.999
    assert is_same(found(street), USUAL)


def test_an_open_case_is_refused_with_the_options():
    scores = [
        (4.0, CloudConvention(AXES["y"], 0.01)),
        (3.0, CloudConvention(AXES["-y"], 0.01)),
        (-9.0, USUAL),
    ]
    with pytest.raises(InputError, match="'--up y --unit cm' or '--up -y --unit cm'"):
        choose(scores, USUAL, None)


def test_an_unlikely_cloud_is_not_read_as_usual_if_another_reading_leads():
    scores = [(-7.0, CloudConvention(Z, 0.3048)), (-12.0, USUAL)]
    with pytest.raises(InputError, match="'--up z --unit ft'"):
        choose(scores, USUAL, None)


def test_a_cameras_own_frame_is_not_read_upside_down(room_views):
    frame = room_views[0].frame
    optical = frame.points[frame.depth > 0][::7]
    assert found(optical).up[1] < -0.5
    upside_down = optical * (-1, -1, 1)
    assert found(upside_down + 100).up[1] > 0.5  # away from the origin, it is read as it looks
    with pytest.raises(InputError, match="--up"):
        found(upside_down)


def test_the_sample_is_bounded_and_from_all_parts(monkeypatch):
    monkeypatch.setattr(sampling, "SPREAD_POINTS", 500)
    monkeypatch.setattr(sampling, "NEARBY_POINTS", 100)
    sample = Sample()
    for part in np.split(np.arange(1.0, 10_001)[:, None] * (1, 0, 0), 10):
        sample.add(np.vstack([part, [np.nan, 0, 0], [0, 0, 0]]))
    assert len(sample.spread) == 500
    assert np.histogram(sample.spread[:, 0], 10)[0].min() > 30
    assert np.ptp(sample.nearby[:, 0]) == 99


@pytest.mark.parametrize("text", ["up", "1,2", "0,0,0", "nan,0,1", ""])
def test_a_wrong_up_is_refused(text):
    with pytest.raises(InputError, match="--up"):
        up_named(text)
