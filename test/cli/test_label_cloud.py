import json
import shutil

import laspy
import numpy as np
import pytest
from pyproj import CRS
from support import in_process, read_vertices

from pvmap.errors import InputError
from pvmap.export.point_files import write_records
from pvmap.geometry.cloud import as_records
from pvmap.geometry.poses import transform
from pvmap.mapping.stored_map import StoredMap
from pvmap.networks.model_file import Model, read_cloud_model, write_model
from pvmap.semantics.classes import ClassTable

WALL, FLOOR, BED = 1, 2, 4
SPHERE_ALONE = "--no-views", "--no-map"


@pytest.fixture(scope="module")
def whole_room(room):
    """Points, colours and true labels from all round the walk."""
    parts = []
    for view in map(room.view, range(0, len(room), len(room) // 10)):
        seen = (view.frame.depth > 0) & (np.indices(view.frame.depth.shape) % 3 == 0).all(axis=0)
        step = len(view.labels) // len(seen)
        points = transform(view.pose, view.frame.points[seen])
        parts.append((points, view.frame.colours[seen], view.labels[::step, ::step][seen]))
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def written(path, points, colours=None):
    columns = dict(zip("xyz", points.T, strict=True))
    if colours is not None:
        columns |= dict(zip(("red", "green", "blue"), colours.T, strict=True))
    write_records(path, [as_records(columns)], len(points))
    return path


def test_a_whole_room_is_labelled_wherever_and_however_it_lies(whole_room, tmp_path):
    points, colours, truth = whole_room
    points[7] = np.nan
    clouds = {
        "room": (points, colours),
        "far": (points + np.array([654_321.5, 5_432_100.25, 300]), colours),
        "bare": (points, None),
        "black": (points, 0 * colours),
    }
    files = [written(tmp_path / f"{name}.ply", *cloud) for name, cloud in clouds.items()]
    in_process("label-cloud", *files, "--out", out := tmp_path / "out", *SPHERE_ALONE)
    optical = written(tmp_path / "optical.ply", points[:, [0, 2, 1]] * (1, -1, 1), colours)
    in_process("label-cloud", optical, "--up", "-y", "--out", out, *SPHERE_ALONE)

    labels = {file.stem: read_vertices(file)["label"] for file in out.iterdir()}
    for name, (given, _) in clouds.items():
        vertices = read_vertices(out / f"{name}.ply")
        np.testing.assert_array_equal(np.column_stack([vertices[axis] for axis in "xyz"]), given)
    for found in labels.values():
        assert np.flatnonzero(found == 0).tolist() == [7]
        assert all(np.mean(found[truth == id] == id) > 0.7 for id in (WALL, FLOOR, BED))
    assert (
        np.mean(labels["far"] == labels["room"])
        > 0.85
        < np.mean(labels["optical"] == labels["room"])
    )
    np.testing.assert_array_equal(labels["black"], labels["bare"])
    np.testing.assert_array_equal(read_vertices(out / "room.ply")["blue"], colours[:, 2])


def test_no_cloud_or_result_is_lost(tmp_path):
    cloud = written(tmp_path / "a.ply", np.eye(3))
    (tmp_path / "a.pcd").write_text("")
    (tmp_path / "room").mkdir()
    room = written(tmp_path / "room/a.ply", np.random.default_rng(0).uniform(0, 4, (2000, 3)))
    said = in_process("label-cloud", cloud, "--out", out := tmp_path / "out").stdout
    assert "form no surface" in said
    assert [file.name for file in out.iterdir()] == ["a.ply"]
    before = {file: file.read_bytes() for file in (cloud, out / "a.ply")}
    for arguments, cause in [
        ((cloud, "--out", tmp_path, "--overwrite"), "its own cloud"),
        ((out, "--out", tmp_path / "other"), "is a folder"),
        ((room, "--out", out, "--unit", "mm", "--overwrite"), "speck.*read in mm"),
        ((cloud, tmp_path / "a.pcd", "--out", out), "both be written"),
        ((cloud, "--out", out), "--overwrite"),
        ((tmp_path / "a.pcd", "--out", out, "--overwrite"), "a.pcd is damaged"),
        ((cloud, "--out", out, "--overwrite", "--model", "fast"), "not point clouds"),
    ]:
        with pytest.raises(InputError, match=cause):
            in_process("label-cloud", *arguments)
    assert all(file.read_bytes() == data for file, data in before.items())


def test_up_and_unit_are_found_declared_or_given(room_views, tmp_path):
    frame, pose = room_views[0].frame, room_views[0].pose
    optical = frame.points[frame.depth > 0][::7].astype(float)
    points = transform(pose, optical)
    las = laspy.create(point_format=6)
    las.header.add_crs(CRS("EPSG:2992+5703"))  # feet, with heights in metres
    las.header.scales = np.full(3, 1e-5)
    las.x, las.y, las.z = (points / (0.3048, 0.3048, 1)).T
    las.write(tmp_path / "declared.las")
    clouds = {"plain": points, "found": 100 * points[:, [1, 2, 0]], "tilted": optical}
    files = [written(tmp_path / f"{name}.ply", cloud) for name, cloud in clouds.items()]
    out = tmp_path / "out"
    options = "--out", out, *SPHERE_ALONE
    said = in_process("label-cloud", *files, tmp_path / "declared.las", *options).stdout
    assert "found.ply with y up, in cm\n" in said
    assert "declared.las declares ft, with z in m\n" in said
    given, up = written(tmp_path / "given.ply", optical / 0.0254), ",".join(map(str, pose[2, :3]))
    in_process("label-cloud", given, "--up", up, "--unit", "in", *options)

    plain = read_vertices(out / "plain.ply")["label"]
    for name in ("found", "tilted", "declared", "given"):
        assert np.mean(read_vertices(out / f"{name}.ply")["label"] == plain) > 0.8, name
    np.testing.assert_array_equal(read_vertices(out / "found.ply")["y"], 100 * points[:, 2])
    with pytest.raises(InputError, match=r"m apart.*read in m; --unit"):
        millimetres = written(tmp_path / "obeyed.ply", 1000 * points)
        in_process("label-cloud", millimetres, "--up", "z", "--unit", "m", "--out", out)


@pytest.fixture(scope="module")
def corner(room_views):
    """The points, colours and true labels of the bed and what is around it."""
    parts = []
    for view in room_views[:4:3]:
        frame, seen = view.frame, (view.frame.depth > 0) & (view.frame.depth < 3.5)
        points = frame.depth_camera.back_project(view.exact_depth)[seen]
        parts.append((transform(view.pose, points), frame.colours[seen], view.labels[seen]))
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def test_views_improve_the_labels_and_the_result_is_queried_like_a_map(corner, tmp_path):
    points, colours, truth = corner
    far = points + np.array([654_321.5, 5_432_100.25, 300])
    cloud, out = written(tmp_path / "map.ply", far, colours), tmp_path / "out"
    in_process("label-cloud", cloud, "--out", tmp_path / "alone", *SPHERE_ALONE)
    in_process("label-cloud", cloud, "--out", out, "--view-model", "default")
    alone, both = (read_vertices(each / "map.ply")["label"] for each in (tmp_path / "alone", out))
    assert np.mean(both != truth) < 0.8 * np.mean(alone != truth)

    (bed,) = json.loads(in_process("query", out, "--class", "bed", "--json").stdout)["objects"]
    T_map_cloud = np.array(json.loads((out / "map.map/report.json").read_text())["T_map_cloud"])
    true = transform(T_map_cloud, far[truth == BED])
    np.testing.assert_allclose(bed["centre"], (true.min(axis=0) + true.max(axis=0)) / 2, atol=0.25)
    with StoredMap(out) as stored:
        assert not stored.camera_poses()  # or the grid would be free wherever a view was taken


def test_a_cloud_without_colour_has_a_map_that_says_what_it_cannot_do(corner, tmp_path):
    cloud = written(tmp_path / "bare.ply", corner[0][corner[2] == BED])
    said = in_process("label-cloud", cloud, "--out", out := tmp_path / "out", "--up", "z").stdout
    assert "by its shape alone" in said
    assert json.loads(in_process("info", out, "--json").stdout)["voxels"] > 1000
    for command in ("query", out, "--text", "a red mug"), ("relabel", out):
        with pytest.raises(InputError, match="without colour"):
            in_process(*command)
    shutil.copytree(out / "bare.map", out / "other.map")
    with pytest.raises(InputError, match="maps of 2 clouds"):
        in_process("query", out)


def test_views_are_left_out_where_they_cannot_help(corner, tmp_path):
    def said(name, points, *options):
        colours = np.random.default_rng(0).integers(0, 256, points.shape, np.uint8)
        file = written(tmp_path / f"{name}.ply", points, colours)
        level = "--up", "z", "--unit", "m", "--out", tmp_path / "out"
        return in_process("label-cloud", file, *level, *options).stdout

    sphere, ground = read_cloud_model("sphere"), np.indices((40, 40, 1)).reshape(3, -1).T
    first, *rest = sphere.card.classes.classes
    classes = ClassTable(classes=(first.model_copy(update={"name": "fence"}), *rest))
    card = sphere.card.model_copy(update={"classes": classes})
    write_model(own := tmp_path / "own.safetensors", Model(card, sphere.weights))
    bed = corner[0][corner[2] == BED]
    assert said("road", ground * (1.0, 0.05, 0)).count("outdoors") == 2
    assert "too sparse" in said("sparse", 0.1 * ground, "--no-map")
    assert "views" not in said("own", bed, "--no-map", "--model", own).replace(str(tmp_path), "")
    assert "without views" in said("offline", bed, "--no-map", "--trunk", tmp_path)
    with pytest.raises(InputError, match="other classes"):
        said("forced", bed, "--model", own, "--views")
