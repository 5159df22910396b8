import threading
from types import SimpleNamespace

import numpy as np
import pytest
from scenes import Sensor, camera_pose, film, flat, room, round_the_flat
from slam.runs import Run, assert_follows, errors

from pvmap.geometry.poses import motion_between
from pvmap.slam.backend.loop_closure import LoopCloser
from pvmap.slam.backend.place_recognition import PlaceRecogniser
from pvmap.slam.backend.pose_graph import shared_solver
from pvmap.slam.frontend.atlas import Atlas, Edge
from pvmap.slam.frontend.features import Features
from pvmap.slam.segments import ALL_KEPT, Segment, Segments
from pvmap.slam.system import Slam

PATH = round_the_flat(step_m=0.15, step_degrees=9)
TIGHT = 1e-6 * np.eye(6)


@pytest.fixture(scope="module")
def frames():
    return Sensor(noise=0.003, focal_error=0.015, tilt=0.005).film(flat(), PATH)


@pytest.fixture(scope="module")
def lap(frames):
    return Run(frames)


def test_a_loop_through_four_rooms_removes_three_quarters_of_the_error_at_its_end(lap):
    drifted, closed = errors(lap.odometry, PATH), errors(lap.poses, PATH)
    assert drifted[-1, 0] > 0.08
    assert closed[-1, 0] < drifted[-1, 0] / 4
    assert closed[:, 0].mean() < drifted[:, 0].mean() / 2


def test_odometry_does_not_jump_when_the_loop_closes(lap):
    steps = zip(lap.odometry, lap.odometry[1:], PATH, PATH[1:], strict=False)
    slips = [motion_between(np.linalg.inv(a) @ b, np.linalg.inv(c) @ d) for a, b, c, d in steps]
    assert (np.max(slips, axis=0) < (0.03, 0.6)).all()


def test_two_runs_do_not_differ(frames, lap):
    assert np.array_equal(Run(frames).poses, lap.poses)


@pytest.mark.parametrize("confirmed", [False, True], ids=["alone", "as between two like rooms"])
def test_a_false_loop_does_not_bend_the_map(lap, confirmed):
    closer = lap.slam._back_end.closer
    poses, new = closer.atlas.poses.copy(), len(closer.atlas) - 1
    old = new // 2
    loops = [Edge(old, new, np.eye(4), TIGHT)]
    if confirmed:
        loops.append(Edge(old + 1, new, np.linalg.inv(poses[old + 1]) @ poses[old], TIGHT))
    assert not closer.close(loops)
    closer.optimise()
    np.testing.assert_allclose(closer.atlas.poses, poses, atol=0.003)


def test_a_false_edge_that_got_into_the_graph_is_outvoted():
    poses = np.array([camera_pose(0.3 * i) for i in range(30)])
    edges = [(i, i + 1, np.linalg.inv(poses[i]) @ poses[i + 1], 25 * TIGHT) for i in range(29)]
    solved, _ = shared_solver().solve(
        poses, [0], [*edges, (2, 25, np.eye(4), 25 * TIGHT)], trusted=0
    )
    np.testing.assert_allclose(solved, poses, atol=0.01)


def test_going_round_again_adds_no_anchors():
    turn = [camera_pose(left=10 * i, down=15) for i in range(40)]
    slam, counts = Slam(), []
    for first in (0, 36):
        for frame in film(room(), turn[first and 4 :], first and 40):
            assert slam.track(frame)
        counts.append(slam.counts["anchors"])
    assert counts[1] <= counts[0] + 1


def test_live_tracking_does_not_wait_for_loop_closure(monkeypatch):
    go_on, add = threading.Event(), LoopCloser.add
    monkeypatch.setattr(LoopCloser, "add", lambda *arguments: go_on.wait(60) and add(*arguments))
    slam, path = Slam(live=True), [camera_pose(left=8 * i, down=15) for i in range(12)]
    estimates = [slam.track(frame) for frame in film(room(), path)]
    assert len(slam._back_end.closer.atlas) == 0
    go_on.set()
    slam.finish()
    assert_follows([estimate.T_odom_camera for estimate in estimates], path)
    assert len(slam._back_end.closer.atlas) == slam.counts["anchors"] > 3


def test_a_place_is_recognised_among_two_thousand():
    random, places = np.random.default_rng(0), PlaceRecogniser()
    seen = random.integers(256, size=(2000, 200, 32), dtype=np.uint8)
    for descriptors in seen:
        places.add(Features(np.zeros((200, 3)), descriptors))
    for anchor in (0, 1000, 1999):
        flipped = np.packbits(random.random((60, 256)) < 0.12, axis=1)
        assert places.query(Features(np.zeros((60, 3)), seen[anchor, :60] ^ flipped)) == [anchor]


def test_a_day_of_turning_keeps_a_bounded_number_of_segments_that_still_give_the_corrections():
    atlas, kept = Atlas(), Segments()
    for left in range(0, 360, 12):
        atlas.add(SimpleNamespace(range_m=2), camera_pose(left=left))
    atlas.pieces[:], shift = 0, np.eye(4) + np.eye(4, k=3)
    for index in range(2 * ALL_KEPT):
        in_odom = atlas.poses[anchor := index % len(atlas)]
        kept.add(
            Segment(index, anchor, shift @ in_odom if index > 99 else in_odom, np.eye(4)), atlas
        )
    assert len(list(kept)) == ALL_KEPT + len(atlas) + 1
    T_map_odom, _ = kept.corrections(atlas).at([0, 99, 100, 2 * ALL_KEPT])
    np.testing.assert_allclose(T_map_odom[:, 0, 3], [0, 0, -1, -1], atol=1e-9)


def test_a_minute_later_a_path_beside_the_first_adds_no_anchors():
    slam, counts = Slam(), []
    for first, y in (0, 0), (1000, 0.5):
        for frame in film(room(), [camera_pose(-0.1 * i, y, down=15) for i in range(6)], first):
            assert slam.track(frame)
        counts.append(slam.counts["anchors"])
    assert counts[1] == counts[0]
