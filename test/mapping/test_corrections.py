import sqlite3
from contextlib import closing
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
from mapping.maps import assert_same, mapped, seen_from, share_in_place, voxels_of
from scenes import box, camera_pose, flat, room, round_the_flat
from scipy.spatial.transform import Rotation

from pvmap.geometry.corrections import Corrections
from pvmap.geometry.poses import make_pose, motion_between
from pvmap.mapping.layers import follower
from pvmap.mapping.volume import Volume

PATH = round_the_flat(step_m=0.8, step_degrees=30)


@pytest.fixture(scope="module")
def keyframes():
    return seen_from(flat(), PATH)


@pytest.fixture(scope="module")
def drifted(keyframes):
    def drift(share):
        return make_pose(
            (0.9 * share, 0, 0.1 * share), Rotation.from_euler("z", 12 * share, degrees=True)
        )

    return [(k, drift(i / (len(PATH) - 1)) @ pose) for i, (k, pose) in enumerate(keyframes)]


def corrections(drifted, pieces=0):
    stamps_ns = np.array([keyframe.frame.stamp_ns for keyframe, _ in drifted])
    in_odom = np.array([pose for _, pose in drifted])
    return Corrections(
        stamps_ns, in_odom, np.array(PATH[: len(drifted)]), np.zeros(len(drifted), int) + pieces
    )


def assert_alike(ours, theirs):
    """Checks both ways, so that neither a missing nor an extra part passes."""
    ours, theirs = voxels_of(ours), voxels_of(theirs)
    assert share_in_place(ours, theirs) > 0.999
    assert share_in_place(theirs, ours) > 0.999


def test_a_loop_closure_moves_the_labels_and_the_objects_keep_their_ids(keyframes, drifted):
    distance_m, turn_degrees = motion_between(drifted[-1][1], PATH[-1])
    assert distance_m > 0.5 and turn_degrees > 10
    rebuilt, semantic_map = voxels_of(mapped(keyframes)), mapped(drifted)
    assert share_in_place(voxels_of(semantic_map), rebuilt) < 0.6
    assert share_in_place(rebuilt, voxels_of(semantic_map)) < 0.6
    semantic_map.find_objects()
    before = {thing.id: thing for thing in semantic_map.objects.objects}

    semantic_map.correct(corrections(drifted))
    semantic_map.flush()
    assert share_in_place(voxels_of(semantic_map), rebuilt) > 0.999
    assert share_in_place(rebuilt, voxels_of(semantic_map)) > 0.999
    after = semantic_map.objects.objects
    kept = [thing for thing in after if thing.id in before]
    assert len(kept) >= 0.85 * len(after) > 8
    assert max(np.linalg.norm(np.subtract(t.centre, before[t.id].centre)) for t in kept) > 0.5


def test_keyframes_are_fused_while_the_map_is_being_corrected(keyframes, drifted):
    semantic_map = mapped(drifted[:20])
    semantic_map.correct(corrections(drifted))
    for keyframe in drifted[20:]:
        assert semantic_map.follow_corrections()
        assert semantic_map.fuse(*keyframe).seen
    semantic_map.flush()
    assert_alike(semantic_map, mapped(keyframes))


def test_a_correction_that_was_cut_short_is_finished_on_resuming(keyframes, drifted, tmp_path):
    with mapped(drifted, tmp_path / "map.db") as semantic_map:
        before = voxels_of(semantic_map)
        semantic_map.correct(corrections(drifted))
        for _ in range(10):
            semantic_map.follow_corrections()
        assert_same(voxels_of(semantic_map), before)
    with mapped([], tmp_path / "map.db") as resumed:
        resumed.flush()
        assert_alike(resumed, mapped(keyframes))


def test_a_piece_is_kept_out_of_the_map_until_it_joins(keyframes):
    semantic_map = mapped([])
    semantic_map.correct(corrections(keyframes[:12], pieces=np.arange(12) > 5))
    for labelled_frame, pose in keyframes[:12]:
        semantic_map.fuse(replace(labelled_frame, room_kinds=np.eye(10, dtype="f4")[3]), pose)
    assert_alike(semantic_map, mapped(keyframes[:6]))
    assert_alike(piece := semantic_map.piece(1), mapped(keyframes[6:12]))
    assert piece.log.latest.room_kinds.argmax() == 3
    semantic_map.correct(corrections(keyframes[:12]))
    semantic_map.flush()
    assert_alike(semantic_map, mapped(keyframes[:12]))


def test_paging_keeps_to_the_budget_and_changes_nothing(keyframes):
    paged, peak = mapped([], memory_mb=2), 0
    for keyframe in keyframes:
        paged.fuse(*keyframe)
        peak = max(peak, paged.volume.chunks.nbytes)
    whole = mapped(keyframes)
    assert peak < 0.5 * whole.volume.chunks.nbytes
    assert_same(voxels_of(paged), voxels_of(whole))


def test_time_spent_in_one_place_adds_no_keyframes():
    views = seen_from(room(), [camera_pose(left=left) for left in (0, 40)])
    assert len(mapped(views * 40).log.keyframes) == len(mapped(views * 10).log.keyframes) == 12


def test_what_is_hidden_from_a_parked_robot_outlives_a_correction():
    here, screen = camera_pose(), box((1, 1.1), (-0.3, 0.3), (0, 2))
    semantic_map = mapped(seen_from(room(), [here]) + seen_from([*room(), screen], [here] * 12, 1))
    behind = ((1.9, -0.4, 0.8), (2.2, 0.4, 1.6))
    semantic_map.correct(Corrections(T_map_camera=np.eye(4)[None] + 0.05 * np.eye(4, k=3)))
    semantic_map.flush()
    assert len(voxels_of(semantic_map, behind)) > 250


# Turning in each of five rooms in a row. Only those in the last room are misplaced.
TURNS = [camera_pose(4 * i + 2, 2, left=a, down=25) for i in range(5) for a in range(0, 360, 60)]
MISPLACED, NEAR = 24, {"max_range_m": 3}
SLIP = make_pose((0.2, 0.3, 0.1), Rotation.identity())


@pytest.fixture(scope="module")
def row():
    return seen_from(flat(5, 1), TURNS)


def slipped(keyframes):
    return [(k, SLIP @ pose if i >= MISPLACED else pose) for i, (k, pose) in enumerate(keyframes)]


def put_right(keyframes, pieces=0):
    stamps_ns = np.array([keyframe.frame.stamp_ns for keyframe, _ in keyframes])
    in_odom, true = (np.array([pose for _, pose in k]) for k in (slipped(keyframes), keyframes))
    return Corrections(stamps_ns, in_odom, true, np.zeros(len(keyframes), int) + pieces)


def rows_of(semantic_map):
    """Returns the saved rows of chunks, each as its key and then all else."""
    semantic_map.save()
    with closing(sqlite3.connect(semantic_map.path)) as db:
        return db.execute("SELECT x, y, z, generation, space, voxels, tsdf FROM chunks").fetchall()


def assert_like_a_map_of(keyframes, semantic_map):
    """Checks that nothing is missing or left over: no voxel, no free space, and no row."""
    with mapped(keyframes, **NEAR) as expected:
        assert_alike(semantic_map, expected)
        ours, theirs = (
            sorted((*row[:3], row[4], row[6]) for row in rows_of(each))
            for each in (semantic_map, expected)
        )
        assert ours == theirs
        assert len(semantic_map) == pytest.approx(len(expected), rel=0.005)


@pytest.mark.parametrize("memory_mb", [100, 1])
def test_a_local_correction_redoes_only_what_moved(row, memory_mb, monkeypatch):
    with mapped(slipped(row), memory_mb=memory_mb, **NEAR) as semantic_map:
        semantic_map.find_objects()
        far = {each for each in rows_of(semantic_map) if each[0] < 7}  # beyond the objects' context
        semantic_map.take_changes()
        fused, fuse = [], Volume.fuse
        monkeypatch.setattr(Volume, "fuse", lambda *a: fused.append(a[2].id) or fuse(*a))
        semantic_map.correct(put_right(row))
        semantic_map.flush()
        assert set(range(MISPLACED, len(row))) < set(fused)
        assert min(fused) >= 12 and len(fused) == len(set(fused))
        assert len(far) > 50 and far <= set(rows_of(semantic_map))
        assert min(x for x, _, _ in semantic_map.take_changes()[1]) >= 8
        assert_like_a_map_of(row, semantic_map)


@pytest.mark.parametrize("memory_mb", [100, 1])
def test_keyframes_near_and_far_are_fused_during_a_local_correction(row, memory_mb):
    later = seen_from(flat(5, 1), [camera_pose(x, 2, left=100) for x in range(1, 20, 2)], len(row))
    with mapped(slipped(row), memory_mb=memory_mb, **NEAR) as semantic_map:
        semantic_map.correct(put_right(row + later))
        for keyframe in slipped(row + later)[len(row) :]:
            assert all(semantic_map.follow_corrections() for _ in range(5))
            semantic_map.fuse(*keyframe)
        semantic_map.flush()
        assert_like_a_map_of(row + later, semantic_map)


def test_a_piece_that_joins_or_leaves_changes_only_its_own_place(row):
    apart = put_right(row, pieces=np.arange(len(row)) >= MISPLACED)
    with mapped([], **NEAR) as semantic_map:
        semantic_map.correct(apart)
        for keyframe in slipped(row):
            semantic_map.fuse(*keyframe)
        semantic_map.find_objects()
        far = {each for each in rows_of(semantic_map) if each[0] < 7}
        for correction, expected in (put_right(row), row), (apart, row[:MISPLACED]):
            semantic_map.correct(correction)
            semantic_map.flush()
            assert far <= set(rows_of(semantic_map))
            assert_like_a_map_of(expected, semantic_map)


def test_a_map_that_is_moved_again_and_again_leaves_no_rows_behind(row, tmp_path):
    with mapped(row[:3], tmp_path / "map.db", memory_mb=1, **NEAR) as semantic_map:
        for x in (8, 16, 24):
            semantic_map.correct(Corrections(T_map_camera=np.eye(4)[None] + x * np.eye(4, k=3)))
            if x < 24:
                semantic_map.flush()
        assert all(semantic_map.follow_corrections() for _ in range(4))
        assert len({each[3] for each in rows_of(semantic_map)}) == 2  # a rebuild is cut short
    with mapped([], tmp_path / "map.db", **NEAR) as resumed:
        resumed.flush()
        assert_like_a_map_of([(k, pose + 24 * np.eye(4, k=3)) for k, pose in row[:3]], resumed)


def test_a_moved_keyframe_that_is_culled_meanwhile_leaves_no_ghost(row):
    with mapped(slipped(row[: MISPLACED + 1]), **NEAR) as semantic_map:
        semantic_map.correct(put_right(row))
        semantic_map.fuse(*slipped(row)[MISPLACED + 3])
        assert semantic_map.follow_corrections()
        del semantic_map.log.keyframes[MISPLACED]
        semantic_map.flush()
        assert_like_a_map_of([*row[:MISPLACED], row[MISPLACED + 3]], semantic_map)


def test_a_layer_gets_a_keyframes_chunks_at_once_and_a_rebuilds_together(monkeypatch):
    monkeypatch.setattr(follower, "time", SimpleNamespace(monotonic=count().__next__))
    chunks, applied = dict.fromkeys("abcd", "rebuilt"), []
    feeding = follower.Follower(SimpleNamespace(summarise=str, apply=applied.append), chunks.get)
    feeding.notify(fused="", rebuilt="abcd")
    assert not feeding.work(4) and not feeding.is_whole  # three are read, and one is left
    chunks |= dict.fromkeys("ab", "fused")
    feeding.notify(fused="ab", rebuilt="")
    while feeding.is_busy:
        feeding.work(2)
    assert applied == [dict.fromkeys("cd", "rebuilt"), dict.fromkeys("ab", "fused")]
    feeding.notify(fused="a", rebuilt="cd")
    assert feeding.work(0) and applied[2] == {"a": "fused"}
