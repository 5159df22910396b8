import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from mapping.maps import ANSWERS, labelled, mapped
from scenes import camera_pose, room

from pvmap.errors import MapFileError
from pvmap.geometry.up import SURE, Up
from pvmap.mapping.migration import open_for_writing
from pvmap.mapping.scan_views import views_of
from pvmap.mapping.store.keyframe_kinds import room_kinds_of
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.stored_map import StoredMap
from pvmap.pipeline import room_kinds
from pvmap.semantics.labelled_frame import LabelledFrame, LabelledScan
from pvmap.semantics.room_kinds import ROOM_KINDS
from pvmap.settings import MapSettings

KITCHEN = np.eye(len(ROOM_KINDS), dtype="f4")[ROOM_KINDS.index("kitchen")]


@pytest.fixture
def loads(monkeypatch, segmenter):
    """Has an entry for each time that a network is loaded."""
    loads = []
    monkeypatch.setattr(room_kinds, "Segmenter", lambda *given: loads.append(given) or segmenter)
    return loads


def save(keyframes, folder):
    with mapped(keyframes, folder / "map.db") as semantic_map:
        semantic_map.save()


def add_room_kinds(folder):
    with StoredMap(folder) as stored:
        room_kinds.add_room_kinds(stored)


def kinds_in(folder):
    with closing(MapFile(folder / "map.db")) as file:
        return room_kinds_of(file)


def test_kinds_found_while_mapping_are_stored_and_need_no_network(tmp_path, loads):
    save([(replace(labelled(room(), np.eye(4)), room_kinds=KITCHEN), camera_pose())], tmp_path)
    add_room_kinds(tmp_path)
    np.testing.assert_equal(kinds_in(tmp_path), {0: KITCHEN})
    assert not loads


def test_a_sample_gets_kinds_once_and_so_do_later_keyframes(
    tmp_path, loads, room_views, monkeypatch
):
    monkeypatch.setattr(room_kinds, "MAX_KEYFRAMES", 2)
    views = [
        (LabelledFrame(replace(v.frame, up=Up(v.pose[2, :3], SURE)), ANSWERS[v.labels]), v.pose)
        for v in room_views[:5]
    ]
    save(views[:4], tmp_path)
    assert not kinds_in(tmp_path)
    for _ in range(2):
        add_room_kinds(tmp_path)
    assert len(loads) == 1
    names = {id: ROOM_KINDS[kinds.argmax()] for id, kinds in kinds_in(tmp_path).items()}
    assert names == {0: "bedroom", 2: "bedroom"}
    save(views[4:], tmp_path)
    add_room_kinds(tmp_path)
    assert list(kinds_in(tmp_path)) == [0, 2, 4]


def test_a_map_of_format_1_gets_kinds_that_outlive_its_migration(tmp_path, loads):
    shutil.copy(Path(__file__).parents[1] / "mapping/store/format_1.db", tmp_path / "map.db")
    add_room_kinds(tmp_path)
    with closing(MapFile(tmp_path / "map.db")) as file:
        before, header = room_kinds_of(file), file.header
        assert (file.format, len(before)) == (1, len(file.keyframes()))
    with closing(open_for_writing(tmp_path / "map.db", header)) as file:
        np.testing.assert_equal(room_kinds_of(file), before)


def test_a_map_that_cannot_be_written_gets_kinds_in_memory(tmp_path, loads, monkeypatch, caplog):
    shutil.copy(Path(__file__).parents[1] / "mapping/store/format_1.db", tmp_path / "map.db")
    monkeypatch.setattr(MapFile, "annotate", Mock(side_effect=MapFileError("read-only")))
    with StoredMap(tmp_path) as stored:
        for _ in range(2):
            room_kinds.add_room_kinds(stored)
        assert len(stored.scenes.kinds.of_keyframes()) == len(stored.camera_poses())
    assert len(loads) == 1 and not kinds_in(tmp_path) and "cannot be written" in caplog.text


def test_a_lidars_keyframes_get_no_kinds(tmp_path, loads):
    points = np.random.default_rng(0).uniform(-2, 2, (200, 3))
    scan = LabelledScan(0, points, np.zeros((200, 3), "u1"), ANSWERS[np.ones(200, int)])
    save(views_of(scan, MapSettings(voxel_size_m=0.05)), tmp_path)
    add_room_kinds(tmp_path)
    assert not kinds_in(tmp_path) and not loads
