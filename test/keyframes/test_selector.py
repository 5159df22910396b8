from dataclasses import replace

import cv2
import numpy as np
import pytest
from scenes import Sensor, box, camera_pose, covered, film, room

from pvmap.errors import InputError
from pvmap.io.images import write_image
from pvmap.keyframes.selector import KeyframeSelector
from pvmap.sensors.self_filter import SelfFilter
from pvmap.settings import KeyframeSettings, SensorSettings

ROOM, HERE = room(), camera_pose(left=30, down=20)
BY_MOTION = {"min_distance_m": 0.15, "min_turn_deg": 10, "min_new_view": 1}


def selected(frames, path, **settings):
    selector = KeyframeSelector(KeyframeSettings(**BY_MOTION | settings))
    return [i for i, pair in enumerate(zip(frames, path, strict=True)) if selector.select(*pair)]


def blurred(frame):
    return replace(frame, rgb=cv2.blur(frame.rgb, (9, 1)))


def test_a_still_camera_gives_no_keyframe_for_noise_holes_or_exposure():
    frames, random = Sensor(noise=0.003).film(ROOM, [HERE] * 20), np.random.default_rng(0)
    for frame in frames:
        frame.depth[random.random(frame.depth.shape) < 0.1] = 0
    frames[10:] = [replace(frame, rgb=frame.rgb // 2) for frame in frames[10:]]
    assert selected(frames, [HERE] * 20, min_new_view=0.01) == [0]


@pytest.mark.parametrize("appears", [True, False])
def test_a_still_camera_looks_twice_when_the_scene_changes(appears):
    scenes = [ROOM, [*ROOM, box((1.2, 1.5), (0.6, 0.9), (0, 0.3))]][:: 1 if appears else -1]
    frames = film(scenes[0], [HERE] * 8) + film(scenes[1], [HERE] * 8, first=8)
    assert selected(frames, [HERE] * 16) == [0, 8, 12]


def test_a_creeping_robot_looks_twice_within_a_second_at_a_new_obstacle():
    path, crate = (
        [camera_pose(0.01 * i, down=20) for i in range(18)],
        box((1.5, 1.8), (0, 0.3), (0, 0.3)),
    )
    frames = film(ROOM, path[:6]) + film([*ROOM, crate], path[6:], first=6)
    assert selected(frames, path) == [0, 6, 10]
    assert selected(film([*ROOM, crate], path), path) == [0, 15]


def test_small_steps_add_up_from_the_last_keyframe():
    path = [camera_pose(0.04 * step) for step in range(10)]
    assert selected(film(ROOM, path), path) == [0, 4, 8]


def test_close_to_a_wall_a_short_way_brings_a_new_view():
    path = [camera_pose(1.75, 0.02 * step) for step in range(12)]
    assert selected(film(ROOM, path), path, min_distance_m=1, min_new_view=0.12) == [0, 6]


def test_a_blurred_frame_is_passed_over_but_not_for_ever():
    path = [camera_pose(left=3 * step) for step in range(14)]
    frames = film(ROOM, path)
    assert selected(frames, path) == [0, 4, 8, 12]
    frames[4], frames[6:] = blurred(frames[4]), map(blurred, frames[6:])
    assert selected(frames, path) == [0, 5, 12]


def test_a_covered_lens_gives_no_keyframe():
    assert selected(map(covered, film(ROOM, [HERE])), [HERE]) == []


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.full((100, 100), 255), "another shape"),
        (np.ones((240, 320)), "must be white"),
        (film(ROOM, [HERE])[0].rgb, "must be white"),
    ],
)
def test_a_mask_that_cannot_be_meant_is_refused(tmp_path, image, cause):
    write_image(tmp_path / "mask.png", image.astype(np.uint8))
    with pytest.raises(InputError, match=cause):
        SelfFilter(SensorSettings(mask=str(tmp_path / "mask.png"))).blocked(*film(ROOM, [HERE]))


def test_a_second_sweep_over_known_ground_needs_fewer_keyframes():
    path = [camera_pose(left=left, down=15) for left in (*range(0, 90, 3), *range(90, 0, -3))]
    chosen = np.array(selected(film(ROOM, path), path, min_turn_deg=40, min_new_view=0.12))
    assert np.sum(chosen <= 30) > 2 * np.sum(chosen > 30) > 0


def test_a_restored_selector_knows_the_same_ground():
    path = [camera_pose(left=left, down=15) for left in (*range(0, 60, 4), *range(60, -30, -4))]
    views, first, second = (
        list(zip(film(ROOM, path), path, strict=True)),
        *(KeyframeSelector() for _ in range(2)),
    )
    for view in views[:15]:
        first.select(*view)
    second.restore(first.state())
    choices = [[bool(each.select(*view)) for view in views[15:]] for each in (first, second)]
    assert choices[0] == choices[1]
    assert any(choices[0])


def test_a_camera_that_parks_short_of_a_keyframe_notices_a_change_too():
    path = [camera_pose(-0.06, left=30, down=20), *[HERE] * 29]
    with_box = [*ROOM, box((1.2, 1.5), (0.6, 0.9), (0, 0.3))]
    frames = film(with_box, path[:20]) + film(ROOM, path[20:], first=20)
    assert selected(frames, path)[-2:] == [20, 24]
