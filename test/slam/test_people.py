"""Tracking among people, with true labels that come late, or with none."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import PERSON, Sensor, box, camera_pose, film, room
from slam.runs import assert_follows, errors

from pvmap.sensors.self_filter import SelfFilter
from pvmap.slam.frontend.view import View
from pvmap.slam.system import Slam

ROOM = room()
EVERYWHERE = np.ones((32, 32), np.float32)


def person(ahead_m, left_m, half_width_m=0.25):
    across = (left_m - half_width_m, left_m + half_width_m)
    return box((ahead_m, ahead_m + 0.2), across, (0, 1.8), PERSON)


def shoot(people, path, scene=ROOM):
    """Returns each frame with the mask of its person."""
    pairs = enumerate(zip(people, path, strict=True))
    shots = (Sensor().shoot([*scene, one], pose, index) for index, (one, pose) in pairs)
    return [(frame, np.float32(labels == PERSON)) for frame, labels in shots]


def track(shots, labelled=(), lag=0):
    """Returns the poses, and the share of each view that was masked."""
    slam, poses, shares = Slam(), [], []
    for index, (frame, _) in enumerate(shots):
        estimate = slam.track(frame)
        poses.append(estimate and estimate.T_odom_camera)
        shares.append(slam.movers.share)
        if index - lag in labelled:
            keyframe, mask = shots[index - lag]
            slam.movers.label(keyframe.stamp_ns, mask[::4, ::4])
    return poses, np.array(shares)


def true_shares(shots):
    return np.array([mask.mean() for _, mask in shots])


def test_one_label_keeps_someone_who_fills_most_of_the_view_from_dragging_the_pose():
    path = [camera_pose(y=-0.005 * i, left=20, down=10) for i in range(12)]
    shots = shoot([person(0.6, 0.2 + 0.01 * i, 0.28) for i in range(12)], path)
    assert true_shares(shots).min() > 0.6
    assert errors(track(shots)[0], path)[:, 0].max() > 0.05
    assert_follows(track(shots, labelled=[0])[0], path)


def test_a_late_label_catches_up_with_someone_who_has_walked_on_and_spares_the_floor():
    path = [camera_pose(-1.5, down=30)] * 12
    shots = shoot([person(0.3, 0.6 - 0.1 * i) for i in range(12)], path)
    slam = Slam()
    for frame, _ in shots[:-1]:
        slam.movers.view(frame)  # nothing is tracked, so geometry finds nobody
    slam.movers.label(shots[0][0].stamp_ns, shots[0][1])
    blocked, truth = slam.movers.view(shots[-1][0]).frame.depth == 0, shots[-1][1] > 0
    assert not (truth & (shots[0][1] > 0)).any()
    assert (blocked & truth).sum() > 0.85 * (blocked | truth).sum()


def test_someone_who_walks_into_empty_space_is_masked_without_a_label_until_they_have_left():
    path = [camera_pose(left=0.3 * i, down=10) for i in range(20)]
    shots = shoot([person(0.8, 0.1 * i - 0.9) for i in range(20)], path)
    poses, shares = track(shots)
    assert_follows(poses, path)
    assert true_shares(shots).max() > 0.45
    np.testing.assert_allclose(shares, true_shares(shots), atol=0.08)
    assert shares[-1] == 0


def test_a_masked_persons_clothes_do_not_change_the_contrast_around_them():
    ((frame, mask),) = shoot([person(1, 0)], [camera_pose(left=10)])
    masked = mask > 0
    clothes = (np.where(masked[..., None], np.uint8(grey), frame.rgb) for grey in (0, 255))
    dark, light = (View(replace(frame, rgb=rgb), SelfFilter(), lambda _: masked) for rgb in clothes)
    for level, (one, other) in enumerate(zip(dark.contrasts, light.contrasts, strict=True)):
        tracked = dark.depth[:: 2**level, :: 2**level] > 0
        np.testing.assert_allclose(one[tracked], other[tracked], atol=0.01)


def test_someone_who_has_left_unnoticed_is_taken_out_of_the_anchor():
    path, slam, puzzled = [camera_pose(left=10, down=10)] * 8, Slam(), []
    for frame, _ in shoot([person(1, 0, 0.1)] * 2 + [person(-1, 0)] * 6, path):
        assert slam.track(frame)
        puzzled.append(slam.movers.is_puzzled)
    assert any(puzzled[2:])
    assert not puzzled[-1]
    assert slam._atlas.anchors[0].pyramid[0].points[:, 2].min() > 1.3


def test_a_wrong_label_fades_and_leaves_the_poses_right():
    path = [camera_pose(0.01 * i, left=40 + i, down=20) for i in range(9)]
    half = np.float32(np.indices((240, 320))[1] < 160)
    frames = [replace(f, stamp_ns=5 * f.stamp_ns) for f in film(ROOM, path)]
    poses, shares = track([(frame, half) for frame in frames], labelled=[0])
    assert shares[1] > 0.3
    assert shares[-1] == 0
    assert_follows(poses, path)


def test_a_seated_person_is_tracked_against_if_there_is_only_a_bare_wall_besides():
    path = [camera_pose(0.6, 0.02 * i) for i in range(9)]
    shots = shoot([person(1.5, 0.1)] * 9, path, room(textured=False))
    poses, shares = track(shots, labelled=[0, 4])
    assert not shares.any()
    assert_follows(poses, path)


@pytest.mark.parametrize("offset_s", [0, -60, 60], ids=["of all the view", "too old", "to come"])
def test_a_useless_label_changes_nothing(offset_s):
    frames, slam = film(ROOM, [camera_pose(left=40 + i) for i in range(3)]), Slam()
    poses = []
    for frame in frames:
        poses.append(slam.track(frame).T_odom_camera)
        slam.movers.label(frame.stamp_ns + offset_s * 10**9, EVERYWHERE)
    assert np.array_equal(poses, track([(frame, None) for frame in frames])[0])


@pytest.mark.parametrize("change", ["clock", "size"])
def test_a_mask_does_not_outlive_a_reset_of_the_clock_or_a_change_of_size(change):
    (first, mask), (second, _) = shoot([person(1, 0)] * 2, [camera_pose(left=10)] * 2)
    movers = Slam().movers
    movers.view(first)
    movers.label(first.stamp_ns, mask)
    assert movers.view(second).has_movers
    changed = {"clock": {"stamp_ns": 0}, "size": {"depth": second.depth[::5, ::5].copy()}}
    assert not movers.view(replace(second, **changed[change])).has_movers
