import numpy as np
import pytest
from mapping.maps import assert_same, mapped, seen_from, share_in_place, voxels_of
from scenes import box, camera_pose, flat, room, round_the_flat
from scipy.spatial.transform import Rotation

from pvmap.geometry.corrections import Corrections
from pvmap.geometry.poses import make_pose, motion_between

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
    for keyframe in keyframes[:12]:
        semantic_map.fuse(*keyframe)
    assert_alike(semantic_map, mapped(keyframes[:6]))
    assert_alike(semantic_map.piece(1), mapped(keyframes[6:12]))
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
