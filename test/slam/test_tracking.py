from dataclasses import replace

import cv2
import numpy as np
import pytest
from scenes import BOX, CAMERA, FLOOR, PERSON, TABLE, Sensor, box, camera_pose, film, room
from slam.runs import Run, assert_follows, errors

from pvmap.common.meter import BARE
from pvmap.geometry.camera import Camera
from pvmap.geometry.poses import transform

ROOM, BARE_ROOM = room(), room(textured=False)
INTO_CORNER = [
    camera_pose(0.02 * i, -0.015 * i, 1.2 + 0.01 * i, left=40 + 1.5 * i, down=20 - 0.5 * i, roll=i)
    for i in range(10)
]
ALONG_WALL = [camera_pose(0.6, 0.03 * i, 1.2 + 0.01 * i, roll=i) for i in range(10)]


@pytest.mark.parametrize(
    ("scene", "path"),
    [(ROOM, INTO_CORNER), (ROOM, ALONG_WALL), (BARE_ROOM, INTO_CORNER)],
    ids=["corner", "flat poster", "bare corner"],
)
def test_known_motion_is_recovered(scene, path):
    run = Run(film(scene, path))
    assert_follows(run.poses, path)
    assert set(run.states) == {"tracking"}


def test_tracking_does_not_start_in_front_of_a_bare_wall():
    assert set(Run(film(BARE_ROOM, ALONG_WALL[:3])).states) == {"lost"}


def test_a_bare_wall_is_coasted_over_briefly_and_then_is_lost():
    path = [camera_pose(0.5, 0.5, left=45 - 4 * i, down=25 - 2.2 * i) for i in range(15)]
    run = Run(film(BARE_ROOM, path))
    assert list(dict.fromkeys(run.states)) == ["tracking", "carried", "lost"]
    assert run.states.count("carried") <= 5
    end = run.states.index("lost")
    assert_follows(run.poses[:end], path[:end], metres=0.05, degrees=3)


@pytest.mark.parametrize("start", [ALONG_WALL[0], INTO_CORNER[0]], ids=["wall", "corner"])
def test_steps_of_30_cm_and_20_degrees_do_not_lose_track(start):
    steps = [camera_pose(), camera_pose(y=0.3, left=20), camera_pose(-0.2, z=1.42, down=20)]
    path = [start @ np.linalg.inv(camera_pose()) @ steps[i] for i in (0, 1, 0, 2, 0)]
    assert_follows(Run(film(ROOM, path)).odometry, path)


def test_faint_texture_is_enough_for_a_long_step():
    path = [ALONG_WALL[0], camera_pose(0.6, 0.3, left=20)]
    frames = [replace(f, rgb=120 + f.rgb // 10) for f in film(ROOM, path)]
    assert_follows(Run(frames).poses, path, metres=0.02, degrees=0.6)


@pytest.mark.parametrize("holes", ["one side", "scattered"])
def test_half_the_depth_missing_does_not_lose_track(holes):
    random, frames = np.random.default_rng(0), film(ROOM, INTO_CORNER)
    for frame in frames:
        side = np.indices(frame.depth.shape)[1] < CAMERA.width / 2
        frame.depth[side if holes == "one side" else random.random(side.shape) < 0.5] = 0
    assert_follows(Run(frames).poses, INTO_CORNER)


@pytest.mark.parametrize(
    ("distance_m", "sideways_m"),
    [
        (1.0, 0.02 * np.arange(20)),
        (1.0, 0.005 * np.arange(20)),
        (1.0, 0.1 * np.arange(10)),
        (1.0, 0.1 * np.arange(-9, 9)),
        (0.7, 0.03 * np.arange(-25, 20)),
    ],
    ids=["creeping off", "swaying", "walking off", "crossing", "filling half the view"],
)
def test_a_passer_by_does_not_drag_the_pose(distance_m, sideways_m):
    path = [camera_pose(y=-0.005 * i, left=0.3 * i, down=10) for i in range(len(sideways_m))]
    people = (
        box((distance_m, distance_m + 0.2), (y - 0.2, y + 0.2), (0, 1.8), PERSON)
        for y in sideways_m
    )
    frames = [film([*ROOM, person], [path[i]], i)[0] for i, person in enumerate(people)]
    assert_follows(Run(frames).poses, path)


def test_a_change_of_exposure_does_not_move_the_pose():
    frames = film(ROOM, ALONG_WALL)
    frames[5:] = [replace(frame, rgb=frame.rgb // 2) for frame in frames[5:]]
    assert_follows(Run(frames).poses, ALONG_WALL)


@pytest.mark.parametrize("readings", [0, 1, 200])
def test_a_start_with_next_to_no_depth_does_not_fix_the_origin(readings):
    frames = film(ROOM, INTO_CORNER[:3])
    frames[0].depth.flat[readings:] = 0
    first, second, _ = Run(frames).odometry
    assert first is None
    assert np.array_equal(second[:2, 3], [0, 0])


@pytest.mark.parametrize(("down", "roll"), [(30, 12), (65, 0), (10, -30)])
def test_a_tilted_start_gives_a_level_map_with_its_floor_at_zero(down, roll):
    truth = camera_pose(0.4, 0.4, left=40, down=down, roll=roll)
    path = [truth, *(camera_pose(0.4, 0.4, left=40, down=down + i, roll=roll) for i in (8, 16))]
    pose = Run(film(ROOM, path)).poses[0]
    assert pose[2, :3] @ truth[2, :3] > np.cos(np.radians(1))
    assert pose[2, 3] == pytest.approx(1.2, abs=0.02)


def test_a_table_passes_for_the_floor_only_until_the_floor_is_seen():
    scene = [*ROOM, box((0.2, 2), (-1.2, 1.2), (0, 0.75), TABLE)]
    path = [camera_pose(0.5, left=8 * i, down=35) for i in range(14)]
    run = Run(film(scene, path))
    assert run.odometry[0][2, 3] == pytest.approx(0.45, abs=0.02)
    assert [pose[2, 3] for pose in run.poses] == pytest.approx([1.2] * len(path), abs=0.02)


def test_repeated_and_falling_stamps_do_not_upset_the_prediction():
    frames = [replace(f, stamp_ns=5 - i // 2) for i, f in enumerate(film(ROOM, INTO_CORNER))]
    assert_follows(Run(frames).odometry, INTO_CORNER)


@pytest.mark.parametrize(
    ("width", "height", "depth_step"),
    [(640, 480, 1), (640, 480, 2), (848, 480, 1), (960, 540, 1), (1280, 720, 1), (320, 240, 2)],
)
def test_no_image_size_bends_the_motion(width, height, depth_step):
    camera = Camera(width, height, 0.8 * width, 0.8 * width, width / 2, height / 2)
    path = INTO_CORNER[::4]
    frames = Sensor(camera).film(ROOM, path)
    frames = [replace(f, depth=f.depth[::depth_step, ::depth_step]) for f in frames]
    assert_follows(Run(frames).poses, path)


def test_covariance_covers_the_error_and_grows_with_the_path():
    path = [camera_pose(left=6 * i, down=15) for i in range(25)]
    run = Run(Sensor(noise=0.004).film(ROOM, path))
    for covariance in run.estimates[-1].covariance, run.estimates[-1].step_covariance:
        assert np.allclose(covariance, covariance.T)
        assert np.linalg.eigvalsh(covariance).min() > 0
    sigmas_m = np.sqrt([np.trace(estimate.covariance[:3, :3]) for estimate in run.estimates])
    assert 2 * sigmas_m[1] < sigmas_m[-1] < 0.05
    assert (errors(run.odometry, path)[:, 0] < 3 * sigmas_m).all()


def test_a_bare_cabinet_on_a_bare_floor_is_not_taken_for_a_mover():
    scene = [box((-5, 5), (-5, 5), (-0.1, 0), FLOOR, 0), box((-0.4, 0.4), (-0.25, 0.25), (0, 0.8))]
    turns = np.radians(np.arange(140, 220, 2))
    path = [camera_pose(-1.3 * np.cos(a), -1.3 * np.sin(a), 1.35, np.degrees(a), 35) for a in turns]
    v, u = np.indices((240, 320))
    vignette, frames = 1 - ((u - 160) ** 2 + (v - 120) ** 2) / 400**2, []
    for index, pose in enumerate(path):
        frame, labels = Sensor().shoot(scene, pose, index)
        x, _, z = np.moveaxis(transform(pose, frame.points), 2, 0)
        grey = np.select([labels != BOX, z > 0.79, np.abs(x) > 0.39], [90, 200, 150], 170)
        grey = cv2.GaussianBlur(grey * vignette, (3, 3), 0.7).astype(np.uint8)
        depth = frame.depth * (frame.depth < 3.5)
        frames.append(replace(frame, rgb=np.dstack(3 * [grey]), depth=depth))
    run = Run(frames)
    assert_follows(run.poses, path, metres=0.05, degrees=2)
    assert run.slam.counts[BARE] > run.slam.counts["anchors"] / 2
