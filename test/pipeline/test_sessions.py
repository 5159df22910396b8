"""A later session corrects the earlier ones, and joins what they left apart."""

import shutil
from contextlib import closing
from functools import partial

import numpy as np
import pytest
from pipeline.walks import map_walk
from scenes import Sensor, camera_pose, film, flat, room, round_the_flat, walk
from slam.runs import Run, errors

from pvmap.io.stamped_lists import read_trajectory
from pvmap.mapping.edits import requests
from pvmap.mapping.store.map_file import PLACE, MapFile
from pvmap.mapping.store.session import sessions_of
from pvmap.mapping.stored_map import StoredMap
from pvmap.pipeline.editing import make_edit
from pvmap.pipeline.known_map import known_map

SCENE, PATH = flat(), round_the_flat(step_m=0.15, step_degrees=9)
DRIFTING = Sensor(noise=0.003, focal_error=0.015, tilt=0.005)
END = 2 * len(PATH) // 3  # of the first session, which leaves the loop open


def keyframe_poses(folder, session):
    with closing(MapFile(folder / "map.db")) as file:
        return {k.stamp_ns: k.T_map_camera for k in file.keyframes() if k.session == session}


def turn(start, stop, step=9):
    return [camera_pose(left=left, down=15) for left in range(start, stop, step)]


@pytest.fixture(scope="module")
def open_loop(tmp_path_factory):
    map_walk(folder := tmp_path_factory.mktemp("open"), DRIFTING, SCENE, PATH[:END])
    return folder


def test_a_later_loop_corrects_the_keyframes_and_trajectory_of_an_earlier_session(
    open_loop, tmp_path
):
    folder = shutil.copytree(open_loop, tmp_path / "map")
    map_walk(folder, DRIFTING, SCENE, PATH[END - 5 :], first=1000)
    before, after = (read_trajectory(each / "trajectory.txt") for each in (open_loop, folder))
    drifted, corrected = (errors(path.poses[:END], PATH[:END])[:, 0] for path in (before, after))
    assert drifted[-1] > 0.08 and corrected[-1] < 0.6 * drifted[-1]
    assert len(after) == len(PATH) + 5
    earlier = keyframe_poses(open_loop, 1)
    for stamp_ns, pose in keyframe_poses(folder, 1).items():
        gap = np.abs(before.at(stamp_ns) - earlier[stamp_ns]).max()
        assert gap < 0.005
        np.testing.assert_allclose(after.at(stamp_ns), pose, atol=gap + 0.001)
    with closing(MapFile(folder / "map.db")) as file:
        assert [(s.number, s.poses_are_given) for s in sessions_of(file)] == [(1, 0), (2, 0)]


def test_sessions_on_known_ground_move_nothing_and_add_few_nodes(open_loop, tmp_path):
    folder, nodes = shutil.copytree(open_loop, tmp_path / "map"), len(known_map(open_loop).places)
    for first in (1000, 2000):
        map_walk(folder, DRIFTING, SCENE, PATH[10:30], first)
    before = keyframe_poses(open_loop, 1)
    assert all((pose == before[at]).all() for at, pose in keyframe_poses(folder, 1).items())
    assert len(known_map(folder).places) <= nodes + 3


def test_a_piece_that_was_left_apart_joins_when_a_later_session_connects_it(tmp_path):
    first = [*turn(0, 45), *turn(180, 190, 2), *turn(190, 235)]
    map_walk(tmp_path, Sensor(), room(), first)
    assert len(read_trajectory(tmp_path / "pieces/1/trajectory.txt")) == 5
    map_walk(tmp_path, Sensor(), room(), second := turn(27, 200), first=1000)
    with StoredMap(tmp_path) as stored:
        assert list(stored.pieces()) == [0]
    assert not (tmp_path / "pieces").exists()
    poses = read_trajectory(tmp_path / "trajectory.txt").poses
    assert errors(poses, [*first[:5], *first[10:], *second])[:, 0].max() < 0.02


def test_a_walk_in_the_opposite_direction_joins_the_stored_map(tmp_path):
    there, back = (
        walk([camera_pose(x, 2, left=left, down=15) for x in ends], step_m=0.2)
        for ends, left in (((1, 4.6), 0), ((7.4, 3.4), 180))
    )
    map_walk(tmp_path, Sensor(), flat(2, 1), there)
    map_walk(tmp_path, Sensor(), flat(2, 1), back, first=1000)
    poses = read_trajectory(tmp_path / "trajectory.txt").poses
    assert errors(poses, [*there, *back[5:]])[:, 0].max() < 0.05


def test_nothing_localises_on_a_dropped_session(tmp_path):
    map_walk(tmp_path, Sensor(), room(), turn(0, 27))
    map_walk(tmp_path, Sensor(), room(), turn(18, 135), first=1000)
    frames = film(room(), turn(126, 127))
    assert Run(frames, known_map(tmp_path)).states == ["tracking"]
    make_edit(tmp_path, partial(requests.drop_session, number=2))
    for is_frozen in False, True:
        assert Run(frames, known_map(tmp_path, is_frozen)).states == ["lost"]


def test_a_map_without_features_localises_and_has_them_once_it_is_resumed(tmp_path):
    map_walk(tmp_path, Sensor(), room(), turn(0, 45))
    with closing(MapFile(tmp_path / "map.db")) as file:
        file.annotate(dict.fromkeys(file.metadata_under(PLACE)))
    assert not any(known_map(tmp_path).places)
    map_walk(tmp_path, Sensor(), room(), turn(0, 9), first=1000)
    assert keyframe_poses(tmp_path, 2) and all(known_map(tmp_path).places)
