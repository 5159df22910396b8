from dataclasses import replace

import numpy as np
import pytest
from mapping.maps import CLASSES, assert_same, mapped, seen_from, voxels_of
from scenes import CABINET, CEILING, FLOOR, TABLE, WALL, box, camera_pose, room
from scipy.spatial import KDTree
from support import in_process, read_vertices

from pvmap.errors import InputError
from pvmap.geometry.poses import transform
from pvmap.geometry.up import SURE, Up
from pvmap.mapping.refinement import Refinement
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.mapping.stored_map import StoredMap
from pvmap.pipeline import refining
from pvmap.semantics.labelled_frame import LabelledFrame
from pvmap.semantics.top_k import TopK

SCENE = [*room(textured=False), box((1.4, 2), (-0.5, 0.5), (0, 1), CABINET)]
VIEWS = seen_from(SCENE, [camera_pose(left=left, down=25) for left in (-30, 30)])


def leave_refinement(semantic_map, weight):
    """Leaves evidence that all is table where y is positive, and ceiling elsewhere."""
    with semantic_map.stored() as stored:
        centres, edition = stored.voxels().centres, stored.edition()
    answers = np.full((len(centres), 40), 0.2 / 39, np.float32)
    answers[centres[:, 1] > 0, TABLE - 1] = answers[centres[:, 1] <= 0, CEILING - 1] = 0.8
    Refinement(edition, weight, 0.05, centres, TopK.of(answers, CLASSES)).write_beside(
        semantic_map.path
    )


def refined(semantic_map, weight):
    leave_refinement(semantic_map, weight)
    semantic_map.flush()
    return voxels_of(semantic_map)


def test_evidence_is_added_in_its_place_once_and_can_be_taken_out():
    with mapped(VIEWS) as semantic_map:
        semantic_map.find_objects()
        before, once = voxels_of(semantic_map), refined(semantic_map, 0.7)
        assert (once.labels == before.labels)[before.views > 0].mean() > 0.99
        assert once.confidence.mean() < before.confidence.mean() - 0.03
        assert_same(refined(semantic_map, 0.7), once)
        swayed = refined(semantic_map, 3)
        np.testing.assert_array_equal(
            swayed.raw_labels, np.where(swayed.centres[:, 1] > 0, TABLE, CEILING)
        )
        assert_same(refined(semantic_map, 0), before, ("centres", "labels", "confidence"))


def test_mapping_goes_on_meanwhile_and_the_file_holds_no_half_refined_map(tmp_path):
    with mapped(VIEWS, tmp_path / "map.db") as semantic_map:
        leave_refinement(semantic_map, 3)
        for _ in range(5):
            assert semantic_map.follow_corrections()
        assert TABLE not in voxels_of(semantic_map).labels
        semantic_map.fuse(*seen_from(SCENE, [camera_pose(left=180)], first=5)[0])
        semantic_map.flush()
        voxels = voxels_of(semantic_map)
    assert set(voxels.labels[voxels.centres[:, 0] < -1]) <= {WALL, FLOOR}
    assert set(voxels.labels[voxels.centres[:, 0] > 1.5]) == {TABLE, CEILING}
    assert [file.name for file in tmp_path.iterdir()] == ["map.db"]


def test_no_voxel_is_lost_with_a_keyframe_that_was_not_kept_nor_to_a_reader(tmp_path):
    (view, pose), stripes = VIEWS[0], np.arange(160) // 8
    partial = [replace(view.frame, depth=view.frame.depth * (stripes == i)) for i in range(20)]
    with mapped([(replace(view, frame=f), pose) for f in partial], tmp_path / "map.db") as writer:
        before = voxels_of(writer)
        with SemanticMap(CLASSES, writer.settings, writer.path, read_only=True) as reader:
            assert_same(after := refined(writer, 3), before, ("centres", "colours"))
            assert 0.1 < np.mean(after.labels != before.labels) < 0.5
            reader.follow_corrections()
            chunks = reader.volume.chunks
            assert sum(chunks.peek(key).size for key in chunks.sizes) == len(before)


def test_evidence_about_a_map_that_has_moved_is_not_added():
    with mapped(VIEWS) as semantic_map:
        leave_refinement(semantic_map, 3)
        semantic_map.log.keyframes[0].T_map_camera = camera_pose(0.3, left=-30, down=25)
        semantic_map._misplacement_m = 0.3
        semantic_map.flush()
        assert TABLE not in voxels_of(semantic_map).labels


def test_the_command_finds_floor_and_wall_where_the_camera_was_unsure(tmp_path, monkeypatch):
    unsure = np.full((2, 2, 40), 1 / 40, np.float32)
    unsure[..., TABLE - 1] *= 1.1
    views = [(LabelledFrame(view.frame, unsure), pose) for view, pose in VIEWS]
    with MapFolder(tmp_path), mapped(views, tmp_path / "map.db") as running:
        assert set(voxels_of(running).labels) == {TABLE}
        monkeypatch.setattr(refining.time, "sleep", lambda _: running.flush())
        in_process("refine", tmp_path)
        assert not (tmp_path / "map.ply").exists()
        live = voxels_of(running)
    assert np.mean(live.labels[live.centres[:, 2] < 0.04] == FLOOR) > 0.8
    assert np.bincount(live.labels[live.centres[:, 2] > 1.1]).argmax() == WALL
    in_process("refine", tmp_path)
    again = read_vertices(tmp_path / "map.ply")
    np.testing.assert_array_equal(again["confidence"], live.confidence)
    with StoredMap(tmp_path) as stored:
        voxel = stored.at((1.25, 0, 0))
    assert voxel.name == next(iter(voxel.probabilities)) == "floor"


def test_a_map_is_refined_by_its_own_up_and_only_in_a_folder_of_its_own(tmp_path):
    unsure, turn = np.full((2, 2, 40), 1 / 40, np.float32), camera_pose(z=0, roll=40)
    views = [
        (LabelledFrame(replace(view.frame, up=Up(pose[2, :3], SURE)), unsure), turn @ pose)
        for view, pose in VIEWS
    ]
    with mapped(views, tmp_path / "map.db") as tilted:
        tilted.save()
    in_process("refine", tmp_path)
    voxels = StoredMap(tmp_path).voxels()
    assert np.mean(voxels.labels[voxels.centres @ turn[:3, 2] < 0.04] == FLOOR) > 0.8
    with pytest.raises(InputError, match="folder of its own"):
        in_process("refine", (tmp_path / "map.db").rename(tmp_path / "old.db"))


def test_no_wrong_label_gets_surer_and_the_command_says_what_changed(
    segmenter, room_views, tmp_path
):
    views = room_views[::6]
    with mapped([(segmenter.segment(v.frame), v.pose) for v in views], tmp_path / "map.db") as new:
        new.flush(whole=True)
        before = voxels_of(new)
    said = in_process("refine", tmp_path, "--weight", 0.5).stdout
    with StoredMap(tmp_path) as stored:
        after = stored.voxels()
    points = np.vstack([transform(v.pose, v.frame.points[v.frame.depth > 0]) for v in views])
    labels = np.concatenate([v.labels[v.frame.depth > 0] for v in views])
    truth = labels[KDTree(points).query(after.centres)[1]]
    is_wrong, is_new = after.labels != truth, after.labels != before.labels
    assert (is_wrong & (after.labels != after.raw_labels)).any()  # objects overrule some
    assert (after.confidence <= before.confidence).all()
    assert after.confidence[is_wrong].mean() < before.confidence[is_wrong].mean() - 0.02
    assert (is_new & ~is_wrong).any()
    assert f"{is_new.sum():,} of {len(after):,} voxels have a new label" in said
