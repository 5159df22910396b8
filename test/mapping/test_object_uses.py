"""The goals, paths, thumbnails and points of a stored map's objects."""

import json
import shutil

import numpy as np
import pytest
from mapping.maps import labelled, mapped, seen_from
from PIL import Image
from scenes import CHAIR, WALL, box, camera_pose, room
from scipy.ndimage import binary_dilation
from support import in_process, read_vertices

from pvmap.errors import InputError
from pvmap.export.plan import ROUTE
from pvmap.geometry.up import SURE, Up, Z
from pvmap.mapping.layers.grid import FREE, OCCUPIED
from pvmap.mapping.map_up import store_up
from pvmap.mapping.stored_map import StoredMap
from pvmap.pipeline.outputs import export_map
from pvmap.settings import GridSettings

SCENE = [
    *room(),
    box((0, 0.1), (-2, 0.8), (0, 2.6), WALL),
    box((0.2, 0.6), (-1.6, -1.2), (0, 0.8), CHAIR),  # just behind the wall from START
    box((-1.9, -1.5), (0.2, 0.6), (0, 0.8), CHAIR),
]
PATH = [
    camera_pose(x, y, 1.4, left, 40)
    for x, y, lefts in [
        (-0.7, -1.7, (90, 120)), (-0.8, 0, (50,)), (-1, 1.7, (-90, -10)), (1.1, 1.7, (-150, -90)),
        (1, 0.3, (-100,)),
    ]
    for left in lefts
]  # fmt: skip
START = (-0.5, -1.2, 0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("map")
    with mapped(seen_from(SCENE, PATH), folder / "map.db") as semantic_map:
        semantic_map.flush()
        export_map(folder, semantic_map, GridSettings(robot_radius_m=0.3))
    return folder


def query(*arguments):
    return json.loads(in_process("query", *arguments, "--json").stdout)


def test_the_nearest_by_path_is_not_behind_the_wall(folder):
    question = folder, "--nearest", "chair", "--from", *START
    line, path = query(*question), query(*question, "--by", "path")
    (behind,), (beside,) = line["objects"], path["objects"]
    assert min(behind["centre"][0], behind["goal"][0]) > 0 > beside["centre"][0]
    straight_m = np.linalg.norm(np.subtract(beside["goal"], START)[:2])
    assert straight_m < path["distance_m"] + 0.01 < 1.3 * straight_m
    assert StoredMap(folder).nearest("chair", START, by="path").id == beside["id"]
    assert "m to drive" in in_process("query", *question, "--by", "path").stdout
    rows = in_process("query", folder).stdout.splitlines()
    assert any("{:z.2f} {:z.2f} {:z.2f}".format(*beside["goal"]) in row for row in rows)


def test_a_route_leads_round_the_wall_over_free_cells(folder, tmp_path):
    picture, across = tmp_path / "route.png", (1.5, 1.5, 0)
    answer = query(folder, "--nearest", "chair", "--from", *across, "--route", picture)
    assert (np.asarray(Image.open(picture)) == ROUTE).all(axis=2).sum() > 500
    waypoints = np.array(answer["route"])[:, :2]
    ends = across[:2], answer["objects"][0]["goal"][:2]
    np.testing.assert_allclose(waypoints[[0, -1]], ends, atol=0.01)
    with StoredMap(folder) as stored:
        grid, behind = stored.floor_plan(), stored.nearest("chair", START)
        waypoints = stored.route(behind, START).waypoints[:, :2]
    steps = np.linspace(waypoints[:-1], waypoints[1:], 100).reshape(-1, 2)
    x, y = ((steps - grid.origin[:2]) // grid.resolution_m).astype(int).T
    assert steps[:, 1].max() > 0.95
    assert not binary_dilation(grid.occupancy == OCCUPIED, iterations=2)[y, x].any()
    assert np.mean(grid.occupancy[y, x] == FREE) > 0.98  # small unseen patches are drivable


def test_a_route_from_above_furniture_starts_on_the_floor_beside_it(folder, tmp_path):
    question = folder, "--nearest", "chair", "--from", -1.7, 0.4, 1.4
    x, y, _ = np.transpose(query(*question, "--by", "path")["route"])
    assert np.maximum(abs(x + 1.7), abs(y - 0.4)).min() > 0.3  # the chair reaches 0.2 m
    said = in_process("query", *question, "--route", tmp_path / "route.png").stdout
    assert "cannot stand there" in said


def test_walls_are_opaque_and_chairs_are_not(folder):
    plan = StoredMap(folder).floor_plan()
    x, y = (np.argwhere(plan.opaque)[:, ::-1] * plan.resolution_m + plan.origin[:2]).T
    assert np.count_nonzero((abs(x) < 0.15) & (abs(y) < 0.5)) >= 20
    assert not np.any((x > 0.25) & (x < 1.5) & (abs(y) < 1.7))


def test_a_finished_map_needs_no_grid_for_its_goals(folder, monkeypatch):
    monkeypatch.delattr(StoredMap, "_grid_layer")
    small, large = query(folder), query(folder, "--robot-radius", 0.3)
    assert small != large
    assert all(thing["goal"] for thing in small["objects"] + large["objects"])


def test_goals_follow_the_settings_of_an_export(folder, tmp_path):
    in_process("export", folder, "--out", tmp_path, "--format", "objects", "--robot-radius", 0.1)
    exported = json.loads((tmp_path / "objects.json").read_text())["objects"]
    assert exported == query(folder, "--robot-radius", 0.1)["objects"] != query(folder)["objects"]


def test_goals_follow_a_map_that_is_written_again(folder, tmp_path, monkeypatch):
    stored = StoredMap(path := shutil.copy(folder / "map.db", tmp_path))
    x, y, _ = stored.nearest("chair", (-2, 0, 0)).goal
    stored.floor_plan()
    in_the_way = box((x - 0.2, x + 0.2), (y - 0.2, y + 0.2), (0, 0.5))
    with mapped(seen_from([*SCENE, in_the_way], PATH[:2], first=20), stored.path) as resumed:
        resumed.save()
        moved = stored.nearest("chair", (-2, 0, 0)).goal
        assert np.hypot(moved[0] - x, moved[1] - y) > 0.4
        monkeypatch.delattr(StoredMap, "_grid_layer")
        assert StoredMap(path).info()["objects"] >= 2


@pytest.mark.parametrize("roll", [0, 40, 90, 180])
def test_a_thumbnail_is_upright_and_of_the_object(roll):
    scene = [*room(), box((1.5, 1.7), (-0.15, 0.15), (0, 0.8), CHAIR)]
    pose = camera_pose(-0.5, 0, 0.8, down=10, roll=roll)
    (view := labelled(scene, pose)).frame.rgb[:] = 0
    heights = view.frame.camera.back_project(view.frame.depth) @ pose[2, :3] + pose[2, 3]
    is_chair = view.probabilities.argmax(axis=-1) == CHAIR - 1
    view.frame.rgb[is_chair & (heights > 0.4), 0] = view.frame.rgb[is_chair, 2] = 255
    with mapped([(view, pose)] * 3) as semantic_map:
        store_up(semantic_map.file, Up(Z, SURE))
        semantic_map.flush()
        with semantic_map.stored() as stored:
            red, _, blue = np.moveaxis(stored.thumbnail(*stored.objects("chair")) > 127, -1, 0)
    assert blue.shape[0] > 1.5 * blue.shape[1]
    assert 0.25 < blue.mean() < 0.7
    assert not blue[[0, -1]].any()
    assert np.nonzero(red)[0].mean() < 0.4 * len(red)


def test_an_object_is_written_without_harm_to_other_files(folder, tmp_path):
    chair = (stored := StoredMap(folder)).nearest("chair", START)
    points, picture = tmp_path / "chair.ply", tmp_path / "chair.png"
    question = folder, "--id", chair.id, "--points", points, "--thumbnail", picture
    assert query(*question)["objects"][0]["goal"] == list(chair.goal)
    assert len(read_vertices(points)) == len(stored.voxels_of(chair)) > 50
    assert np.array_equal(Image.open(picture), stored.thumbnail(chair))
    query(*question, "--overwrite")
    refusals = {
        "--overwrite": question[1:],
        "no object 99": ("--id", 99),
        "with --id": ("--points", tmp_path / "other.ply"),
        "ends in .ply": ("--id", chair.id, "--points", folder / "map.db", "--overwrite"),
        "Ask one thing": ("--rooms", "--nearest", "chair"),
        "need --nearest": ("--by", "path"),
        "was not written": ("--nearest", "bed", "--route", tmp_path / "b.png"),
        "measures by path": ("--nearest", "chair", "--by", "line", "--route", tmp_path / "a.png"),
    }
    for words, options in refusals.items():
        with pytest.raises(InputError, match=words):
            query(folder, *options)
