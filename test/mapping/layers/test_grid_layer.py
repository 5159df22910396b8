"""The grid follows the map as it changes, with any settings."""

import numpy as np
import pytest
from mapping.layers.sites import HALL, ROBOT, SITES, STEP, Site, around, cells_in, slab, view, walls
from mapping.maps import CLASSES, mapped, seen_from
from scenes import CABINET, FLOOR, PERSON, TABLE, box, camera_pose, ramp
from support import in_process

from pvmap.mapping.layers import grid_layer
from pvmap.mapping.layers.grid import FREE, OCCUPIED, UNKNOWN
from pvmap.mapping.layers.grid_layer import GridLayer
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.semantics.classes import ClassTable
from pvmap.settings import GridSettings, MapSettings

AS_IS = np.eye(4)


class Live:
    """A map whose grids are redrawn after each keyframe."""

    def __init__(self, semantic_map):
        self.map, self.layer = semantic_map, GridLayer(semantic_map.file.header, GridSettings())

    def fuse(self, keyframes):
        for keyframe in keyframes:
            self.map.fuse(*keyframe)
            changed, _ = self.map.take_changes()
            surfaces = map(self.map.volume.chunks.surface, changed)
            self.layer.apply({each.key: self.layer.summarise(each) for each in surfaces})
            path = [each.T_map_camera[:3, 3] for each in self.map.log.keyframes.values()]
            grids = self.layer.grids(self.map.up(), np.array(path))
        return grids[0]


@pytest.fixture
def live():
    with mapped([], voxel_size_m=0.025) as semantic_map:
        yield Live(semantic_map)


def glances(boxes, count=2, first=0):
    poses = [camera_pose(0.1 * step, 0, 1.3, down=30) for step in range(first, first + count)]
    return [(view(boxes, pose, index), pose) for index, pose in enumerate(poses, first)]


def shown(grid, area, layer="occupancy"):
    return set(np.unique(cells_in(grid, area, AS_IS, layer)).tolist())


def plans_of(semantic_map, **settings):
    with semantic_map.stored() as stored:
        return stored.floor_plans(GridSettings(**settings))


def test_a_grid_kept_up_keyframe_by_keyframe_is_the_one_made_from_scratch(live, monkeypatch):
    monkeypatch.setattr(grid_layer, "TILE", 150)
    kept = live.fuse(SITES["mislabelled ramp"].keyframes(noisy=True))
    monkeypatch.undo()
    (fresh,) = plans_of(live.map)
    assert kept.origin == pytest.approx(fresh.origin, abs=1e-6)
    differing = np.count_nonzero(kept.occupancy != fresh.occupancy)
    # A storey's height is only renewed when it has changed by 5 cm, so a few cells may differ.
    assert differing < 0.001 * np.count_nonzero(fresh.occupancy != UNKNOWN)


def test_a_large_change_is_drawn_a_tile_at_a_time_and_ends_as_if_drawn_at_once(monkeypatch):
    monkeypatch.setattr(grid_layer, "TILE", 64)
    crate, front = box((1.9, 2.2), (-0.3, 0.3), (0, 0.6)), ((1.8, 2), (-0.1, 0.1))
    with mapped(glances(HALL), voxel_size_m=0.025) as semantic_map:
        layer, path = GridLayer(semantic_map.file.header, GridSettings()), np.empty((0, 3))

        def take_in():
            chunks = semantic_map.volume.chunks
            layer.apply({key: layer.summarise(chunks.surface(key)) for key in chunks.sizes})

        take_in()
        (before,) = layer.grids(up := semantic_map.up(), path)
        for keyframe in glances([*HALL, crate], first=2):
            semantic_map.fuse(*keyframe)
        take_in()
        steps = []
        while not layer.is_current:
            steps += layer.grids(up, path, in_steps=True)
        take_in()
        (at_once,) = layer.grids(up, path)
    assert len(steps) > 3 and OCCUPIED in shown(at_once, front) - shown(before, front)
    np.testing.assert_array_equal(steps[-1].occupancy, at_once.occupancy)


def test_a_long_platform_is_ground_to_its_end_once_its_ramp_has_been_seen():
    platform = box((3.4, 16), (-1.5, 1.5), (0, 0.2), TABLE)
    scene = [slab((-2, 1)), *ramp((1, 3.4), (-1.5, 1.5), (0, 0.2), TABLE, 0.02), platform]
    floor = [camera_pose(0.5, 0, 1.3, 180, 45)]
    upon = [camera_pose(x, 0, 1.5, down=45) for x in range(4, 14)]
    joining = [camera_pose(x, 0, 1.4, down=45) for x in range(-2, 4)]
    far_end = (13, 14), (0.35, 0.6)
    with mapped([]) as semantic_map:
        live = Live(semantic_map)
        assert shown(live.fuse(seen_from(scene, floor + upon)), far_end) == {OCCUPIED}
        assert shown(live.fuse(seen_from(scene, joining)), far_end) == {FREE}


def test_a_person_is_in_the_way_until_seen_gone(live):
    person = box((1.9, 2.2), (-0.25, 0.25), (0, 1.75), PERSON)
    front, place = ((1.8, 2), (-0.1, 0.1)), ((1.7, 2.3), (-0.3, 0.3))
    assert shown(live.fuse(glances(HALL)), place) == {FREE}
    assert OCCUPIED in shown(live.fuse(glances([*HALL, person], 1, first=2)), front)
    assert shown(live.fuse(glances(HALL, 1, first=3)), place) == {FREE}


@pytest.mark.parametrize(("label", "side_m"), [(CABINET, 0.3), (FLOOR, 0.3), (FLOOR, 1.2)])
def test_a_low_box_comes_and_goes_within_two_views(live, label, side_m):
    thing = box((1.9, 1.9 + side_m), (-side_m / 2, side_m / 2), (0, 0.1), label)
    place = (1.8, 2.1), (-side_m / 3, side_m / 3)
    live.fuse(glances(HALL, 4))
    cells = cells_in(live.fuse(glances([*HALL, thing], first=2)), place, AS_IS)
    assert (cells == OCCUPIED).any(axis=0).all()
    assert shown(live.fuse(glances(HALL, first=2)), place) == {FREE}


def test_a_speckle_in_two_frames_is_no_pillar(live):
    speckle = box(*around(1.5, 0.3, 0.01), (0.69, 0.71), CABINET)
    grid = live.fuse(glances(HALL) + glances([*HALL, speckle], first=2))
    with live.map.stored() as stored:
        assert stored.at((1.5, 0.3, 0.7))
    assert shown(grid, around(1.5, 0.3, 0.15)) == {FREE}


def test_the_blind_spot_at_the_start_is_free_and_well_inside_the_grid(live):
    grid = live.fuse(Site(HALL, [(0, 0, 0, 0), (1, 0, 0, 0)]).keyframes(ROBOT, world=AS_IS))
    assert shown(grid, ((-0.1, 1.5), (-0.12, 0.12))) == {FREE}
    assert shown(grid, ((-0.9, -0.4), (-0.9, 0.9))) == {UNKNOWN}
    assert grid.origin[0] <= -1
    assert not live.layer.include(np.array([0.5, 0, 0.3]))
    assert live.layer.include(np.array([-9, 0, 0.3]))
    assert live.fuse(glances(HALL, 1)).origin[0] <= -10


def test_the_keepout_mask_is_unknown_outside_its_zones():
    table = box((2, 2.6), (-0.3, 0.3), (0.7, 0.74), TABLE)
    with mapped(glances([*HALL, table])) as semantic_map:
        (plain,), (grid,) = plans_of(semantic_map), plans_of(semantic_map, keepout_classes="table")
    assert (plain.keepout == UNKNOWN).all()
    assert set(np.unique(grid.keepout)) == {UNKNOWN, OCCUPIED}
    assert shown(grid, ((1.95, 2.6), (-0.25, 0.25)), "keepout") == {OCCUPIED}
    assert shown(grid, ((0, 1.75), (-1.5, 1.5)), "keepout") == {UNKNOWN}


def test_without_a_class_for_the_floor_it_is_at_zero():
    renamed = [each.model_copy(update={"name": f"kind {each.id}"}) for each in CLASSES.classes]
    classes = ClassTable(classes=tuple(renamed))
    with SemanticMap(classes, MapSettings()) as semantic_map:
        grid = Live(semantic_map).fuse(glances(STEP))
    assert grid.origin[2] == 0
    assert shown(grid, ((1.2, 2.2), (-0.4, 0.4))) == {FREE}
    assert OCCUPIED in shown(grid, ((2.3, 2.65), (0, 0)))


def test_each_storey_has_its_own_grid_and_files(tmp_path):
    lower, upper = around(2.2, 0.6, 0.2), around(2.2, -0.6, 0.2)
    boxes = [*walls(), slab((-1, 6)), slab((-1, 6), 2.8)]
    boxes += [box(*lower, (0, 0.6), CABINET), box(*upper, (2.8, 3.4), CABINET)]
    sites = [Site(boxes, [(0, 0, z, 0), (1, 0, z, 0)]) for z in (0, 2.8)]
    keyframes = [each for site in sites for each in site.keyframes(noisy=True, world=AS_IS)]
    with mapped(keyframes, tmp_path / "map.db", voxel_size_m=0.025) as semantic_map:
        grids = plans_of(semantic_map)
    assert [grid.origin[2] for grid in grids] == pytest.approx([0, 2.8], abs=0.05)
    for grid, own, others in zip(grids, (lower, upper), (upper, lower), strict=True):
        assert OCCUPIED in shown(grid, own) and shown(grid, others) == {FREE}
    in_process("export", tmp_path, "--out", tmp_path / "out", "--format", "nav2")
    assert sorted(file.stem for file in tmp_path.glob("out/grid*.yaml")) == [
        "grid", "grid_storey_0", "grid_storey_1",
    ]  # fmt: skip
