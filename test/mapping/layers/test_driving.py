"""The grid is right in places that a robot must cross, and in those that it must not."""

from dataclasses import replace

import numpy as np
import pytest
from mapping.layers.sites import ASKEW, HANDHELD, ROBOT, SITES, Site, cells_in, slab, walls
from mapping.maps import mapped

from pvmap.mapping.layers.grid import FREE, OCCUPIED
from pvmap.settings import GridSettings


def grid_of(keyframes, voxel_size_m=0.025, **settings):
    with mapped(keyframes, voxel_size_m=voxel_size_m) as made, made.stored() as stored:
        (grid,) = stored.floor_plans(GridSettings(**settings))
    return grid


@pytest.mark.parametrize("rig", [HANDHELD, ROBOT], ids=["handheld", "robot"])
@pytest.mark.parametrize("name", [name for name in SITES if name != "ramp"])
def test_with_stereo_noise_and_drift(name, rig):
    assert SITES[name].faults(grid_of(SITES[name].keyframes(rig, noisy=True))) == []


@pytest.mark.parametrize(("name", "rig"), [("ramp", HANDHELD), ("low things", ROBOT)])
def test_with_clean_depth(name, rig):
    assert SITES[name].faults(grid_of(SITES[name].keyframes(rig))) == []


@pytest.mark.parametrize(
    ("voxel_size_m", "resolution_m"), [(0.025, 0.03), (0.025, 0.07), (0.05, 0.05), (0.1, 0.05)]
)
def test_a_step_stays_at_any_size_of_voxel_and_cell(voxel_size_m, resolution_m):
    grid = grid_of(SITES["step from above"].keyframes(), voxel_size_m, resolution_m=resolution_m)
    assert grid.resolution_m == max(voxel_size_m, resolution_m)
    assert (cells_in(grid, ((2.3, 2.7), (-0.7, 0.7))) == OCCUPIED).any(axis=0).all()
    for level in ((1.2, 2.0), (3.0, 4.0)):
        assert (cells_in(grid, (level, (-0.5, 0.5))) == FREE).all()


def test_a_floor_that_drift_has_doubled_is_no_obstacle():
    site, lifted = replace(SITES["corridor"], stops=[(-0.5, 0, 0, 0), (3, 0, 0, 0)]), ASKEW.copy()
    lifted[2, 3] += 0.08
    again = replace(site, stops=[(-0.5, 0, 0, 0), (0.5, 0, 0, 0)])
    keyframes = [*site.keyframes(noisy=True), *again.keyframes(noisy=True, world=lifted, seed=1)]
    cells = cells_in(grid_of(keyframes), ((1, 4), (-0.5, 0.5)))
    assert OCCUPIED not in cells


def test_nothing_is_free_in_the_strip_that_a_step_hides_from_a_low_camera():
    site = replace(SITES["step from above"], never_free=[((2.6, 2.95), (-1, 1))])
    assert site.faults(grid_of(site.keyframes(ROBOT))) == []


def test_a_walk_down_the_stairs_does_not_free_them():
    site = replace(SITES["stairwell"], stops=[(0, 0, 0, 0), (2.5, 0, 0, 0), (4.5, 0, -1.2, 0)])
    assert site.faults(grid_of(site.keyframes())) == []


@pytest.mark.parametrize("seed", [0, 1])
def test_a_step_of_nine_centimetres_stays_though_low_views_round_it_off(seed):
    site = Site(
        [*walls(), slab((-1, 2.5)), slab((2.5, 6), -0.09)],
        [(-0.9, 0, 0, 0), (1.5, 0, 0, 0), (1.5, 0, 0, 40)],
        barriers=[((2.3, 2.9), (-0.7, 0.7))],
    )
    keyframes = site.keyframes((0.35, 3), noisy=True, seed=seed)
    level = [
        (view, pose - np.eye(4, k=1) * [0, 0, 0, pose[2, 3] - 0.35]) for view, pose in keyframes
    ]
    assert site.faults(grid_of(level)) == []
