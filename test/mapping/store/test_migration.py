"""format_1.db is never to be made anew: it stands for the maps that users have."""

import json
import logging
import os
import resource
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from mapping.maps import CLASSES, assert_same, mapped, seen_from, share_in_place, voxels_of
from scenes import CHAIR, camera_pose, room
from support import files_in, in_process

from pvmap.errors import DiskError
from pvmap.geometry.corrections import Corrections
from pvmap.mapping import migration
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.store.folder_layout import EXPORTS
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.store.mapped_frames import MappedFrames
from pvmap.mapping.stored_map import StoredMap

ORIGINAL = Path(__file__).with_name("format_1.db")
ON_THE_CHAIR, IN_THE_AIR = (1.2, 0, 0.5), (0.5, 0, 1)
BEHIND = seen_from(room(), [camera_pose(left=left, down=20) for left in (180, 210)], first=9)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "map").mkdir()
    return Path(shutil.copy(ORIGINAL, tmp_path / "map/map.db"))


def resumed(path, keyframes=()):
    return mapped(keyframes, path, voxel_size_m=0.1)


def copies_beside(path):
    return [content for name, content in files_in(path.parent).items() if name != path.name]


def assert_whole(stored):
    info, chair = stored.info(), stored.nearest("chair", (0, 0, 0))
    assert (info["format"], info["voxels"], info["keyframes"]) == (1, 1825, 3)
    assert (chair.id, chair.centre) == (1, pytest.approx((1.2, 0, 0.45)))
    assert stored.at(ON_THE_CHAIR).probabilities["chair"] > 0.85
    assert not stored.voxels().normals.any()
    frame, pose = next(stored.keyframes())
    assert pose == pytest.approx(camera_pose(left=-20, down=25))
    assert frame.depth[30, 40] == pytest.approx(2.356, abs=0.001)
    assert stored.occupancy(IN_THE_AIR) == "free"


def test_it_opens_whole_in_a_read_only_folder(path):
    with StoredMap(path) as stored:  # also loads the kernels, which the other user might not
        assert_whole(stored)
    with TemporaryDirectory() as folder:  # where any user may look
        Path(shutil.copy(ORIGINAL, Path(folder, "map.db"))).chmod(0o444)
        Path(folder).chmod(0o555)
        user = os.geteuid()
        os.seteuid(user or 65534)  # root may write anywhere
        try:
            with StoredMap(folder) as stored:
                assert_whole(stored)
        finally:
            os.seteuid(user)


def test_all_that_only_reads_it_leaves_it_as_it_is(path, tmp_path):
    assert "1,825 voxels" in in_process("info", path).stdout
    answer = json.loads(in_process("query", path, "--json", "--at", *IN_THE_AIR).stdout)
    assert answer == {"voxel": None, "occupancy": "free"}
    formats = (word for name in EXPORTS for word in ("--format", name))
    in_process("export", path, "--out", tmp_path / "out", *formats)
    assert {names[0] for names in EXPORTS.values()} <= files_in(tmp_path / "out").keys()
    with SemanticMap(CLASSES, path=path, read_only=True) as localising:
        assert CHAIR in voxels_of(localising).labels
    assert files_in(path.parent) == {"map.db": ORIGINAL.read_bytes()}


def test_it_resumes_with_its_labels_and_ids_and_the_original_comes_back(path, caplog, monkeypatch):
    monkeypatch.setattr(migration, "MEMORY_BYTES", 0)
    with StoredMap(path) as stored:
        old, objects, identity = stored.voxels(), stored.objects(), stored.identity()
    with caplog.at_level(logging.INFO, "pvmap"), resumed(path) as migrated:
        new = voxels_of(migrated)
        assert not migrated.file.stale_rows()
    assert share_in_place(old, new, 0.1) > 0.9 and share_in_place(new, old, 0.1) > 0.95
    ours, theirs = (dict(zip(map(bytes, v.centres), v.confidence, strict=True)) for v in (new, old))
    shared = ours.keys() & theirs.keys()
    assert len(shared) > len(ours) / 2 and all(ours[cell] == theirs[cell] for cell in shared)

    with resumed(path, BEHIND) as grown:
        grown.flush()
    with StoredMap(path) as stored:
        assert (stored.info()["format"], stored.identity()) == (2, identity)
        assert stored.count() > len(new)
        assert [(t.id, t.name) for t in stored.objects()] == [(t.id, t.name) for t in objects]
    (kept,) = path.parent.glob("map_*")
    assert f"pvmap restore {kept}" in caplog.text
    in_process("restore", kept)
    assert path.read_bytes() == ORIGINAL.read_bytes()


def test_the_files_beside_it_come_back_with_the_original(path):
    path.with_name("trajectory.txt").write_text("as it was")
    resumed(path).close()
    path.with_name("trajectory.txt").write_text("of the later run")
    in_process("restore", *path.parent.glob("map_*.db"))
    assert path.with_name("trajectory.txt").read_text() == "as it was"


def test_its_mapped_frames_stay_mapped(path):
    with closing(MapFile(path, writable=True)) as file:
        MappedFrames(file, "walk").add([5, 7])
        file.commit()
    with resumed(path) as migrated:
        assert [stamp in MappedFrames(migrated.file, "walk") for stamp in (5, 6, 7)] == [1, 0, 1]


def test_rows_that_a_correction_left_in_it_do_not_come_to_light(path):
    with closing(sqlite3.connect(path)) as db, db:
        for shift in (-1, 1):
            db.execute(
                "INSERT INTO chunks SELECT generation + ?, x + 50, y, z, size, voxels, costs "
                "FROM chunks WHERE x < 25",
                [shift],
            )
    assert StoredMap(path).count() == 1825
    with resumed(path) as migrated:
        assert voxels_of(migrated).centres[:, 0].max() < 10


@pytest.mark.filterwarnings("ignore:.*fork")
def test_kills_leave_the_original_usable_and_one_copy_of_it(path):
    with StoredMap(path) as stored:
        assert_whole(stored)
    steps = (
        (migration, "sync"),
        (MapFile, "put_chunk"),
        (MapFile, "delete_row"),
        (MapFile, "commit"),
    )
    for owner, name in steps:
        if (child := os.fork()) == 0:
            try:
                setattr(owner, name, lambda *_: os._exit(9))
                resumed(path)
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
        with StoredMap(path) as stored:
            assert_whole(stored)
    resumed(path).close()
    assert copies_beside(path) == [ORIGINAL.read_bytes()]


def test_a_full_disk_leaves_the_original_usable_and_one_copy_of_it(path, monkeypatch):
    limits, migrate = resource.getrlimit(resource.RLIMIT_FSIZE), migration._migrate

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, limits[1]))

    for has_room_to_copy in (False, True, True):
        with monkeypatch.context() as patches:
            patches.setattr(migration, "_migrate", lambda path: fill() or migrate(path))
            try:
                if not has_room_to_copy:
                    fill()
                with pytest.raises(DiskError if has_room_to_copy else OSError):
                    resumed(path)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        with StoredMap(path) as stored:
            assert_whole(stored)
    resumed(path).close()
    assert copies_beside(path) == [ORIGINAL.read_bytes()]


def test_a_reader_that_stays_open_follows_it_into_format_2(path):
    with StoredMap(path) as reader:
        assert_whole(reader)
        with resumed(path, BEHIND) as writer:
            writer.correct(Corrections(T_map_camera=np.eye(4)[None] - 20 * np.eye(4, k=3)))
            writer.flush()
            assert_same(reader.voxels(), voxels_of(writer), ("centres", "labels", "normals"))
            assert reader.occupancy((-21, 0, 1)) == "free"


def test_the_released_map_opens_whole_and_resumes(real_data, tmp_path):
    original = real_data / "released/map.db"
    with StoredMap(path := shutil.copyfile(original, tmp_path / "map.db")) as stored:
        old, objects, size_m = stored.voxels(), stored.object_list(), stored.voxel_size_m
        assert (stored.floor_plan().occupancy == 100).any()
    with mapped([], path, voxel_size_m=size_m) as migrated:
        assert migrated.objects == objects
        assert share_in_place(voxels_of(migrated), old, size_m) > 0.85
    assert copies_beside(path) == [original.read_bytes()]
