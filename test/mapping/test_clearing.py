from dataclasses import replace

import cv2
import numpy as np
import pytest
from mapping.maps import ANSWERS, labelled, mapped, seen_from, voxels_of
from scenes import BOX, CHAIR, PERSON, WALL, Sensor, box, camera_pose, room

from pvmap.keyframes.selector import KeyframeSelector
from pvmap.mapping.jumps import JumpDetector
from pvmap.semantics.labelled_frame import LabelledFrame

ROOM, HERE, FULL = room(), camera_pose(down=20), Sensor()
CRATE = box((1.4, 1.8), (-0.25, 0.25), (0, 0.6))
FAR_WALL = ((1.95, -1, 0.1), (2.05, 1, 1.2))
OPEN_SPACE = ((0.2, -1.8, 0.1), (1.9, 1.8, 2.4))


def count(semantic_map, label, box=None):
    return np.count_nonzero(voxels_of(semantic_map, box).labels == label)


def test_a_parked_robot_clears_a_removed_box_within_two_seconds_and_keeps_the_wall():
    semantic_map, selector = (
        mapped(seen_from(ROOM, [HERE], sensor=FULL), voxel_size_m=0.025),
        KeyframeSelector(),
    )
    wall = count(semantic_map, WALL, FAR_WALL)
    for tenths in range(1, 40):
        keyframe = labelled([*ROOM, CRATE] if tenths < 20 else ROOM, HERE, tenths, FULL)
        if selector.select(keyframe.frame, HERE):
            semantic_map.fuse(keyframe, HERE)
        if tenths == 19:
            crate = count(semantic_map, BOX)
            assert crate > 500
            assert count(semantic_map, WALL, FAR_WALL) >= 0.99 * wall
    assert len(voxels_of(semantic_map, OPEN_SPACE)) == 0
    assert count(semantic_map, BOX) < 0.1 * crate
    assert count(semantic_map, WALL, FAR_WALL) >= 0.99 * wall


def test_speckled_depth_clears_too_but_a_hole_does_not():
    def left_after(spoil):
        semantic_map = mapped(seen_from([*ROOM, CRATE], [HERE]))
        empty = labelled(ROOM, HERE, 1)
        empty.frame.depth[spoil] = 0
        semantic_map.fuse(empty, HERE)
        return count(semantic_map, BOX, OPEN_SPACE)

    assert left_after(np.random.default_rng(0).random((120, 160)) < 0.15) < 5
    assert left_after(np.s_[:, 40:120]) > 100


def test_thin_chair_legs_stay_when_seen_from_afar_and_with_poor_poses():
    feet = [(x, y) for x in (1.2, 1.6) for y in (-0.2, 0.2)]
    legs = [box((x, x + 0.015), (y, y + 0.015), (0, 0.45), CHAIR) for x, y in feet]
    scene, random = [*room((-3, 2.5)), *legs], np.random.default_rng(0)
    keyframes = seen_from(
        scene,
        [camera_pose(x, 0.1 * x, 0.5, down=5) for x in np.arange(0.3, -2.9, -0.2)],
        sensor=FULL,
    )
    shaken = [
        (k, pose + np.pad(random.normal(0, 0.005, (3, 1)), ((0, 1), (3, 0))))
        for k, pose in keyframes
    ]
    semantic_map = mapped(shaken, voxel_size_m=0.025)
    for x, y in feet:
        leg = voxels_of(semantic_map, ((x - 0.05, y - 0.05, 0.05), (x + 0.05, y + 0.05, 0.45)))
        assert len(np.unique(leg.centres[:, 2])) >= 15  # of 16


@pytest.mark.parametrize("label", [PERSON, CHAIR], ids=["recognised", "mistaken"])
def test_a_passer_by_leaves_no_trail(label):
    people = [
        box((1.2, 1.4), (y - 0.2, y + 0.2), (0, 1.7), label) for y in np.arange(-1.2, 1.6, 0.2)
    ]
    keyframes = [(labelled([*ROOM, person], HERE, i), HERE) for i, person in enumerate(people)]
    in_sight = ((1, -0.6, 0.3), (1.6, 0.6, 1.2))
    assert len(voxels_of(mapped(keyframes), in_sight)) == 0
    assert (len(voxels_of(mapped(keyframes[:7]), in_sight)) == 0) == (label == PERSON)


@pytest.mark.parametrize("smear", [3, 4], ids=["two pixels", "three pixels"])
@pytest.mark.parametrize("gap_m", [0.25, 1.0])
def test_flying_pixels_never_enter(smear, gap_m):
    board = box((1.99 - gap_m, 2 - gap_m), (-0.3, 0.3), (0.9, 1.5))
    frame, labels = Sensor(noise=0.0005).shoot([*ROOM, board], camera_pose())
    smeared = replace(frame, depth=cv2.blur(frame.depth, (smear, smear)))
    semantic_map = mapped(
        [(LabelledFrame(smeared, ANSWERS[labels]), camera_pose())], voxel_size_m=0.02
    )
    between = voxels_of(semantic_map, ((2.05 - gap_m, -0.9, 0.5), (1.95, 0.9, 2)))
    assert len(between) <= 8  # at the board's corners, the ramp is gentler
    assert count(semantic_map, BOX) > 600


def test_a_floor_at_a_low_angle_is_not_taken_for_flying_pixels():
    low = camera_pose(-1.9, z=0.3)
    floor = voxels_of(
        mapped(seen_from(ROOM, [low], sensor=FULL)), ((0.6, -0.5, -0.05), (1.1, 0.5, 0.05))
    )
    assert len(floor) > 80


@pytest.mark.parametrize("jump_m", [0.3, -0.3])
def test_a_wall_does_not_stay_doubled_after_a_localiser_jumps(jump_m):
    semantic_map, jumps = mapped([]), JumpDetector()
    for index in range(12):
        truth = camera_pose(y=0.01 * index)
        keyframe, given = (
            labelled(ROOM, truth, index),
            camera_pose(jump_m * (index > 5), truth[1, 3]),
        )
        jumps.add(keyframe.frame.stamp_ns, given)
        semantic_map.fuse(keyframe, given, jumps.take(keyframe.frame.stamp_ns))
    wall = voxels_of(semantic_map, ((1.5, -0.8, 0.6), (2.5, 0.8, 1.8))).centres[:, 0]
    assert len(wall) > 700
    assert np.abs(wall - 2 - jump_m).max() < 0.08


def test_the_far_side_of_a_thin_wall_survives_a_jump():
    scene = [*ROOM, box((0, 0.15), (-2, 2), (0, 2.6), WALL)]
    behind, before = seen_from(scene, [camera_pose(1.5, left=180), camera_pose(-1.5)])
    semantic_map, far_side = mapped([behind]), ((0.1, -0.75, 0.65), (0.25, 0.75, 1.75))
    known = np.unique(voxels_of(semantic_map, far_side).centres[:, 1:], axis=0)
    semantic_map.fuse(*before, jump_m=0.3)
    kept = np.unique(voxels_of(semantic_map, far_side).centres[:, 1:], axis=0)
    assert len(kept) >= len(known) > 500


def test_a_camera_that_is_swung_about_between_sparse_poses_makes_no_jump():
    jumps = JumpDetector()
    for index in range(60):
        jumps.add(index * 200_000_000, camera_pose(left=30 * np.cos(0.8 * index)))
    assert jumps.take(10**12) == 0
