"""Maps of one place become one ordinary map, in which the newer evidence wins."""

import shutil
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from mapping.maps import CLASSES, assert_same, mapped, seen_from
from pipeline.days import (
    CHAIR_ON_MONDAY,
    CHAIR_ON_TUESDAY,
    DAY_NS,
    FIXED,
    MONDAY,
    MONDAY_NS,
    PATH,
    T_TUESDAY_MONDAY,
    TUESDAY,
    map_day,
    read,
    things_in,
)
from pipeline.walks import map_walk
from scenes import BOX, Sensor, box, camera_pose, room
from support import files_in, in_process, report_in

from pvmap.errors import InputError
from pvmap.geometry.poses import transform
from pvmap.io.stamped_lists import read_trajectory
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.sessions.graph import saved_graph
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.mapping.store.mapped_frames import MappedFrames
from pvmap.mapping.store.session import sessions_of, store_sessions
from pvmap.mapping.stored_map import StoredMap
from pvmap.mapping.volume import Volume
from pvmap.mapping.words.records import Concept, Embedding
from pvmap.pipeline.known_map import known_map
from pvmap.pipeline.remaking.source import opened
from pvmap.pipeline.remaking.timeline import Timeline
from pvmap.semantics.classes import ClassTable

FORMAT_1 = Path(__file__).parents[1] / "mapping/store/format_1.db"


@pytest.fixture(scope="module")
def monday(tmp_path_factory):
    return map_day(tmp_path_factory.mktemp("monday"), MONDAY, MONDAY_NS)


@pytest.fixture(scope="module")
def tuesday(tmp_path_factory):
    """It is mapped in another frame, with other voxels."""
    folder = tmp_path_factory.mktemp("tuesday")
    return map_day(folder, TUESDAY, MONDAY_NS + DAY_NS, T_TUESDAY_MONDAY, 100, voxel_size_m=0.04)


def merged(out, *arguments):
    in_process("merge", *arguments, "--out", out)
    return out


def names(changes):
    return {kind: [entry["name"] for entry in entries] for kind, entries in changes.items()}


def started_in(year, folder):
    with closing(MapFile(folder / "map.db", writable=True)) as file:
        started = {"started": year and datetime(year, 1, 1, tzinfo=UTC)}
        store_sessions(file, [each.model_copy(update=started) for each in sessions_of(file)])
        file.commit()
    return folder


@pytest.mark.parametrize("is_monday_first", [True, False])
def test_the_newer_day_wins_in_either_order(monday, tuesday, tmp_path, is_monday_first):
    inputs = [monday, tuesday] if is_monday_first else [tuesday, monday]
    T_map_scene = np.eye(4) if is_monday_first else T_TUESDAY_MONDAY
    before = [*map(files_in, inputs)]
    output = in_process("merge", *inputs, "--out", tmp_path).stdout
    assert [*map(files_in, inputs)] == before
    assert {*files_in(tmp_path)} == {*before[0], "report.json"}

    things, firsts = things_in(tmp_path), things_in(inputs[0])
    was_at, now_at = transform(T_map_scene, np.array([CHAIR_ON_MONDAY, CHAIR_ON_TUESDAY]))
    assert things.keys() == {"cabinet", "chair", "box"}
    assert all(things[name].id == firsts[name].id for name in things.keys() & firsts.keys())
    with StoredMap(tmp_path) as stored, StoredMap(inputs[0]) as first:
        assert not stored.at(was_at, 0.3) and stored.voxel_size_m == first.voxel_size_m
        assert len(stored.voxels_of(things["chair"])) > 50

    changes = report_in(tmp_path)["changes"]
    assert names(changes) == {"added": ["box"], "moved": ["chair"], "removed": ["table"]}
    (move,) = changes["moved"]
    np.testing.assert_allclose([move["was_at"], move["centre"]], [was_at, now_at], atol=0.1)
    assert f"moved: chair {things['chair'].id}, by 1.8" in output

    poses = read_trajectory(tmp_path / "trajectory.txt").poses
    np.testing.assert_allclose(poses, T_map_scene @ (2 * PATH), atol=0.02)
    keyframes, graph = read(tmp_path, MapFile.keyframes), read(tmp_path, saved_graph)
    assert [k.session for k in keyframes] == len(PATH) * [1] + len(PATH) * [2]
    assert graph.keyframes[:, :2].tolist() == [[k.id, k.stamp_ns] for k in keyframes]
    assert all(known_map(tmp_path).places)


@pytest.mark.parametrize(
    ("starts_ns", "years", "newer"),
    [
        ((MONDAY_NS + DAY_NS, MONDAY_NS), (2020, 2021), 0),
        ((0, 10**12), (2021, 2020), 0),
        ((MONDAY_NS, MONDAY_NS), (2021, 2020), 0),
        ((0, 0), (2020, None), 0),
        ((0, 0), (2020, 2020), 1),
    ],
)
def test_age_goes_by_dates_then_by_the_sessions_start_and_then_by_the_order_given(
    tmp_path, starts_ns, years, newer
):
    paths = [tmp_path / name for name in "ab"]
    for seed, (path, start_ns, year) in enumerate(zip(paths, starts_ns, years, strict=True)):
        started_in(year, map_day(path, FIXED, start_ns, None, 100 * seed, PATH[:2], 0.2))
    with opened(paths, MapFolder(tmp_path)) as sources:
        assert [each.source for each in Timeline(sources).ids] == 2 * [1 - newer] + 2 * [newer]


def test_copies_of_one_map_count_once(monday, tmp_path):
    with StoredMap(merged(tmp_path / "twice", monday, monday)) as twice, StoredMap(monday) as once:
        assert_same(twice.voxels(), once.voxels(), ("centres", "labels", "confidence"))
    copies = [shutil.copytree(monday, tmp_path / name) for name in "ab"]
    for day, copy in enumerate(copies, 1):
        map_day(copy, MONDAY, MONDAY_NS + day * DAY_NS, seed=100 * day, path=PATH[:2])
    out = merged(tmp_path / "out", *copies)
    assert [k.session for k in read(out, MapFile.keyframes)] == [*len(PATH) * [1], 2, 2, 3, 3]
    assert len(read_trajectory(out / "trajectory.txt")) == len(PATH) + 4
    assert not any(report_in(out)["changes"].values())


def test_only_the_part_of_the_first_map_that_others_see_is_fused_anew(tmp_path, monkeypatch):
    behind = [camera_pose(20, y, 1.4, 0, 22) for y in (-0.3, 0.3)]
    scene = [*MONDAY, *room((18, 22), pattern=7), box((21, 21.5), (0, 0.5), (0, 0.5), BOX)]
    large = map_day(tmp_path / "large", scene, MONDAY_NS, path=[*behind, *PATH])
    visit = map_day(tmp_path / "visit", FIXED, MONDAY_NS + DAY_NS, seed=100)
    fused, fuse = [], Volume.fuse
    monkeypatch.setattr(Volume, "fuse", lambda v, seen, k: fused.append(k.id) or fuse(v, seen, k))
    out, far = merged(tmp_path / "out", large, visit), ((15, -5, -5), (25, 5, 5))
    assert fused == list(range(len(behind), len(behind) + 2 * len(PATH)))
    with StoredMap(out) as new, StoredMap(large) as old:
        assert {thing.name for thing in new.objects()} == {"cabinet", "box"}
        assert_same(new.voxels(far), old.voxels(far), ("centres", "labels", "objects"))


def test_a_merged_map_is_resumed_and_merged_again(tmp_path):
    def turn(start, stop):
        return [camera_pose(left=left, down=15) for left in range(start, stop, 9)]

    scene, (a, b, out) = room(), (tmp_path / name for name in ("a", "b", "out"))
    map_walk(a, Sensor(), scene, turn(0, 63))
    map_walk(b, Sensor(), scene, turn(27, 90))
    assert len(read_trajectory(merged(out, a, b) / "trajectory.txt")) == 14
    assert read(out, lambda file: 10**9 in MappedFrames(file, "from 0"))

    map_walk(out, Sensor(), scene, turn(72, 108), first=1000)
    again = merged(tmp_path / "again", out, b)
    poses = np.array(read_trajectory(again / "trajectory.txt").poses)
    degrees = np.degrees(np.arctan2(poses[:, 1, 2], poses[:, 0, 2]))
    wanted = [*range(0, 63, 9), *range(27, 90, 9), *range(72, 108, 9)]
    np.testing.assert_allclose(sorted(degrees), sorted(wanted), atol=1)
    assert [(s.number, s.poses_are_given) for s in read(again, sessions_of)] == [
        (number, False) for number in (1, 2, 3)
    ]


def test_what_users_have_said_of_any_input_survives(monday, tuesday, tmp_path):
    inputs = [shutil.copytree(each, tmp_path / each.name) for each in (monday, tuesday)]
    axes = np.eye(4, dtype=np.float16)
    for folder, example in zip(inputs, axes, strict=False):
        with StoredMap(folder) as stored:
            stored.lexicon.teach({"parcel": Concept(axes[3]).having([example])})
    with StoredMap(inputs[1]) as stored:
        embedding = Embedding(axes[3], axes[1], 0.0, 1.0)
        stored.lexicon.add_embeddings({things_in(tuesday)["box"].id: embedding}, ())
        room_id = stored.rooms()[0].id
    in_process("edit", inputs[1], "--room", room_id, "--name", "studio")
    in_process("edit", inputs[1], "--object", things_in(tuesday)["chair"].id, "--name", "throne")
    in_process("edit", inputs[0], "--object", things_in(monday)["cabinet"].id, "--label", "dresser")
    with StoredMap(merged(tmp_path / "out", *inputs)) as stored:
        assert len(stored.lexicon.taught()["parcel"].examples) == 2
        assert [thing.name for thing in stored.objects("parcel")] == ["box"]
        assert "studio" in [each.name for each in stored.rooms()]
        assert {t.name: t.own_name for t in stored.objects()} == {
            "dresser": "", "chair": "throne", "box": "",
        }  # fmt: skip


def test_a_map_that_is_being_written_merges_as_it_was_last_saved(monday, tmp_path):
    views = seen_from(FIXED, PATH, first=500, sensor=Sensor())
    with mapped(views[:4], tmp_path / "map.db") as live:
        live.save()
        live.fuse(*views[4])
        out = merged(tmp_path / "out", monday, tmp_path, "--voxel-size", 0.1)
        live.save()
    assert len(read_trajectory(out / "trajectory.txt")) == len(PATH) + 4
    with StoredMap(out) as stored:
        assert stored.voxel_size_m == 0.1


def test_maps_of_format_1_merge_and_stay_as_they_are(tmp_path):
    old = Path(shutil.copy(FORMAT_1, tmp_path))
    with StoredMap(merged(tmp_path / "out", old, old)) as new, StoredMap(old) as before:
        assert new.info()["format"] == 2 and new.pieces() == before.pieces()
    assert old.read_bytes() == FORMAT_1.read_bytes()


def test_maps_that_share_nothing_are_refused_and_nothing_is_written(monday, tuesday, tmp_path):
    elsewhere = map_day(tmp_path / "elsewhere", room((-2, 4), (-3, 3), pattern=5), 0, path=PATH[:2])
    with pytest.raises(InputError, match=r"that [^ ]*elsewhere shares with"):
        merged(tmp_path / "new/out", monday, elsewhere)
    assert [*tmp_path.iterdir()] == [elsewhere]

    before = files_in(taken := shutil.copytree(tuesday, tmp_path / "taken"))
    with pytest.raises(InputError, match="No place was found"):
        merged(taken, monday, elsewhere, "--overwrite")
    assert files_in(taken) == before and not (taken / "map.unfinished").exists()


def test_a_map_is_replaced_only_if_asked_and_never_an_input(monday, tuesday, tmp_path):
    before = files_in(out := shutil.copytree(tuesday, tmp_path / "out"))
    with pytest.raises(InputError, match="pass --overwrite"):
        merged(out, monday, tuesday)
    merged(out, monday, monday, "--overwrite", "--voxel-size", 0.2)
    assert files_in(out / "map.backup") == before
    (link := tmp_path / "link").symlink_to(out)
    for ours in (out, link / "map.db", out / "map.backup"):
        with pytest.raises(InputError, match="would change"):
            merged(out, monday, ours, "--overwrite")


def test_bad_inputs_are_refused(monday, tmp_path):
    (other := tmp_path / "other").mkdir()
    SemanticMap(ClassTable(classes=CLASSES.classes[:5]), path=other / "map.db").close()
    mapped([], tmp_path / "map.db").close()
    for arguments, message in [
        ([], "at least two"),
        ([other], "pvmap relabel"),
        ([tmp_path], "is empty"),
        ([tmp_path / "missing"], "no map"),
        ([monday, "--voxel-size", 0], "voxel_size_m"),
    ]:
        with pytest.raises(InputError, match=message):
            merged(tmp_path / "out", monday, *arguments)
    assert not (tmp_path / "out").exists()
