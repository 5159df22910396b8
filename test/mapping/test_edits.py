"""What a user says of a map outlives all that happens to it, and never makes it unsafe."""

import shutil
from collections import Counter
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from mapping.maps import assert_same, mapped, seen_from, share_in_place, voxels_of
from scenes import CABINET, CHAIR, TABLE, box, camera_pose, room
from scipy.spatial.transform import Rotation

from pvmap.errors import InputError
from pvmap.geometry.poses import make_pose, transform
from pvmap.mapping.edits import journal, requests
from pvmap.mapping.edits.carrying import carry_edits
from pvmap.mapping.edits.journal import edits_of, numbers_of
from pvmap.mapping.layers.grid import FREE, OCCUPIED, UNKNOWN
from pvmap.mapping.semantic_map import SemanticMap, header_for
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.store.mapped_frames import MappedFrames
from pvmap.mapping.stored_map import StoredMap
from pvmap.mapping.volume import Volume
from pvmap.pipeline import editing
from pvmap.pipeline.editing import make_edit, undo_edit
from pvmap.semantics.classes import ClassTable, nyu40
from pvmap.settings import GridSettings, MapSettings

A_CABINET = box((1.1, 1.7), (-1.7, -0.9), (0, 0.9), CABINET)
A_TABLE = box((-1.7, -0.7), (0.6, 1.4), (0.7, 0.74), TABLE)  # all its floor is seen
A_GHOST = box((0.9, 1.4), (0.8, 1.3), (0, 0.8), CHAIR)  # only the second session sees it
SCENE = [*room(), A_CABINET, A_TABLE]
TURN = [camera_pose(z=1.3, left=left, down=30) for left in range(0, 360, 30)]
AT_THE_GHOST = [camera_pose(x, z=1.3, left=45, down=30) for x in (-0.3, 0, 0.3)]
AROUND_CABINET, AROUND_TABLE = (1, -1.8, 0.1, 1.8, -0.8, 1), (-1.8, 0.5, 0.5, -0.6, 1.5, 0.9)
AROUND_GHOST, LEFT_HALF = (0.8, 0.7, 0.1, 1.5, 1.4, 1), (-3, -3, -1, 0.4, 3, 3)
MOVE = make_pose((3, 1, 0), Rotation.from_euler("z", 30, degrees=True))
LATER = len(TURN) + len(AT_THE_GHOST)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    path = tmp_path_factory.mktemp("map") / "map.db"
    for keyframes in seen_from(SCENE, TURN), seen_from([*SCENE, A_GHOST], AT_THE_GHOST, len(TURN)):
        with mapped(keyframes, path) as semantic_map:
            semantic_map.flush()
    return path


@pytest.fixture
def path(finished, tmp_path, monkeypatch):
    monkeypatch.setattr(editing, "export_map", lambda *_: None)  # previews take most of the time
    return shutil.copyfile(finished, tmp_path / "map.db")


def ids_in(path):
    with StoredMap(path) as stored:
        return {thing.name: thing.id for thing in stored.object_list().objects}


def tell(semantic_map, request, *arguments):
    """Makes an edit as another process does, while the map is being written."""
    with semantic_map.stored() as stored:
        return journal.add_edit(stored.file, request(stored, *arguments))


def count_in(semantic_map, corners, move=None):
    points = voxels_of(semantic_map).centres
    points = points if move is None else transform(np.linalg.inv(move), points)
    return ((points > corners[:3]) & (points < corners[3:])).all(axis=1).sum()


def cells_under(grid, thing, layer="occupancy"):
    low, high = (np.reshape(thing[:6], (2, 3))[:, :2] - grid.origin[:2]) / grid.resolution_m
    (left, bottom), (right, top) = low.astype(int) + 1, high.astype(int) - 1
    return Counter(getattr(grid, layer)[bottom:top, left:right].ravel().tolist())


def move_all(semantic_map, move):
    for keyframe in semantic_map.log.keyframes.values():
        keyframe.T_map_camera = move @ keyframe.T_map_camera
    semantic_map.log._changed.update(semantic_map.log.keyframes)
    semantic_map._measure_misplacement()
    semantic_map.flush()


def test_erased_space_is_free_only_where_a_view_saw_through_it(path):
    with mapped([], path) as semantic_map:
        assert OCCUPIED in cells_under(semantic_map.stored().floor_plan(), A_GHOST)
        with_its_feet = (0.8, 0.7, 0.04, *AROUND_GHOST[3:])
        for corners in AROUND_CABINET, AROUND_TABLE, with_its_feet:
            tell(semantic_map, requests.erase_box, corners)
        semantic_map.flush()
        assert not semantic_map.objects.objects
        for move in np.eye(4), make_pose((0, 0, 0.07), Rotation.identity()):  # also when rebuilt
            move_all(semantic_map, move)
            grid = (stored := semantic_map.stored()).floor_plan()
            assert set(cells_under(grid, A_CABINET) + cells_under(grid, A_TABLE)) == {UNKNOWN}
            assert set(cells_under(grid, A_GHOST)) == {FREE}
            assert stored.occupancy((1.15, -1.2, 0.5)) == "unknown"
            assert stored.occupancy((1.1, 1.0, 0.79)) == "free"


def test_a_later_run_maps_an_erased_thing_again_or_frees_its_place(path):
    for corners in AROUND_CABINET, AROUND_TABLE:
        make_edit(path, partial(requests.erase_box, box=corners))
    with mapped(seen_from([*room(), A_CABINET], TURN, LATER), path) as resumed:
        resumed.flush()
        cells = cells_under(resumed.stored().floor_plan(), A_TABLE)
        assert cells[FREE] > 0.98 * cells.total()  # the floor has a few gaps in any map
        move_all(resumed, MOVE)
        assert [thing.name for thing in resumed.objects.objects] == ["cabinet"]


def test_an_object_is_erased_by_its_shape_and_no_keyframe_is_fused_for_that(path, monkeypatch):
    monkeypatch.delattr(Volume, "fuse")
    with mapped([], path) as semantic_map:
        before = voxels_of(semantic_map)
        tell(semantic_map, requests.erase_object, id := ids_in(path)["cabinet"])
        semantic_map.flush()
        after = voxels_of(semantic_map)
    assert CABINET not in after.labels
    assert_same(after, before[before.labels != CABINET], ["centres"])
    assert id not in ids_in(path).values() and len(ids_in(path)) == 2


def test_edits_outlive_a_correction_and_the_loss_of_all_their_keyframes(path):
    ids = ids_in(path)
    with mapped([], path) as semantic_map:
        tell(semantic_map, requests.erase_object, ids["chair"])
        tell(semantic_map, requests.about_object, ids["table"], "Ann's", "bed")
        tell(semantic_map, requests.crop, (-3, -3, -1, 3, 3, 1))
        semantic_map.flush()
        for keyframe in seen_from(SCENE, TURN[3:6] * 3, LATER):
            semantic_map.fuse(*keyframe)
        for id in range(len(TURN)):  # as culling would, over several saves
            semantic_map.log.keyframes.pop(id, None)
            semantic_map.save()
        move_all(semantic_map, MOVE)
        for edit in journal.edits_of(semantic_map.file).values():
            assert edit.anchor.T_camera_then.keys() <= semantic_map.log.keyframes.keys()
            np.testing.assert_allclose(edit.anchor.T_now_then, MOVE, atol=1e-6)
        assert not count_in(semantic_map, AROUND_GHOST, MOVE)
        (thing,) = semantic_map.objects.objects
        assert (thing.name, thing.own_name) == ("bed", "Ann's")
        assert set(semantic_map.stored().voxels_of(thing).labels) == {thing.label}


def test_an_erasure_follows_the_session_that_saw_the_thing(path):
    shift = make_pose((-0.6, 0, 0), Rotation.identity())
    make_edit(path, partial(requests.erase_box, box=AROUND_GHOST))
    with mapped([], path) as semantic_map:
        for keyframe in semantic_map.log.keyframes.values():
            if keyframe.session == 2:
                keyframe.T_map_camera = shift @ keyframe.T_map_camera
        move_all(semantic_map, np.eye(4))
        assert not count_in(semantic_map, AROUND_GHOST, shift)


def test_a_new_class_shows_in_the_voxels_and_the_keep_out_mask(path):
    make_edit(
        path, partial(requests.about_object, id=ids_in(path)["table"], name=None, label="bed")
    )
    with StoredMap(path) as stored:
        assert not stored.objects("table") and TABLE not in stored.voxels().labels
        assert stored.at((-1.2, 1.0, 0.74)).name == stored.objects("bed")[0].name == "bed"
        grid = stored.floor_plan(GridSettings(keepout_classes="bed"))
        assert set(cells_under(grid, A_TABLE, "keepout")) == {OCCUPIED}


def test_a_relabelled_object_keeps_its_id_and_class_as_more_of_it_is_seen():
    scene = [*room(), box((1.1, 1.7), (-1.5, 1.5), (0, 0.8), CABINET)]
    views = seen_from(scene, [camera_pose(left=left, down=25) for left in (65, 66, 20, -20)])
    with mapped(views[:2]) as semantic_map:
        semantic_map.flush()
        (part,) = semantic_map.objects.objects
        tell(semantic_map, requests.about_object, part.id, None, "counter")
        semantic_map.flush()
        for view in views[2:]:
            semantic_map.fuse(*view)
        semantic_map.flush()
        (whole,) = semantic_map.objects.objects
        assert (whole.id, whole.name) == (part.id, "counter") and whole.size[1] > 2.5 * part.size[1]
        assert set(semantic_map.stored().voxels_of(whole).labels) == {whole.label}


def test_a_crop_bounds_the_grid_and_frees_nothing_under_what_it_cuts_off(path):
    with StoredMap(path) as stored:
        whole = stored.floor_plan()
    make_edit(path, partial(requests.crop, box=(-3, -3, -1, -0.4, 3, 0.5)))
    with StoredMap(path) as stored:
        grid, centres = stored.floor_plan(), stored.voxels().centres
        assert (centres.max(axis=0) < (-0.4, 3, 0.5)).all() and not stored.camera_poses()
        assert grid.occupancy.size < whole.occupancy.size
        assert set(cells_under(grid, A_TABLE)) == {UNKNOWN} and FREE in grid.occupancy
        assert stored.occupancy((0.5, 0, 1)) == "unknown"


def test_a_dropped_session_is_not_fused_and_comes_back_where_corrections_have_taken_it(path):
    make_edit(path, partial(requests.drop_session, number=2))
    with mapped([], path) as semantic_map, mapped(seen_from(SCENE, TURN)) as first:
        ours, theirs = voxels_of(semantic_map), voxels_of(first)
        assert min(share_in_place(ours, theirs), share_in_place(theirs, ours)) > 0.999
        assert len(semantic_map.stored().camera_poses()) == len(TURN)
        with pytest.raises(InputError, match="leave nothing"):
            tell(semantic_map, requests.drop_session, 1)
        move_all(semantic_map, MOVE)
    undo_edit(path)
    with mapped([], path) as semantic_map:
        assert count_in(semantic_map, AROUND_GHOST, MOVE) > 100


def test_the_frames_of_a_dropped_session_can_be_mapped_once_more(path):
    again = seen_from([*SCENE, A_GHOST], AT_THE_GHOST, len(TURN))
    stamps_ns = [view.frame.stamp_ns for view, _ in [*seen_from(SCENE, TURN[:1]), *again]]
    make_edit(path, partial(requests.drop_session, number=2))
    for keyframes, expected in ([], [True, False, False, False]), (again, [True] * 4):
        with mapped(keyframes, path) as semantic_map:
            MappedFrames(semantic_map.file, "walk").add(stamps_ns)
            semantic_map.save()
            assert [at in MappedFrames(semantic_map.file, "walk") for at in stamps_ns] == expected


def test_undoing_gives_back_the_very_map(path, finished):
    ids = ids_in(path)
    for request in (
        partial(requests.about_object, id=ids["table"], name="Ann's", label="bed"),
        partial(requests.drop_session, number=2),
        partial(requests.erase_object, id=ids["cabinet"]),
        partial(requests.crop, box=LEFT_HALF),
    ):
        make_edit(path, request)
    assert [undo_edit(path).number for _ in range(4)] == [4, 3, 2, 1]
    with StoredMap(path) as ours, StoredMap(finished) as theirs:
        assert ours.object_list().all == theirs.object_list().all
        assert [(key, c.packed()) for key, c in ours.chunks()] == [
            (key, c.packed()) for key, c in theirs.chunks()
        ]
        assert not ours.file.names_under("undo")


def test_edits_are_undone_in_any_order_after_more_mapping_and_objects_keep_their_ids(
    path, finished
):
    ids = ids_in(path)
    make_edit(path, partial(requests.erase_object, id=ids["cabinet"]))
    make_edit(path, partial(requests.about_object, id=ids["table"], name="Ann's", label="bed"))
    make_edit(path, partial(requests.crop, box=LEFT_HALF))
    with mapped(seen_from(SCENE, TURN[6:7], LATER), path) as resumed:
        resumed.flush()
        assert not resumed.file.names_under("undo")
    for number, names in (3, {"bed", "chair"}), (1, {"bed", "chair", "cabinet"}), (2, ids.keys()):
        undo_edit(path, number)
        assert ids_in(path).keys() == names
    assert ids_in(path) == ids
    with StoredMap(path) as ours, StoredMap(finished) as theirs:
        assert share_in_place(theirs.voxels(), ours.voxels()) > 0.999


def test_what_is_fused_while_an_edit_waits_or_is_applied_stays(path):
    again = seen_from(SCENE, TURN[10:] * 2, LATER)
    with mapped([], path) as semantic_map:
        tell(semantic_map, requests.erase_box, (0.8, -1.8, 0.1, 1.8, 1.4, 1))
        for keyframe in again:
            semantic_map.fuse(*keyframe)
            assert semantic_map.follow_corrections()
        semantic_map.flush()
        assert {thing.name for thing in semantic_map.objects.objects} == {"cabinet", "table"}


def test_a_mapper_that_only_localises_sees_an_edit(path):
    with SemanticMap(nyu40(), path=path, read_only=True) as reader:
        make_edit(path, partial(requests.erase_box, box=AROUND_TABLE))
        reader.follow_corrections()
        assert {thing.name for thing in reader.objects.objects} == {"cabinet", "chair"}


def test_edits_are_carried_to_other_ids_poses_and_classes_and_a_crop_spares_another_map(
    path, finished, tmp_path
):
    ids = ids_in(path)
    make_edit(path, partial(requests.about_object, id=ids["table"], name="Ann's", label="bed"))
    make_edit(path, partial(requests.about_object, id=ids["cabinet"], name="a slip", label=None))
    undo_edit(path)
    make_edit(path, partial(requests.drop_session, number=2))
    make_edit(path, partial(requests.crop, box=LEFT_HALF))
    renamed = [c.model_copy(update={"id": 100 - c.id}) for c in nyu40().classes]
    classes, settings = ClassTable(classes=renamed), MapSettings(voxel_size_m=0.05)
    MapFile.create(out := tmp_path / "new.db", header_for(classes, settings))
    away = make_pose((20, 0, 0), Rotation.identity())
    with closing(MapFile(out, writable=True)) as file:
        for first, source, move in (0, finished, away), (100, path, MOVE):
            with closing(MapFile(source)) as old:
                placed = {}
                for k in old.keyframes():
                    new = {
                        "id": first + k.id,
                        "session": first + k.session,
                        "T_volume_camera": None,
                    }
                    placed[k.id] = replace(k, T_map_camera=move @ k.T_map_camera, **new)
                    file.put_keyframe(placed[k.id], old.observation(k.id))
                carry_edits(old, file, placed, same_objects=False)
        file.commit()
    with SemanticMap(classes, settings, out) as remade:
        remade.flush()
        things = sorted((t.centre[0] > 10, t.name, t.own_name) for t in remade.objects.objects)
        assert things == [
            (0, "bed", "Ann's"),
            (1, "cabinet", ""),
            (1, "chair", ""),
            (1, "table", ""),
        ]
        assert [numbers_of(remade.file)[key] for key in edits_of(remade.file)] == [1, 3, 4]
        assert not count_in(remade, (0.5, -3, -1, 3, 3, 3), MOVE)
        assert sum(k.is_dropped for k in remade.log.keyframes.values()) == len(AT_THE_GHOST)
