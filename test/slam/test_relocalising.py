"""Finding the camera in a stored map, and tracking it across wide steps."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import CABINET, box, camera_pose, film, rolled, room
from scipy.spatial.transform import Rotation
from slam.runs import Run, assert_follows, known

from pvmap.errors import InputError
from pvmap.geometry.poses import is_within, make_pose
from pvmap.slam.system import Slam


def furnished(x=0):
    return [*room((x - 2, x + 2)), box((x + 1.2, x + 1.9), (-0.5, 0.4), (0, 0.9), CABINET, 7)]


def mapped(scene, path):
    return known(list(zip(film(scene, path), path, strict=True)))


def looking_round(x=0):
    return [camera_pose(x, left=left, down=15) for left in range(-45, 46, 15)]


def located(known_map, frame, initial=None):
    """Returns the frame's pose in the map, or None. `initial` is x, y and a heading in degrees."""
    slam = Slam()
    slam.remember(known_map._replace(is_frozen=True))
    if initial:
        x, y, left = initial
        slam.set_initial_pose(make_pose((x, y, 0), Rotation.from_euler("z", left, degrees=True)))
    estimate = slam.track(frame)
    T_map_odom, piece = slam.corrections.at(frame.stamp_ns)
    return None if estimate is None or piece else T_map_odom @ estimate.T_odom_camera


@pytest.mark.parametrize("change", ["none", "dim and warm light", "upside down"])
def test_a_place_is_found_from_50_degrees_aside(change):
    pose = camera_pose(0.4, -1.4, 1.5, left=50, down=25)
    (frame,) = film(furnished(), [pose])
    if change == "dim and warm light":
        frame = replace(frame, rgb=(frame.rgb * np.array([0.5, 0.4, 0.3])).astype(np.uint8))
    elif change == "upside down":
        frame, pose = rolled(frame, pose, 180)
    found = located(mapped(furnished(), [camera_pose(down=15)]), frame)
    assert found is not None and is_within(found, pose, 0.02, 0.5)


def test_a_room_of_the_same_shape_but_other_patterns_gives_no_pose():
    other = [[*each[:7], each[7] + 50] for each in furnished()]
    known_map = mapped(furnished(), looking_round())
    assert all(located(known_map, frame) is None for frame in film(other, looking_round()[::2]))


def test_between_two_identical_rooms_only_an_initial_pose_decides():
    scene, pose = [*furnished(), *furnished(5)], camera_pose(5.2, 0.1, left=5, down=15)
    known_map, (frame,) = mapped(scene, looking_round() + looking_round(5)), film(scene, [pose])
    assert located(known_map, frame) is None
    assert is_within(located(known_map, frame, initial=(4.5, 0.6, 30)), pose, 0.02, 0.5)


def test_an_initial_pose_keeps_a_look_alike_room_apart_from_the_map():
    scene, slam = [*furnished(), *furnished(5)], Slam()
    slam.remember(mapped(scene, looking_round()))
    slam.set_initial_pose(make_pose((5, 0, 0), Rotation.identity()))
    frames = film(scene, [camera_pose(5, left=left, down=15) for left in range(0, 48, 6)])
    assert all(slam.track(frame) for frame in frames)
    slam.finish()
    assert slam.corrections.pieces.all()


@pytest.mark.parametrize("is_frozen", [False, True], ids=["mapping", "localising"])
def test_the_same_cabinet_in_another_room_does_not_put_the_camera_in_the_map(is_frozen):
    *shell, cabinet = furnished()
    other = [*([*each[:7], each[7] + 50] for each in shell), cabinet]
    path = [camera_pose(-0.3, z=0.9, left=left, down=20) for left in range(0, 60, 6)]
    known_map = mapped(furnished(), [camera_pose(0.55, z=0.6, down=10)])
    assert located(known_map, film(other, path[:1])[0]) is not None  # one view is fooled
    run = Run(film(other, path), known_map._replace(is_frozen=is_frozen))
    assert run.pieces.all() and run.states[-1] == "tracking"


def test_an_initial_pose_needs_a_map():
    with pytest.raises(InputError, match="stored map"):
        Slam().set_initial_pose(np.eye(4))


def test_steps_of_half_a_metre_and_35_degrees_a_second_apart_stay_one_piece():
    path = [camera_pose(0.25 * (-1) ** i, left=35 * i, down=15) for i in range(11)]
    frames = [replace(f, stamp_ns=i * 10**9) for i, f in enumerate(film(furnished(), path))]
    run = Run(frames)
    assert not run.pieces.any()
    assert_follows(run.poses, path, metres=0.02, degrees=0.5)
