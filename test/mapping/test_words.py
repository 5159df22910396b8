"""Asking and teaching, with embeddings that tell only plain things from patterned ones."""

import json
import shutil
import time

import numpy as np
import pytest
from mapping.maps import mapped, seen_from
from PIL import Image
from scenes import CHAIR, TABLE, box, camera_pose, room
from support import in_process

from pvmap.errors import InputError
from pvmap.mapping.layers.grid import OCCUPIED
from pvmap.mapping.stored_map import StoredMap
from pvmap.mapping.words.matching import Match, members
from pvmap.pipeline import words
from pvmap.pipeline.words import Words
from pvmap.ros.publishers import barred_objects
from pvmap.settings import GridSettings, WordSettings

SOFA, STRUCTURE, PROP = 6, 38, 40
SCENE = [
    *room(textured=False),
    box((1, 1.6), (-0.5, 0.5), (0.6, 0.7), TABLE, pattern=0),
    box((1.1, 1.4), (-0.15, 0.15), (0.7, 1), PROP),  # patterned, on the table
    box((1.2, 1.7), (-1.6, -1.1), (0, 0.7), STRUCTURE),  # patterned, and of no object's class
    box((1.2, 1.9), (0.9, 1.9), (0, 0.6), SOFA, pattern=0),
]
PATH = [camera_pose(x, 0, 1.5, left, 30) for x in (-0.9, -0.4) for left in (-30, 0, 30)]
PLAIN, PATTERNED, OTHER = np.eye(3)


class Networks:
    """Stands in for the image-text model and its embedder, and counts their work."""

    calls = 0

    def __init__(self, *_):
        pass

    def embed_phrases(self, phrases):
        Networks.calls += 1
        return np.array([0.1 * (PATTERNED if "pattern" in each else OTHER) for each in phrases])

    def __call__(self, views):
        Networks.calls += 1
        rgb, mask = views[0]
        own = rgb[..., 0][np.kron(mask >= mask.max(), np.ones((16, 16), bool))]
        vector = PATTERNED if np.median(np.abs(own - np.median(own))) > 8 else PLAIN
        return vector, vector, 0.0


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    with mapped(seen_from(SCENE, PATH), tmp_path_factory.mktemp("map") / "map.db") as semantic_map:
        semantic_map.flush()
    return semantic_map.path.parent


@pytest.fixture
def folder(made, tmp_path, monkeypatch):
    monkeypatch.setattr(words, "ImageTextEncoder", Networks)
    monkeypatch.setattr(words, "CropEmbedder", Networks)
    monkeypatch.setattr(Networks, "calls", 0)
    return shutil.copytree(made, tmp_path / "map")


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
