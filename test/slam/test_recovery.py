import numpy as np
import pytest
from scenes import camera_pose, covered, film, room, walk
from slam.runs import Run, assert_follows

from pvmap.geometry.poses import motion_between

ROOM = room()


def turn(start, stop, step=8):
    return [camera_pose(left=left, down=15) for left in range(start, stop, step)]


def test_a_lens_covered_for_two_seconds_gives_no_pose_and_then_the_right_one():
    path = walk([camera_pose(left=40, down=20), camera_pose(0.3, -0.2, left=15, down=10)], 0.014, 1)
    frames = film(ROOM, path)
    frames[3:23] = map(covered, frames[3:23])
    run = Run(frames)
    assert set(run.states[3:23]) == {"lost"}
    assert_follows(run.poses[:3] + run.poses[23:], path[:3] + path[23:])


def test_a_jump_to_an_earlier_place_moves_the_map_pose_and_not_the_odometry():
    path = [*turn(0, 160), camera_pose(0.1, -0.1, left=5, down=10), camera_pose(0.12, -0.1, left=7)]
    run = Run(film(ROOM, path))
    assert_follows(run.poses, path)
    assert [estimate.jumped for estimate in run.estimates[-3:]] == [False, True, False]
    assert motion_between(*run.odometry[-3:-1]) == pytest.approx((0, 0), abs=1e-3)


def test_an_unknown_place_is_lost_at_first_and_then_a_piece_that_is_kept_apart():
    path = [*turn(0, 72), *turn(200, 224, 3)]
    run = Run(film(ROOM, path))
    assert run.states[9:] == ["lost"] * 5 + ["tracking"] * 3
    assert run.pieces[:9].tolist() + run.pieces[14:].tolist() == [0] * 9 + [1] * 3
    assert_follows(run.poses[14:], path[14:])


def test_a_new_piece_joins_the_map_at_the_next_loop():
    path = [*turn(0, 72), *turn(200, 210, 2), *turn(210, 370)]
    run = Run(film(ROOM, path))
    assert run.states[9:15] == ["lost"] * 5 + ["tracking"]
    assert run.slam.counts["loops"] > 0
    assert not run.pieces.any()
    assert_follows(run.poses[:9] + run.poses[14:], path[:9] + path[14:], metres=0.02)
    assert np.ptp([pose[2, 3] for pose in run.poses[14:]]) < 0.02
