"""A map is right however the camera is mounted, or the run says why not."""

from dataclasses import replace

import numpy as np
import pytest
from mapping.maps import mapped, seen_from
from scenes import FLOOR, box, camera_pose, film, rolled, room
from support import in_process, pvmap, read_vertices, report_in, same_labels_nearby, write_recording

from pvmap.errors import InputError
from pvmap.geometry.up import LEVELLED, SENSED, Up, Z, degrees_between
from pvmap.io.stamped_lists import read_trajectory
from pvmap.mapping.stored_map import StoredMap
from pvmap.networks.image_up.upright_view import UprightView, roll_of
from pvmap.settings import GridSettings
from pvmap.simulation.demo_room import DemoRoom
from pvmap.slam.system import Slam

QUICK = ("--model", "fast", "--voxel-size", 0.05)


def record(folder, path, world=None):
    """The room along this path. Its true poses may be written in another frame."""
    demo = DemoRoom(len(path))
    demo.trajectory.poses = path
    views = [demo.view(index) for index in range(len(path))]
    return write_recording(
        folder, [v if world is None else replace(v, pose=world @ v.pose) for v in views]
    )


def turning(down=20, roll=0):
    return [camera_pose(0.5, -0.3, 1.4, 190 - 7 * step, down, roll) for step in range(12)]


def up_by_slam(recording, out):
    """The true up, in the map's frame."""
    found, truth = (
        read_trajectory(f) for f in (out / "trajectory.txt", recording / "groundtruth.txt")
    )
    return found.poses[-1][:3, :3] @ truth.at(found.stamps_ns[-1])[2, :3]


@pytest.mark.parametrize(
    "path",
    [
        turning(roll=90),
        turning(roll=180),
        turning(roll=-125),
        turning(down=-30),
        [camera_pose(-0.9 + 0.12 * step, 0.4, 2.1, left=30, down=90) for step in range(14)],
    ],
    ids=["on its side", "upside down", "askew", "looking up", "straight down"],
)
def test_slam_levels_the_map_by_the_scene(tmp_path, path):
    in_process("map", recording := record(tmp_path / "in", path), "--out", tmp_path, *QUICK)
    assert degrees_between(up_by_slam(recording, tmp_path), Z) < 3
    assert report_in(tmp_path)["up"] == [0, 0, 1]
    vertices = read_vertices(tmp_path / "map.ply")
    if path[0][2, 2] < 0:
        assert np.percentile(np.abs(vertices["z"][vertices["label"] == FLOOR]), 80) < 0.06
    else:
        assert "No floor has been seen" in " ".join(report_in(tmp_path)["notes"])


def test_the_nodes_level_it_too(tmp_path):
    recording = record(tmp_path / "in", turning(roll=180))
    pvmap("live", recording, "--out", tmp_path, "--rate", 0.4, *QUICK)
    assert degrees_between(up_by_slam(recording, tmp_path), Z) < 3
    assert degrees_between(StoredMap(tmp_path).up().direction, Z) < 3
    assert abs(StoredMap(tmp_path).storeys()[0]) < 0.06


def with_true_poses(folder, path, world=None):
    recording = record(folder / "in", path, world)
    in_process("map", recording, "--poses", recording / "groundtruth.txt", "--out", folder, *QUICK)
    return folder


@pytest.fixture(scope="module")
def upright(tmp_path_factory):
    return with_true_poses(tmp_path_factory.mktemp("upright"), turning())


@pytest.mark.parametrize("roll", [50, 180, 270])
def test_a_rolled_camera_gives_the_upright_ones_labels(upright, tmp_path, roll):
    ours, theirs = with_true_poses(tmp_path, turning(roll=roll)) / "map.ply", upright / "map.ply"
    voxels = [StoredMap(file.parent).voxels() for file in (ours, theirs)]
    labels, _ = voxels[1].labels_at(voxels[0].centres, 0.05)
    assert np.mean(labels[labels > 0] == voxels[0].labels[labels > 0]) > 0.85
    assert same_labels_nearby(ours, theirs, 0.05) > 0.6 and not report_in(tmp_path)["notes"]


@pytest.mark.parametrize(
    "world", [np.diag([1.0, -1, -1, 1]), np.linalg.inv(turning()[0])], ids=["z down", "optical"]
)
def test_a_map_in_another_frame_knows_its_up_and_exports_no_wrong_grid(upright, tmp_path, world):
    stored = StoredMap(with_true_poses(tmp_path, turning(), world))
    assert degrees_between(stored.up().direction, world[:3, 2]) < 3
    assert "not level: up is" in report_in(tmp_path)["notes"][0]
    voxels = stored.voxels()
    labels, _ = (
        StoredMap(upright).voxels().labels_at((voxels.centres - world[:3, 3]) @ world[:3, :3], 0.05)
    )
    assert np.mean(labels[labels > 0] == voxels.labels[labels > 0]) > 0.9
    (tmp_path / "settings.yaml").write_text("grid: {find_floor: false}")
    formats = ("--format", "nav2", "--format", "objects", "--config", tmp_path / "settings.yaml")
    with pytest.raises(InputError, match="not level"):
        in_process("export", tmp_path, "--out", tmp_path / "export", *formats)
    assert [file.name for file in tmp_path.glob("export/[go]*")] == ["objects.json"]


def test_a_bed_is_not_taken_for_the_floor(tmp_path):
    path = [camera_pose(-1.2, 0.6 + 0.03 * step, 1.1, left=180, down=22) for step in range(6)]
    in_process("map", record(tmp_path / "in", path), "--out", tmp_path, *QUICK)
    assert "need not be the floor" in " ".join(report_in(tmp_path)["notes"])
    with pytest.raises(InputError, match="No floor has been seen"):
        StoredMap(tmp_path).floor_plan()


@pytest.mark.parametrize("roll", [45, 90, 135, 180, 270])
def test_a_picture_is_turned_upright_and_its_answer_back(room_views, roll):
    view = room_views[0]
    frame, pose = rolled(view.frame, view.pose, roll)
    turned = UprightView(replace(frame, up=Up(pose[2, :3], LEVELLED)), roll_of(pose[2, :3]))
    np.testing.assert_allclose(turned.frame.up.direction, view.pose[2, :3], atol=1e-6)
    back = turned.turned_back(turned.frame.depth)
    rows, columns = (np.linspace(0.5, n - 0.5, 9)[1:-1] / n for n in (9, 9))
    ours, theirs = (
        image[np.ix_((rows * len(image)).astype(int), (columns * image.shape[1]).astype(int))]
        for image in (back, frame.depth)
    )
    assert np.median(np.abs(ours - theirs)) < 0.02
    assert roll % 90 or np.array_equal(turned.frame.rgb, view.frame.rgb)


def test_up_that_is_a_guess_gives_no_grid_unless_the_user_vouches_for_it():
    (view, pose), *_ = seen_from(room(), [camera_pose(down=40)])
    view = replace(view, frame=replace(view.frame, up=Up(pose[2, :3], 1.0)))
    with mapped([(view, pose)]) as semantic_map, semantic_map.stored() as stored:
        with pytest.raises(InputError, match="only a guess"):
            stored.floor_plan()
        assert (stored.floor_plan(GridSettings(find_floor=False)).occupancy == 0).any()


def test_a_patch_of_wall_is_not_taken_for_the_floor():
    scene = [*room(), box((1.95, 2), (-0.4, 0.4), (0.2, 0.45), FLOOR)]
    with (
        mapped(seen_from(scene, [camera_pose(z=1.1)]), voxel_size_m=0.025) as semantic_map,
        pytest.raises(InputError, match="No floor"),
    ):
        semantic_map.stored().floor_plan()


def test_a_tilted_map_from_before_up_was_stored_keeps_its_tilt_when_slam_resumes_it(tmp_path):
    tilt = camera_pose(z=0, roll=15) @ np.linalg.inv(camera_pose(z=0))
    views = [
        (v, tilt @ p) for v, p in seen_from(room(), [camera_pose(down=25), camera_pose(left=30)])
    ]
    with mapped(views[:1], tmp_path / "map.db") as old:
        old.save()
    view, pose = views[1]
    echo = replace(view.frame, up=Up(pose[:3, :3].T @ tilt[:3, 2], LEVELLED))
    with mapped([(replace(view, frame=echo), pose)], tmp_path / "map.db") as resumed:
        assert degrees_between(resumed.stored().up().direction, tilt[:3, 2]) < 1


def test_one_view_does_not_tilt_the_up_that_tf_tells():
    pose, slam = camera_pose(down=20), Slam()
    (frame,) = film(room(), [pose @ np.linalg.inv(camera_pose(z=0)) @ camera_pose(z=0, down=6)])
    slam.track(replace(frame, up=Up(pose[2, :3], SENSED)))
    slam.finish()
    np.testing.assert_allclose(slam.corrections.T_map_camera[0, 2, :3], pose[2, :3], atol=1e-6)
