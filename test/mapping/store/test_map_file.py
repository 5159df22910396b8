import os
import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from mapping.maps import CLASSES, assert_same, mapped, seen_from, share_in_place, voxels_of
from scenes import camera_pose, room

from pvmap.errors import DiskError, InputError, MapFileError
from pvmap.geometry.corrections import Corrections
from pvmap.geometry.up import SURE, Up, Z
from pvmap.mapping import migration
from pvmap.mapping.map_up import store_up
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.store import mapped_frames
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.mapping.store.mapped_frames import MappedFrames
from pvmap.mapping.stored_map import StoredMap
from pvmap.semantics.classes import ClassTable
from pvmap.settings import MapSettings

HERE = Path(__file__).parent
SETTINGS = MapSettings(voxel_size_m=0.05)


@pytest.fixture(scope="module")
def keyframes():
    return seen_from(room(), [camera_pose(left=30 * i, down=20) for i in range(8)])


@pytest.fixture
def path(keyframes, tmp_path):
    with mapped(keyframes[:4], tmp_path / "map.db") as semantic_map:
        semantic_map.flush()
    return semantic_map.path


def test_a_resumed_map_equals_an_uninterrupted_one(keyframes, path):
    assert [file.name for file in path.parent.iterdir()] == ["map.db"]
    assert_same(voxels_of(mapped(keyframes[4:], path)), voxels_of(mapped(keyframes)))


def test_fifty_kills_give_fifty_maps_that_open_and_resume(tmp_path):
    result = subprocess.run(
        [sys.executable, "-m", "mapping.store.kills", tmp_path, "50"],
        env=os.environ | {"PYTHONPATH": str(HERE.parents[1])},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.stdout.split() == ["resumed"] * 50, result.stderr


def test_a_kill_that_leaves_a_rollback_journal_leaves_a_map_that_opens(path, tmp_path):
    voxels, killed = StoredMap(path).count(), tmp_path / "killed"
    killed.mkdir()
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA cache_size = 1")  # so that the change reaches the file
        db.execute("UPDATE chunks SET costs = zeroblob(50000)")
        for name in ("map.db", "map.db-journal"):
            shutil.copy(tmp_path / name, killed)
    assert StoredMap(killed).count() == len(mapped([], killed / "map.db")) == voxels


def test_a_full_disk_is_named_and_leaves_the_map_as_last_saved(keyframes, path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with mapped(keyframes[4:], path) as semantic_map:
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
        try:
            with pytest.raises(DiskError, match="as last saved"):
                semantic_map.save()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        with pytest.raises(DiskError):  # half of it is gone, so the rest must not be committed
            semantic_map.save()
    assert_same(voxels_of(mapped([], path)), voxels_of(mapped(keyframes[:4])))


def test_a_reader_sees_one_moment_while_the_map_is_written(keyframes, path):
    with mapped([], path) as semantic_map, StoredMap(path) as reader:
        with reader.snapshot():
            before = len(reader.voxels())
            semantic_map.fuse(*keyframes[6])
            semantic_map.save()
            assert len(reader.voxels()) == before
        assert len(reader.voxels()) == len(semantic_map) > before


def newer(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 3")


def scribble(path):
    data = bytearray(path.read_bytes())
    for place in range(len(data) // 4 + 1000, len(data), 40960):
        data[place : place + 16] = bytes(16)
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (newer, "format 3"),
        (scribble, "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:50_000]), "damaged"),
        (lambda path: path.write_text("a shopping list" * 100), "not a pvmap map"),
        (lambda path: path.write_text(""), "not a pvmap map"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_left_untouched(path, spoil, cause):
    spoil(path)
    before = path.read_bytes()
    with (
        pytest.raises(InputError, match=f"map.db .*{cause}"),
        MapFolder(path.parent, resume=True) as folder,
        SemanticMap(CLASSES, SETTINGS, folder.database),
    ):
        pass
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("classes", "settings", "cause"),
    [
        (ClassTable(classes=CLASSES.classes[::-1]), {}, "class table"),
        (CLASSES, {"voxel_size_m": 0.1}, "--voxel-size 0.05"),
        (CLASSES, {"fusion": "plain"}, "fusion: calibrated"),
    ],
)
def test_a_map_of_another_kind_is_refused_and_left_untouched(path, classes, settings, cause):
    before = path.read_bytes()
    with pytest.raises(InputError, match=cause):
        SemanticMap(classes, SETTINGS.model_copy(update=settings), path)
    assert path.read_bytes() == before


def left_by_a_kill(keyframes, path, folder):
    """The files of a map that was saved, and never closed."""
    with mapped(keyframes, path) as semantic_map:
        semantic_map.save()
        subprocess.run(["cp", "-r", path.parent, folder], check=True)
        return len(semantic_map)


def test_another_maps_log_is_not_replayed_onto_a_map_that_is_put_back(keyframes, path, tmp_path):
    voxels, killed = StoredMap(path).count(), tmp_path / "killed"
    left_by_a_kill(keyframes[6:], tmp_path / "other/map.db", killed)
    assert (killed / "map.db-wal").stat().st_size
    shutil.copy(path, killed / "map.db")
    with StoredMap(killed) as stored:
        assert stored.count() == voxels
    with mapped([], killed / "map.db") as resumed:
        assert_same(voxels_of(resumed), StoredMap(path).voxels())


def test_the_file_alone_holds_the_last_save_after_a_kill(keyframes, tmp_path, caplog):
    voxels = left_by_a_kill(keyframes[:2], tmp_path / "live/map.db", tmp_path / "killed")
    copy = shutil.copy(tmp_path / "killed/map.db", tmp_path / "copy.db")
    assert StoredMap(copy).count() == voxels
    assert "copy.db-wal is missing" in caplog.text


def test_a_file_whose_content_is_all_in_a_missing_log_is_refused(keyframes, tmp_path):
    with mapped([], tmp_path / "live/map.db") as writer, writer.stored() as reader:
        with reader.snapshot():  # it keeps what is saved from reaching the file
            writer.fuse(*keyframes[0])
            writer.save()
        subprocess.run(["cp", writer.path, tmp_path / "copy.db"], check=True)
    for _ in range(2):
        with pytest.raises(InputError, match="incomplete: copy the map's whole folder"):
            StoredMap(tmp_path / "copy.db")


@pytest.mark.parametrize("kept", [["map.db"], ["map.db", "map.db-wal"], ["map.db*"]])
def test_a_map_that_was_closed_beside_a_reader_opens_in_a_read_only_folder(keyframes, path, kept):
    with mapped(keyframes[4:], path) as resumed:
        reader = resumed.stored()
    with reader, TemporaryDirectory() as folder:  # where any user may look
        files = [file for pattern in kept for file in path.parent.glob(pattern)]
        subprocess.run(["cp", *files, folder], check=True)
        subprocess.run(["chmod", "-R", "a=rX", folder], check=True)
        user = os.geteuid()
        os.seteuid(user or 65534)  # root may write anywhere
        try:
            with StoredMap(folder) as stored:
                assert stored.count() == len(resumed)
        finally:
            os.seteuid(user)


def test_a_reader_of_a_replaced_map_never_reads_the_new_ones_log(keyframes, path, tmp_path):
    with StoredMap(path) as reader:
        voxels = reader.count()
        path.rename(tmp_path / "old.db")
        assert reader.count() == voxels
        with mapped(keyframes[6:], path) as new:
            new.save()
            with pytest.raises(InputError, match="Open it again"):
                reader.count()


def test_later_settings_do_not_change_what_earlier_keyframes_give(keyframes, path):
    before = StoredMap(path).voxels()
    with mapped(keyframes[7:], path, max_range_m=0.5, moving_classes="wall") as resumed:
        resumed.correct(Corrections(T_map_camera=np.eye(4)[None] + 0.2 * np.eye(4, k=3)))
        resumed.flush()
        after = voxels_of(resumed)
        assert resumed.volume.chunks.generation == 1
    assert share_in_place(before, after) == share_in_place(after, before) == 1


def test_damage_that_opening_a_large_map_misses_stops_the_run_that_reads_it(
    keyframes, path, monkeypatch
):
    monkeypatch.setattr(migration, "CHECKED_BYTES", 1000)
    with mapped([], path) as earlier:
        store_up(earlier.file, Up(Z, SURE))  # or opening would estimate it from the pictures
        before = voxels_of(earlier)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE observations SET images = substr(images, 1, 999) WHERE id = 1")
    with mapped(keyframes[4:], path) as resumed:
        for step in (lambda: resumed.log.observation(1)), resumed.save:
            with pytest.raises(MapFileError, match="damaged"):
                step()
    assert_same(StoredMap(path).voxels(), before)


def test_only_the_latest_frames_of_other_recordings_are_remembered(path, monkeypatch):
    monkeypatch.setattr(mapped_frames, "KEPT_BLOCKS", 2)
    stamps_ns = [minute * mapped_frames.BLOCK_NS + 1 for minute in range(3)]
    with mapped([], path) as semantic_map:
        for name in "cba":
            MappedFrames(semantic_map.file, name).add(stamps_ns)
        known = [
            [at in MappedFrames(semantic_map.file, name) for at in stamps_ns] for name in "cba"
        ]
    assert known == [[0, 0, 0], [0, 1, 1], [1, 1, 1]]
