"""A parked camera costs little, and is followed as soon as it moves."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import camera_pose, film, room

from pvmap.geometry.poses import motion_between
from pvmap.slam.frontend.tracker import Tracker
from pvmap.slam.system import Slam

PARKED = 45


@pytest.mark.parametrize("step", [{"y": 0.003}, {"left": 0.3}])
def test_few_frames_of_a_parked_camera_are_aligned_but_all_once_it_creeps(step, monkeypatch):
    moves = [{name: i * size for name, size in step.items()} for i in [0] * PARKED + [*range(12)]]
    path = [camera_pose(x=-0.5, down=20, **move) for move in moves]
    frames = [replace(f, stamp_ns=i * 10**9 // 30) for i, f in enumerate(film(room(), path))]
    aligned, track = set(), Tracker.track
    monkeypatch.setattr(Tracker, "track", lambda *a: aligned.add(a[1].stamp_ns) or track(*a))
    slam = Slam()
    poses = [slam.track(frame).T_odom_camera for frame in frames]

    was_aligned = np.array([frame.stamp_ns in aligned for frame in frames])
    assert 0 < was_aligned[20:PARKED].mean() < 0.3
    assert was_aligned[-6:].all()
    for pose, true in zip(poses, path, strict=True):
        metres, degrees = motion_between(poses[0] @ np.linalg.inv(path[0]) @ true, pose)
        assert metres < 0.008 and degrees < 0.4
