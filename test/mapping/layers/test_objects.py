"""Finding objects, and keeping them as the map changes."""

import numpy as np
import pytest
from mapping.maps import ANSWERS, SMALL, mapped, seen_from, voxels_of
from scenes import CABINET, CHAIR, FLOOR, TABLE, WALL, box, camera_pose, flat, room
from scipy.spatial.transform import Rotation

from pvmap.geometry.corrections import Corrections
from pvmap.geometry.poses import make_pose
from pvmap.mapping.layers.instances.segmentation import Area
from pvmap.mapping.stored_map import StoredMap
from pvmap.semantics.labelled_frame import LabelledFrame

BED, DESK, FLOOR_MAT, REFRIGERATOR, PROP = 4, 14, 20, 24, 40
FINE = {"voxel_size_m": 0.025}
ROOM = room(textured=False)
AROUND = [
    camera_pose(-1.7 * np.cos(angle), -1.7 * np.sin(angle), 1.5, np.degrees(angle), 32)
    for angle in np.arange(8) * np.pi / 4 + 0.2
]


def chair(x, y, facing):
    """A chair of 44 cm that faces along x, or against it."""
    across, back = (y - 0.22, y + 0.22), x - 0.2 * facing
    legs = [(x + a, y + b) for a in (-0.2, 0.2) for b in (-0.2, 0.2)]
    return [
        box((x - 0.22, x + 0.22), across, (0.41, 0.46), CHAIR),
        box((back - 0.02, back + 0.02), across, (0.46, 0.95), CHAIR),
        *(box((a - 0.02, a + 0.02), (b - 0.02, b + 0.02), (0, 0.41), CHAIR) for a, b in legs),
    ]


TABLE_TOP = box((-0.45, 0.45), (-0.9, 0.9), (0.7, 0.75), TABLE)
SEATS = [(-0.35, -0.45), (-0.35, 0), (-0.35, 0.45), (0.35, -0.4), (0.35, 0.4)]
DINING = [
    *ROOM,
    TABLE_TOP,
    *(part for x, y in SEATS for part in chair(x, y, -np.sign(x))),
    box((-0.1, 0.1), (-0.3, -0.1), (0.75, 1.0), PROP),
    box((-0.1, 0.1), (0, 0.2), (0.75, 0.95), PROP),
]
CUPBOARD = box((-0.25, 0.25), (-0.5, 0.5), (0, 0.8), CABINET)


def found_in(keyframes, path=None, **settings):
    semantic_map = mapped(keyframes, path, **settings)
    semantic_map.flush()
    return semantic_map


def named(semantic_map, name):
    return [thing for thing in semantic_map.objects.objects if thing.name == name]


def mislabelled(scene, seems, path=AROUND):
    """Labels `scene` as if it were `seems`."""
    return [
        (LabelledFrame(SMALL.shoot(scene, pose, i)[0], ANSWERS[SMALL.shoot(seems, pose)[1]]), pose)
        for i, pose in enumerate(path)
    ]


@pytest.fixture(scope="module")
def dining_room():
    with found_in(seen_from(DINING, AROUND), **FINE) as semantic_map:
        yield semantic_map


def test_chairs_that_touch_and_stand_under_a_table_are_one_object_each(dining_room):
    chairs = named(dining_room, "chair")
    apart_m = np.linalg.norm(np.array([c.centre[:2] for c in chairs])[:, None] - SEATS, axis=-1)
    assert len(chairs) == 5 and apart_m.min(axis=0).max() < 0.15
    assert max(chair.box.size[0] for chair in chairs) < 0.7
    assert len(named(dining_room, "table")) == 1


@pytest.mark.parametrize("voxel_size_m", [0.025, 0.05])
def test_a_speck_of_wrong_labels_above_a_chair_hides_no_chair_and_makes_none(voxel_size_m):
    scene = [*ROOM, *chair(1.7, 0, -1), box((1.85, 2), (-0.06, 0.06), (1.25, 1.35), CHAIR)]
    path = [camera_pose(0, y, 1.4, -20 * y, 20) for y in (-1, 0, 1)]
    with found_in(seen_from(scene, path), voxel_size_m=voxel_size_m) as semantic_map:
        (only,) = named(semantic_map, "chair")
    assert only.centre[:2] == pytest.approx((1.7, 0), abs=0.1) and only.size[2] > 0.7


def test_each_prop_is_an_object_and_its_voxels_know_it(dining_room):
    voxels, props = voxels_of(dining_room), named(dining_room, "other prop")
    assert sorted(prop.centre[1] for prop in props) == pytest.approx([-0.2, 0.1], abs=0.05)
    for prop in props:
        own = voxels[voxels.objects == prop.id]
        assert set(own.labels) == {PROP}
        assert np.ptp(own.centres, axis=0) + 0.025 == pytest.approx(prop.size, abs=0.002)
    assert set(voxels.objects) == {0, *(thing.id for thing in dining_room.objects.objects)}
    assert not voxels.objects[np.isin(voxels.labels, [WALL, FLOOR])].any()


def test_a_patch_that_is_too_small_for_its_class_takes_that_of_its_surroundings():
    patches = [
        box((-0.2, 0.2), (0.2, 0.6), (0.7, 0.751), DESK),
        box((0.9, 1.2), (0, 0.3), (0, 0.001), FLOOR_MAT),
        box((1.999, 2), (0, 0.35), (0.2, 0.6), REFRIGERATOR),
        box((-1.3, -0.8), (0, 0.5), (0, 0.001), BED),
    ]
    scene = [*ROOM, TABLE_TOP]
    with found_in(mislabelled(scene, [*scene, *patches]), **FINE) as semantic_map:
        assert [thing.name for thing in semantic_map.objects.objects] == ["table"]
        voxels = voxels_of(semantic_map)
    for wrong, right in (DESK, TABLE), (FLOOR_MAT, FLOOR), (REFRIGERATOR, WALL), (BED, FLOOR):
        assert set(voxels.labels[voxels.raw_labels == wrong]) == {right}


def test_a_table_top_that_clutter_divides_is_one_table_and_its_neighbour_is_another():
    clutter = box((-0.45, 0.45), (0.45, 0.7), (0.75, 0.85), PROP)
    pieces = [box((-0.45, 0.45), y, (0.7, 0.75), TABLE) for y in ((-0.9, 0.45), (0.7, 0.9))]
    scene = [*ROOM, *pieces, clutter, box((0.8, 1.3), (-0.3, 0.3), (0.7, 0.75), TABLE)]
    with found_in(seen_from(scene, AROUND), **FINE) as semantic_map:
        lengths_m = sorted(table.box.size[0] for table in named(semantic_map, "table"))
    assert lengths_m == pytest.approx([0.6, 1.8], abs=0.1)


def test_a_real_mat_stays_and_is_surer_than_one_that_some_views_deny():
    scene = [*ROOM, box((-0.5, 0.5), (-0.7, 0.7), (0, 0.005), FLOOR_MAT)]
    agreed = seen_from(scene, AROUND)
    with found_in(agreed) as sure, found_in(seen_from(ROOM, AROUND[:2]) + agreed[2:]) as unsure:
        (mat,), (doubted,) = named(sure, "floor mat"), named(unsure, "floor mat")
    assert mat.box.size[:2] == pytest.approx((1.4, 1), abs=0.15)
    assert mat.confidence > 0.9 and mat.confidence > doubted.confidence


@pytest.mark.parametrize("degrees", [0, 30, -50])
def test_the_box_is_upright_and_turned_with_a_thing_that_is_seen_from_one_corner(degrees):
    turn = make_pose((3, -1, 0), Rotation.from_euler("z", degrees, degrees=True))
    views = [(view, turn @ pose) for view, pose in seen_from([*ROOM, CUPBOARD], AROUND[:2])]
    with found_in(views) as semantic_map:
        (cupboard,) = named(semantic_map, "cabinet")
    assert cupboard.box.size == pytest.approx((1, 0.5, 0.8), abs=0.12)
    assert cupboard.box.centre == pytest.approx((3, -1, 0.4), abs=0.06)
    along, _, up = cupboard.box.pose[:3, :3].T
    assert abs(along @ turn[:3, 1]) > 0.99 and up[2] > 0.999


def test_an_object_knows_when_it_was_seen_and_which_view_is_best():
    path = [camera_pose(-1.9, left=180), camera_pose(-1.9, down=20), camera_pose(-1.2, down=35)]
    views = seen_from([*ROOM, CUPBOARD], [*path, camera_pose(-1, left=150)])
    with found_in(views) as semantic_map:
        (cupboard,) = named(semantic_map, "cabinet")
    stamps_ns = [view.frame.stamp_ns for view, _ in views]
    assert [cupboard.first_seen_ns, cupboard.last_seen_ns] == stamps_ns[1:3]
    assert cupboard.keyframe == 2


def test_a_thing_that_was_moved_is_gone_from_its_old_place(tmp_path):
    before, after = ([*ROOM, *chair(0, y, 1)] for y in (-0.5, 0.5))
    with found_in(seen_from(before, AROUND), tmp_path / "map.db", **FINE) as semantic_map:
        (old,) = named(semantic_map, "chair")
    with found_in(seen_from(after, AROUND, 8), tmp_path / "map.db", **FINE) as resumed:
        (new,) = named(resumed, "chair")
        assert old.id not in voxels_of(resumed).objects
    assert (old.centre[1], new.centre[1]) == pytest.approx((-0.5, 0.5), abs=0.1)


def test_parts_that_turn_out_to_be_one_thing_keep_both_ids(tmp_path):
    scene = [*ROOM, box((1.5, 2), (-1.8, 1.8), (0, 0.8), CABINET)]
    ends, middle = ([camera_pose(0.5, y, down=30) for y in ys] for ys in ((-1.4, 1.4), (0,)))
    with found_in(seen_from(scene, ends), tmp_path / "map.db") as semantic_map:
        ids = {thing.id for thing in named(semantic_map, "cabinet")}
        semantic_map.fuse(*seen_from(scene, middle, 2)[0])
        semantic_map.flush()
        (whole,) = named(semantic_map, "cabinet")
    assert len(ids) == 2 and {whole.id, *whole.merged_ids} == ids
    with StoredMap(tmp_path) as stored:
        assert {stored.object(id).id for id in ids} == {whole.id}


def test_a_search_that_a_correction_overtakes_is_done_again():
    with mapped(seen_from([*ROOM, CUPBOARD], AROUND)) as semantic_map:
        search = semantic_map.next_search()
        findings = search.run(semantic_map.file)
        semantic_map.correct(Corrections(T_map_camera=np.eye(4)[None] + np.eye(4, k=3)))
        while semantic_map.follow_corrections():
            pass
        assert semantic_map.accept(search, findings) == []
        semantic_map.flush()
        (cupboard,) = named(semantic_map, "cabinet")
    assert cupboard.centre[0] == pytest.approx(1, abs=0.1)


def test_what_was_not_searched_when_mapping_stopped_is_searched_on_resuming(tmp_path):
    with mapped(seen_from([*ROOM, CUPBOARD], AROUND[:2]), tmp_path / "map.db") as stopped:
        stopped.save()
    with mapped([], tmp_path / "map.db") as resumed:
        resumed.flush()
        assert len(named(resumed, "cabinet")) == 1
    with mapped([], tmp_path / "map.db") as again:
        assert not again.needs_search


def test_a_search_reads_only_around_a_change(monkeypatch):
    path = [camera_pose(x, 2, left=left, down=25) for x in (2, 18) for left in (45, 135)]
    views = seen_from(flat(5, 1), path)
    with found_in(views[:3], max_range_m=3) as semantic_map:
        far = [thing for thing in semantic_map.objects.objects if thing.centre[0] < 8]
        keys, read = [], Area.read
        monkeypatch.setattr(Area, "read", lambda *a: keys.extend(a[1]) or read(*a))
        semantic_map.fuse(*views[3])
        semantic_map.flush()
        assert far and set(far) < set(semantic_map.objects.objects)
    assert min(x for x, _, _ in keys) >= 7
