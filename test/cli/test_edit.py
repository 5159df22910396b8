"""`pvmap edit` as a user meets it."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from mapping.maps import mapped, seen_from
from scenes import CABINET, TABLE, box, camera_pose, room
from support import files_in, in_process, read_vertices

from pvmap.errors import InputError
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.pipeline import editing, words
from pvmap.pipeline.outputs import export_map

SCENE = [
    *room(),
    box((1.1, 1.7), (-1.2, -0.5), (0, 0.9), CABINET),
    box((1.0, 1.7), (0.3, 1.1), (0, 0.7), TABLE),
]
PATH = [camera_pose(left=left, down=25) for left in (-30, 0, 30)]
AROUND_CABINET = 1, -1.3, 0.1, 1.8, -0.4, 1


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("map")
    for first in 0, len(PATH):
        with mapped(seen_from(SCENE, PATH, first), folder / "map.db") as semantic_map:
            semantic_map.flush()
            if first:
                export_map(folder, semantic_map)
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "map")


def answer(*arguments):
    return json.loads(in_process(*arguments, "--json").stdout)


def id_of(folder, name):
    return answer("query", folder, "--class", name)["objects"][0]["id"]


def test_an_own_name_finds_its_object_without_a_network(folder, monkeypatch):
    monkeypatch.delattr(words.Words, "embed_objects")
    id = id_of(folder, "table")
    in_process("edit", folder, "--object", id, "--name", "[red]Tabel", "--label", "Couches")
    for option in "--class", "--nearest", "--text":
        (thing,) = answer("query", folder, option, "[RED]tabel")["objects"]
        assert (thing["id"], thing["name"], thing["own_name"]) == (id, "sofa", "[red]Tabel")
    for command in ("query", folder), ("info", folder), ("edit", folder, "--list"):
        assert "[red]Tabel" in in_process(*command).stdout
    assert TABLE not in read_vertices(folder / "map.ply")["label"]


def test_the_files_follow_an_edit_and_its_undoing(folder, finished):
    in_process("edit", folder, "--erase", *AROUND_CABINET)
    assert not answer("query", folder, "--box", *AROUND_CABINET)["classes"]
    for name in "map.ply", "preview.png":
        assert (folder / name).read_bytes() != (finished / name).read_bytes()
    assert answer("edit", folder, "--drop-session", 1)["number"] == 2
    listed = answer("edit", folder, "--list")
    sessions = [(each["number"], each["keyframes"], each["dropped"]) for each in listed["sessions"]]
    assert sessions == [(1, 3, True), (2, 3, False)]
    assert [(each["number"], each["state"]) for each in listed["edits"]] == [
        (1, "applied"),
        (2, "applied"),
    ]
    assert answer("info", folder).items() >= listed.items()
    in_process("edit", folder, "--undo")
    assert "Undid edit 1" in in_process("edit", folder, "--undo", 1).stdout
    for name in "map.ply", "preview.png":
        assert (folder / name).read_bytes() == (finished / name).read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--object 99 --erase", "no object 99"),
        ("--object 1 --label tabel", "nearest is 'table'"),
        ("--object 1 --name couch", "one of the map's classes"),
        ("--object 1 --name a,b", "comma"),
        ("--object 1 --name 7", "cannot be a number"),
        ("--object 1 --name=", "printable"),
        ("--object 1", "goes with"),
        ("--name desk", "goes with"),
        ("--room 1 --erase", "goes with"),
        ("--erase --undo", "one thing at a time"),
        ("--erase 0 0 0", "Erase either"),
        ("--erase 0 0 1 1 1 -1", "z goes from 1 to -1"),
        ("--erase 0 0 0 1 0 1", "y goes from 0 to 0"),
        ("--erase 0 0 0 1 1 nan", "six numbers"),
        ("--erase 5 5 5 6 6 6", "nothing to erase.*fills the box"),
        ("--erase -inf -9 -9 inf 9 9", "whole map"),
        ("--crop 5 5 5 6 6 6", "leave nothing"),
        ("--crop -9 -9 -9 9 9 9", "crops nothing"),
        ("--drop-session 3", "sessions: 1, 2"),
        ("--objct 1", "--objct is neither an option"),
        ("--undo", "no edit to undo"),
        ("--undo 1.5", "number of one edit"),
    ],
)
def test_a_bad_edit_is_refused_and_changes_nothing(finished, arguments, message):
    before = files_in(finished)
    with pytest.raises(InputError, match=message):
        in_process("edit", finished, *arguments.split())
    assert files_in(finished) == before


def test_a_running_mapper_applies_an_edit_or_finds_it_later(folder, monkeypatch):
    with MapFolder(folder).held(), mapped([], folder / "map.db") as live:
        with ThreadPoolExecutor(1) as thread:
            said = thread.submit(answer, "edit", folder, "--erase", *AROUND_CABINET)
            while not said.done():
                live.flush()
        assert said.result()["state"] == "applied"
        assert [thing.name for thing in live.objects.objects] == ["table"]
        monkeypatch.setattr(editing, "PATIENCE_S", 0)
        assert "yet to apply" in in_process("edit", folder, "--undo").stdout
    with mapped([], folder / "map.db") as resumed:
        resumed.flush()
        assert len(resumed.objects.objects) == 2


def test_a_map_of_format_1_is_converted_for_a_good_edit_only(tmp_path):
    original = Path(__file__).parents[1] / "mapping/store/format_1.db"
    shutil.copyfile(original, tmp_path / "map.db")
    with pytest.raises(InputError, match="leave nothing"):
        in_process("edit", tmp_path, "--drop-session", 0)
    before = answer("info", tmp_path)
    assert before["format"] == 1
    low, high = before["extent_m"]
    in_process("edit", tmp_path, "--crop", *low, middle := (low[0] + high[0]) / 2, *high[1:])
    after = answer("info", tmp_path)
    assert after["format"] == 2 and after["extent_m"][1][0] <= middle
    assert next(tmp_path.glob("map_*.db")).read_bytes() == original.read_bytes()
