"""Asking and teaching, with embeddings that tell only plain things from patterned ones."""

import json
import shutil
import time

import numpy as np
import pytest
from mapping.maps import mapped, seen_from
from mapping.wordy import PATH, SCENE, Networks, copy_to_ask, make_map
from PIL import Image
from scenes import CHAIR, box
from support import in_process

from pvmap.errors import InputError
from pvmap.mapping.layers.grid import OCCUPIED
from pvmap.mapping.stored_map import StoredMap
from pvmap.mapping.words.matching import Match, members
from pvmap.mapping.words.sentences import parsed
from pvmap.pipeline.words import Words
from pvmap.ros.publishers import barred_objects
from pvmap.settings import GridSettings, WordSettings


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return make_map(tmp_path_factory.mktemp("map"))


@pytest.fixture
def folder(made, tmp_path, monkeypatch):
    return copy_to_ask(made, tmp_path / "map", monkeypatch)


def query(*arguments):
    return json.loads(in_process("query", *arguments, "--json").stdout)["objects"]


def names_of(things):
    return sorted(thing["name"] for thing in things)


def is_barred(grid, x, y):
    column, row = ((np.array([x, y]) - grid.origin[:2]) / grid.resolution_m).astype(int)
    return grid.keepout[row, column] == OCCUPIED


def test_words_find_listed_and_unlisted_things_with_goals_and_pictures(folder, tmp_path):
    assert names_of(query(folder)) == ["other prop", "sofa", "table"]
    found = query(folder, "--text", "A  Patterned thing", "--thumbnails", tmp_path / "pictures")
    assert names_of(found) == ["other prop", "other structure"]
    for thing in found:
        assert thing["score"] > 0.9
        assert np.array(Image.open(thing["thumbnail"])).std() > 15
        assert query(folder, "--id", thing["id"])[0]["centre"] == thing["centre"]
    assert any(thing["goal"] for thing in found)
    assert query(folder, "--text", "unicorn") == []
    assert "Nothing in the map fits" in in_process("query", folder, "--text", "unicorn").stdout


def test_objects_and_words_are_embedded_once_and_classes_need_no_network(folder):
    assert names_of(query(folder, "--class", "Couches")) == ["sofa"]
    assert Networks.calls == 0
    query(folder, "--text", "pattern")
    assert Networks.calls == 5
    assert len(query(folder, "--text", "PATTERN")) == 2 and Networks.calls == 5
    assert names_of(query(folder, "--text", "couch")) == ["sofa"]


def test_only_new_objects_are_embedded_after_resuming_and_gone_ones_are_dropped(folder):
    query(folder, "--text", "pattern")
    scene = [*SCENE[:-1], box((0.2, 0.6), (0.3, 0.7), (0, 0.8), CHAIR)]
    with mapped(seen_from(scene, PATH, 9), folder / "map.db") as resumed:
        resumed.flush()
    assert names_of(query(folder, "--text", "pattern")) == [
        "chair",
        "other prop",
        "other structure",
    ]
    with StoredMap(folder) as stored:
        assert set(stored.lexicon.embeddings()) == {t.id for t in stored.object_list().all}
    assert Networks.calls == 6


def test_words_work_wherever_a_class_does(folder, tmp_path):
    assert names_of(query(folder, "--nearest", "pattern", "--from", 1, -2, 0)) == [
        "other structure"
    ]
    assert names_of(query(folder, "--text", "pattern", "--on", "table")) == ["other prop"]
    assert names_of(query(folder, "--near", "sofa", "--class", "table")) == ["table"]
    assert names_of(query(folder, "--class", "pattern", "--near", "sofa")) == []
    in_process(
        "export", folder, "--out", tmp_path / "out", "--format", "nav2", "--keepout", "patterns"
    )
    with StoredMap(folder) as stored:
        grid = stored.floor_plan(GridSettings(keepout_classes="patterns"))
    assert is_barred(grid, 1.4, -1.3) and not is_barred(grid, 1.4, 1.3)
    assert (np.array(Image.open(tmp_path / "out/keepout.pgm")) == 0).sum() == (
        grid.keepout > 0
    ).sum()


@pytest.mark.parametrize(
    ("text", "sentence"),
    [
        ("The  Sofa", ("sofa", "", False)),
        ("Please go to the bed.", ("bed", "", False)),
        ("where's an apple?", ("apple", "", False)),
        ("find the nearest chair in the living room, please", ("chair", "living room", True)),
        ("take me to the kitchen", ("", "kitchen", False)),
        ("go to my mug", ("my mug", "", False)),
        ("my mug in the kitchen", ("my mug", "kitchen", False)),
        ("the lamp in the kitchen", ("lamp in the kitchen", "", False)),
        ("a plant in a pot", ("plant in a pot", "", False)),
        ("something to sit on", ("something to sit on", "", False)),
        ("the", ("the", "", False)),
        ("?", ("?", "", False)),
    ],
)
def test_a_sentence_is_taken_apart_but_a_name_is_not(text, sentence):
    names, rooms = {"sofa", "my mug", "lamp in the kitchen"}, {"kitchen", "living room"}
    assert parsed(text, names.__contains__, rooms.__contains__) == sentence


def test_a_question_may_be_a_sentence_about_a_room(folder):
    assert names_of(query(folder, "--class", "the sofa")) == ["sofa"] and Networks.calls == 0
    (room,) = json.loads(in_process("query", folder, "--rooms", "--json").stdout)["rooms"]
    in_process("edit", folder, "--room", room["id"], "--name", "Den")
    assert names_of(query(folder, "--text", "go to the sofa in the den")) == ["sofa"]
    assert len(query(folder, "--text", "the nearest pattern")) == 1
    assert "Den" in in_process("query", folder, "--text", "go to the den").stdout
    in_process("edit", folder, "--room", room["id"], "--label", "corridor")
    assert names_of(query(folder, "--text", "the sofa in the hall")) == ["sofa"]
    with pytest.raises(InputError, match="no room 'bedroom'"):
        query(folder, "--text", "the sofa in the bedroom")


def test_nothing_is_written_to_a_map_that_has_taken_the_place_of_the_open_one(folder, made):
    with StoredMap(folder) as stored:
        shutil.copy(made / "map.db", folder / "new.db")
        (folder / "new.db").replace(folder / "map.db")
        with pytest.raises(InputError, match="has replaced"):
            Words(stored).teach("gizmo", [1])
    assert (folder / "map.db").read_bytes() == (made / "map.db").read_bytes()


def test_as_a_class_words_leave_out_what_is_far_behind_the_best():
    def kept(*scores):
        return members([Match(score, score) for score in scores])

    assert kept(0.96, 0.75, 0.53) == [0.96, 0.75]
    assert kept(1.0, 0.81, 0.7) == [1.0, 0.81]
    assert kept(0.6, 0.51) == [0.6, 0.51]


def test_a_taught_name_is_a_class_and_can_be_carried_over_and_forgotten(folder, made, tmp_path):
    before, (prop,) = query(folder), query(folder, "--class", "other prop")
    in_process("teach", folder, "--name", "Gizmo [red]", "--id", prop["id"])
    assert names_of(query(folder, "--class", "gizmo [red]")) == ["other prop", "other structure"]
    after = query(folder)
    assert [thing["taught"] for thing in after if thing["taught"]] == [["gizmo [red]"]]
    assert [thing | {"taught": []} for thing in after] == before

    other = shutil.copytree(made, tmp_path / "other")
    for _ in range(2):
        listed = in_process("teach", other, "--from", folder).stdout
    assert listed.splitlines()[1].split()[:3] == ["gizmo", "[red]", "1"]
    in_process("export", other, "--out", tmp_path / "out", "--format", "objects")
    assert (tmp_path / "out/objects.json").read_text().count("gizmo [red]") == 2
    assert "no taught" in in_process("teach", other, "--name", "gizmo [red]", "--forget").stdout


def test_a_box_in_a_picture_teaches_what_is_inside_it(folder, tmp_path):
    picture = np.full((100, 200, 3), 128, np.uint8)
    picture[:, 100:] = (
        np.random.default_rng(0).integers(0, 255, (10, 10, 1)).repeat(10, 0).repeat(10, 1)
    )
    Image.fromarray(picture).save(file := tmp_path / "photo.png")
    for name, corners in ("left", "10,10,90,90"), ("right", "110,10,190,90"):
        in_process("teach", folder, "--name", name, "--picture", file, "--box", corners)
    assert names_of(query(folder, "--class", "left")) == ["sofa", "table"]
    assert names_of(query(folder, "--class", "right")) == ["other prop", "other structure"]
    with pytest.raises(InputError, match="200x100"):
        in_process("teach", folder, "--name", "x", "--picture", file, "--box", "0,0,300,50")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["query", "--text", " "], "1 to 200"),
        (["query", "--text", "x" * 201], "1 to 200"),
        (["query", "--nearest", "chiar"], "nearest is 'chair'"),
        (["query", "--text", "mug", "--class", "chair"], "one thing"),
        (["teach", "--name", "couch", "--id", 1], "one of the map's classes"),
        (["teach", "--name", "a, b", "--id", 1], "comma"),
        (["teach", "--name", "mug"], "needs an example"),
        (["teach", "--name", "mug", "--id", 99], "no object 99"),
        (["teach", "--name", "mug", "--forget"], "not been taught"),
    ],
)
def test_bad_input_is_refused_before_any_work(folder, arguments, message):
    with pytest.raises(InputError, match=message):
        in_process(arguments[0], folder, *arguments[1:])
    assert Networks.calls == 0


def test_a_map_can_be_asked_and_taught_while_it_is_written(folder):
    with mapped([], folder / "map.db") as writer, StoredMap(folder) as stored:
        best = Words(stored).find("pattern")[0].thing
        assert Words(stored).teach("gizmo", [best.id]) == 1
        writer.fuse(*seen_from(SCENE, PATH[:1], 9)[0])
        writer.flush()
        assert best.id in {thing.id for thing in stored.objects("gizmo")}


def test_a_reader_that_follows_a_growing_map_draws_the_same_grid_as_a_new_one(folder):
    scene = [*SCENE, box((0.2, 0.6), (0.3, 0.7), (0, 0.8), CHAIR)]
    with StoredMap(folder, is_growing=True) as following:
        before = following.floor_plan().occupancy
        with mapped(seen_from(scene, PATH[:3], 9), folder / "map.db") as writer:
            writer.flush()
        with StoredMap(folder) as new:
            assert np.array_equal(following.floor_plan().occupancy, new.floor_plan().occupancy)
            assert not np.array_equal(before, new.floor_plan().occupancy)


def test_a_map_of_format_1_can_be_asked(folder, request):
    shutil.copy(request.path.parent / "store/format_1.db", folder / "map.db")
    with StoredMap(folder) as stored:
        things = stored.objects()
        assert Words(stored).teach("gizmo", [things[0].id]) == 1
        assert things[0].id in {match.thing.id for match in Words(stored).find("gizmo")}
        assert stored.info()["format"] == 1


def test_a_live_map_bars_what_is_embedded_and_says_why_other_words_are_missing(
    folder, tmp_path, monkeypatch
):
    ids = {thing["id"] for thing in query(folder, "--text", "pattern")}
    monkeypatch.setattr(barred_objects, "PERIOD_S", 0)
    settings = GridSettings(keepout_classes="sofa, pattern, pet bowl")
    with mapped([], folder / "map.db") as writer:
        barred = barred_objects.BarredObjects(writer, settings, WordSettings(words_model="typo"))
        barred.update()
        assert barred.ids == ids and "waits for" in barred.problem
        while "waits for" in barred.problem:
            time.sleep(0.05)
            barred.update()
    assert "typo must hold" in barred.problem


def test_earlier_keep_out_names_hold_until_the_new_words_are_matched(folder, monkeypatch):
    monkeypatch.setattr(barred_objects, "PERIOD_S", 0)
    monkeypatch.setattr(barred_objects.BarredObjects, "_start", lambda _: None)
    with mapped([], folder / "map.db") as writer:
        settings = GridSettings(keepout_classes="sofa")
        barred = barred_objects.BarredObjects(writer, settings, WordSettings())
        barred.change_to(["pattern"])
        barred.update()
        assert "sofa" in barred.names and not barred.ids and "waits for" in barred.problem
        ids = {thing["id"] for thing in query(folder, "--text", "pattern")}
        barred.update()
        assert (barred.names, barred.ids, barred.problem) == (["pattern"], ids, "")
        barred.change_to(["table"])
        barred.update()
        assert (barred.names, barred.ids) == (["table"], set())
