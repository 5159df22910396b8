"""What a finished map is good for."""

import json
import shutil

import numpy as np
import open3d
import pytest
import yaml
from mapping.maps import mapped, seen_from
from PIL import Image
from scenes import CHAIR, FLOOR, TABLE, WALL, box, camera_pose, room
from scipy.spatial.transform import Rotation
from support import in_process, read_vertices

from pvmap.errors import InputError
from pvmap.geometry.poses import make_pose
from pvmap.mapping.layers.grid import FREE, OCCUPIED, UNKNOWN
from pvmap.mapping.stored_map import StoredMap
from pvmap.settings import GridSettings

SCENE = [
    *room((-1, 4.5)),
    box((2.5, 2.6), (-2, -0.45), (0, 2.6), WALL),
    box((2.5, 2.6), (0.45, 2), (0, 2.6), WALL),
    box((2.5, 2.6), (-0.45, 0.45), (2, 2.6), WALL),  # over the doorway
    box((1.2, 2.0), (-1.6, -0.8), (0.7, 0.74), TABLE),
    box((1.5, 1.9), (0.6, 1.0), (0, 0.8), CHAIR),
    box((1.5, 1.9), (1.2, 1.6), (0, 0.8), CHAIR),
]
PATH = [
    *(camera_pose(x, 0, 1.5, left, 30) for x in (-0.3, 0.5) for left in (-35, 0, 35)),
    camera_pose(0.5, down=-10),
    camera_pose(1.4, 0, 1.5, down=45),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with mapped(seen_from(SCENE, PATH), tmp_path_factory.mktemp("map") / "map.db") as semantic_map:
        semantic_map.flush()
    return semantic_map.path.parent


@pytest.fixture(scope="module")
def exported(folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("export")
    run("export", folder, "--out", out, "--keepout", "table")
    return out


def run(*arguments):
    return in_process(*arguments).stdout


def test_two_chairs_keep_two_ids_as_the_map_grows_and_is_resumed(folder, tmp_path):
    chairs = sorted(StoredMap(folder).objects("chair"), key=lambda chair: chair.centre[1])
    assert np.array([chair.centre for chair in chairs]) == pytest.approx(
        np.array([[1.7, 0.8, 0.4], [1.7, 1.4, 0.4]]), abs=0.08
    )
    # A fused surface may reach a voxel or two beyond an outline.
    assert chairs[0].size == pytest.approx((0.4, 0.4, 0.8), abs=0.16)
    third = box((0.8, 1.1), (-0.1, 0.2), (0, 0.5), CHAIR)
    path = shutil.copy(folder / "map.db", tmp_path)
    with mapped(seen_from([*SCENE, third], PATH[:3]), tmp_path / "map.db") as resumed:
        resumed.flush()
    assert [StoredMap(path).nearest("chair", chair.centre).id for chair in chairs] == [
        c.id for c in chairs
    ]
    assert len(StoredMap(path).objects("Chair")) == 3


def test_the_grid_is_free_only_where_floor_was_seen(folder):
    plan = StoredMap(folder).floor_plan(GridSettings(keepout_classes="table"))

    def at(cells, x, y):
        return cells[int((y - plan.origin[1]) / 0.05), int((x - plan.origin[0]) / 0.05)]

    assert {at(plan.occupancy, x, 0.01) for x in np.arange(1.5, 2.9, 0.05)} == {FREE}  # the doorway
    assert at(plan.occupancy, 1.6, -1.2) == at(plan.occupancy, 2.51, 1.0) == OCCUPIED
    assert at(plan.occupancy, 3.0, 1.5) == at(plan.occupancy, 2.2, 1.5) == UNKNOWN
    assert (at(plan.keepout, 1.6, -1.2), at(plan.keepout, 1.6, -0.75)) == (OCCUPIED, OCCUPIED)
    assert at(plan.keepout, 1.6, 0.8) == UNKNOWN


@pytest.mark.parametrize(
    ("point", "occupancy"),
    [((1.2, 0, 0.7), "free"), ((1.52, 0.8, 0.4), "occupied"), ((3.0, 1.5, 0.7), "unknown")],
)
def test_a_point_is_free_or_occupied_or_unknown(folder, point, occupancy):
    assert StoredMap(folder).occupancy(point) == occupancy
    assert json.loads(run("query", folder, "--at", *point, "--json"))["occupancy"] == occupancy


def test_a_map_that_is_not_level_gives_no_grid():
    tilt = make_pose((0, 0, 0), Rotation.from_euler("x", 60, degrees=True))
    semantic_map = mapped(
        [(keyframe, tilt @ pose) for keyframe, pose in seen_from(SCENE, PATH[:3])]
    )
    with pytest.raises(InputError, match="not level"):
        semantic_map.stored().floor_plan()


def test_map_server_would_read_the_grid_back(folder, exported):
    plan = StoredMap(folder).floor_plan(GridSettings(keepout_classes="table"))
    for name, cells in (("grid", plan.occupancy), ("keepout", plan.keepout)):
        about = yaml.safe_load((exported / f"{name}.yaml").read_text())
        darkness = 1 - np.array(Image.open(exported / about["image"]))[::-1] / 255
        kinds = [darkness > about["occupied_thresh"], darkness < about["free_thresh"]]
        assert np.array_equal(np.select(kinds, [OCCUPIED, FREE], UNKNOWN), cells)
        assert (about["origin"], about["resolution"]) == ([*plan.origin[:2], 0], 0.05)


def test_open3d_reads_the_clouds_and_the_mesh(folder, exported):
    voxels = StoredMap(folder).voxels()
    for name in ("map.ply", "map.pcd"):
        cloud = open3d.t.io.read_point_cloud(str(exported / name)).point
        np.testing.assert_array_equal(cloud.positions.numpy(), voxels.centres)
        np.testing.assert_array_equal(cloud.colors.numpy(), voxels.colours)
        np.testing.assert_array_equal(cloud.label.numpy()[:, 0], voxels.labels)
        np.testing.assert_array_equal(cloud.object.numpy()[:, 0], voxels.objects)
    assert (
        " ".join(read_vertices(exported / "map.ply").dtype.names)
        == "x y z red green blue label confidence object"
    )
    assert open3d.io.read_triangle_mesh(str(exported / "mesh.ply")).get_surface_area() > 15
    vertices = read_vertices(exported / "mesh.ply")
    assert np.percentile(np.abs(vertices["z"][vertices["label"] == FLOOR]), 90) < 0.03
    assert json.loads((exported / "objects.json").read_text())["version"] == 1


def test_an_overview_is_coarsened_only_as_far_as_needed(folder):
    stored = StoredMap(folder)
    voxels = len(stored.voxels())
    assert stored.overview(voxels)[1] == 0.05
    coarse, cube_m = stored.overview(voxels - 1)
    assert (cube_m, voxels / 8 < len(coarse) < voxels / 2) == (0.1, True)


def test_the_commands_answer_in_words_and_in_json(folder):
    def answer(*question):
        run("query", folder, *question)
        return json.loads(run("query", folder, *question, "--json"))

    nearest = answer("--nearest", "chair", "--from", 1.7, 1.9, 0.4)
    assert (nearest["objects"][0]["centre"][1], nearest["distance_m"]) == pytest.approx(
        (1.4, 0.3), abs=0.11
    )
    assert answer("--at", 1.6, -1.2, 0.75)["voxel"]["name"] == "table"
    assert answer("--at", 0, 0, 1)["voxel"] is None
    inside = answer("--box", 2.2, -0.7, 1, 1, -1.7, 0.5)
    assert ([thing["name"] for thing in inside["objects"]], list(inside["classes"])) == (
        ["table"],
        ["table"],
    )
    assert "No such object" in run("query", folder, "--nearest", "bed")
    assert "8 keyframes" in run("info", folder / "map.db")
    with pytest.raises(InputError, match="nearest is 'chair'"):
        run("query", folder, "--nearest", "chiar")


def test_exporting_and_viewing_replace_nothing_unasked(folder, exported):
    run("view", folder, "--save", exported / "map.rrd")
    assert (exported / "map.rrd").stat().st_size > 50_000
    for command in (
        ["view", folder, "--save", exported / "map.rrd"],
        ["export", folder, "--out", exported],
    ):
        with pytest.raises(InputError, match="--overwrite"):
            run(*command)
