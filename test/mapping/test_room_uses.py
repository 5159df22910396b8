"""The rooms of a stored map: how they are kept, renamed and exported."""

import json
import shutil

import numpy as np
import pytest
from flats import IN_TWO_ROOMS, TWO_ROOMS
from mapping.maps import mapped, seen_from
from scipy.spatial.transform import Rotation
from support import in_process

from pvmap.errors import InputError
from pvmap.geometry.corrections import Corrections
from pvmap.geometry.poses import make_pose
from pvmap.mapping.store.keyframe_kinds import AddedKinds
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.mapping.stored_map import StoredMap
from pvmap.pipeline.outputs import export_map
from pvmap.semantics.room_kinds import ROOM_KINDS


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("map")
    with mapped(seen_from(TWO_ROOMS, IN_TWO_ROOMS), folder / "map.db") as semantic_map:
        semantic_map.flush()
        export_map(folder, semantic_map)
    return folder / "map.db"


@pytest.fixture
def path(finished, tmp_path):
    return shutil.copyfile(finished, tmp_path / "map.db")


def names_in(path):
    with StoredMap(path) as stored:
        return [room.name for room in stored.rooms()]


def test_a_finished_map_needs_no_grid_for_its_scene_graph_even_after_renaming(path, monkeypatch):
    assert names_in(path) == ["bedroom", "living room"]
    in_process("edit", path, "--room", "Bedroom", "--name", "nursery")
    assert "[red]Ann's" in in_process("edit", path, "--room", 1, "--name", "[red]Ann's").stdout
    monkeypatch.delattr(StoredMap, "_grid_layer")  # which the new preview has needed
    in_process("export", path, "--out", out := path.parent / "out", "--format", "graph")
    graph = json.loads((out / "scene_graph.json").read_text())
    (own, living), ids = graph["rooms"], {thing["name"]: thing["id"] for thing in graph["objects"]}
    assert (graph["version"], own["name"], own["kind"]) == (1, "[red]Ann's", "bedroom")
    assert {tuple(each.values()) for each in graph["relations"]} == {
        ("room/1", "in", "storey/0"),
        (f"room/{living['id']}", "in", "storey/0"),
        ("room/1", "leads to", f"room/{living['id']}"),
        (f"object/{ids['bed']}", "in", "room/1"),
        (f"object/{ids['sofa']}", "in", f"room/{living['id']}"),
    }


def test_a_rooms_kind_can_be_corrected_apart_from_its_name_and_each_is_undone(path):
    in_process("edit", path, "--room", "bedroom", "--label", "Home_Office")
    assert names_in(path) == ["home office", "living room"]
    in_process("edit", path, "--room", "home office", "--name", "den")
    with pytest.raises(InputError, match="kind is one of"):
        in_process("edit", path, "--room", "den", "--label", "den")
    in_process("edit", path, "--undo", 1)
    with StoredMap(path) as stored:
        assert (stored.rooms()[0].name, stored.rooms()[0].kind) == ("den", "bedroom")
    in_process("edit", path, "--undo")
    assert names_in(path) == ["bedroom", "living room"]


def test_kinds_that_are_added_later_name_the_rooms(path):
    with StoredMap(path) as stored:
        stored.rooms()
        office = np.array(ROOM_KINDS) == "office"
        AddedKinds(MapFile(path)).add(dict.fromkeys(range(16), office), 15)
        assert [room.name for room in stored.rooms()] == ["office", "office"]
        with pytest.raises(InputError, match="Several rooms fit"):
            stored.rename_room("office", "study")


@pytest.mark.parametrize(
    ("room", "name"), [("attic", "den"), (1, " "), (1, "12"), (1, "a\x1b[2J"), (1, "a" * 61)]
)
def test_a_wrong_room_or_name_is_refused(path, room, name):
    with pytest.raises(InputError, match="room"):
        in_process("edit", path, "--room", room, "--name", name)
    assert names_in(path) == ["bedroom", "living room"]


def test_a_name_that_is_given_while_mapping_outlives_a_correction_and_resuming(tmp_path):
    keyframes, path = seen_from(TWO_ROOMS, IN_TWO_ROOMS), tmp_path / "map.db"
    with MapFolder(tmp_path).held(), mapped(keyframes, path) as semantic_map:
        semantic_map.save()
        in_process("edit", path, "--room", 1, "--name", "den")
        half_turn = make_pose((0, 0, 0), Rotation.from_euler("z", np.pi))
        semantic_map.correct(Corrections(T_map_camera=half_turn[None]))
        semantic_map.flush()
    with mapped([(keyframes[9][0], half_turn @ keyframes[9][1])], path) as resumed:
        den, other = resumed.stored().rooms()
    assert (den.id, den.name, other.name) == (1, "den", "living room") and den.centre[0] > 1


def test_a_map_without_a_floor_says_why_it_has_no_rooms():
    with mapped([]) as empty, empty.stored() as stored:
        assert not stored.scene_graph().rooms
        with pytest.raises(InputError, match="no grid"):
            stored.rooms()
