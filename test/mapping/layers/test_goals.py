"""Goals and paths on grids that are drawn here, with cells of 5 cm."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import camera_pose
from scipy.spatial.transform import Rotation

from pvmap.errors import InputError
from pvmap.geometry.frustum import Frustum
from pvmap.geometry.poses import make_pose
from pvmap.mapping.layers.grid import FREE, OCCUPIED, UNKNOWN, Grid
from pvmap.mapping.layers.objects.best_view import Viewpoints
from pvmap.mapping.layers.objects.goals import path_lengths_m, with_goals
from pvmap.mapping.layers.objects.records import MapObject, Objects, OrientedBox
from pvmap.mapping.store.keyframe import Keyframe


def cells(x, y):
    return np.s_[round(20 * y[0]) : round(20 * y[1]), round(20 * x[0]) : round(20 * x[1])]


def two_rooms(*furniture, door_m=1.0):
    """Of 4 x 4 m, with a wall of one cell at x = 4, and a door at its upper end."""
    occupancy, opaque = np.full((80, 160), FREE, np.int8), np.ones((80, 160), bool)
    opaque[1:-1, 1:-1] = False
    opaque[cells((4, 4.05), (0, 3.95 - door_m))] = True
    occupancy[opaque] = OCCUPIED
    for x, y in furniture:
        occupancy[cells(x, y)] = OCCUPIED
    return Grid(0.05, (0, 0, 0), occupancy, np.full_like(occupancy, UNKNOWN), opaque)


def thing(x, y, size=(0.4, 0.4), degrees=0, z=0.5, id=1, keyframe=0):
    pose, size = make_pose((x, y, z), Rotation.from_euler("z", degrees, degrees=True)), (*size, 0.5)
    boxes = {"centre": (x, y, z), "size": size, "box": OrientedBox.at(pose, size)}
    return MapObject(id=id, label=5, name="chair", confidence=1, keyframe=keyframe, **boxes)


def cameras(*poses, depths_mm=(5000, 5000, 5000)):
    frustum = Frustum(-0.6, 0.6, -0.5, 0.5, 5)
    return Viewpoints(
        Keyframe(id, 0, 0, np.full((12, 16), depths_mm[id]), frustum, pose)
        for id, pose in enumerate(poses)
    )


def goal_of(one, *grids, seen_from=((2, 3),), radius_m=0.2):
    viewpoints = cameras(*(camera_pose(*place) for place in seen_from))
    return with_goals(Objects(objects=(one,)), grids, viewpoints, radius_m).objects[0].goal


def test_a_goal_faces_the_long_open_side_squarely():
    grid = two_rooms(((1, 3), (0, 0.9)))
    assert goal_of(thing(2, 0.45, (2, 0.9)), grid) == pytest.approx((2, 1.45, -np.pi / 2), abs=0.06)
    x, y, yaw = goal_of(thing(2, 2, (1, 0.4), 30), two_rooms())
    assert (np.hypot(x - 2, y - 2), yaw) == pytest.approx((0.75, np.radians(-60)), abs=0.06)


@pytest.mark.parametrize(
    "one", [thing(2, 2, (0.15, 0.15), z=0.9), thing(2.5, 2, z=0.3)], ids=["on", "under"]
)
def test_a_table_hides_nothing(one):
    x, y, _ = goal_of(one, two_rooms(((1, 3), (1.3, 2.7))))
    assert 0.2 < np.hypot(max(abs(x - 2) - 1, 0), max(abs(y - 2) - 0.7, 0)) < 0.5


@pytest.mark.parametrize(
    "one", [thing(4.02, 1, (0.6, 0.15), 90, z=1.5), thing(3.8, 1)], ids=["picture", "cushion"]
)
def test_a_goal_is_never_behind_a_wall(one):
    assert 2.4 < goal_of(one, two_rooms(((3, 4), (0, 2))))[0] < 2.8
    assert goal_of(one, two_rooms(((1.5, 4), (0, 2.9))), seen_from=[(1, 1)]) is None


def test_a_goal_is_where_the_robot_can_get_to():
    far, visited = thing(7, 1), [(2, 3), (6, 2)]
    narrow = two_rooms(door_m=0.6)
    assert goal_of(far, narrow, radius_m=0.2)
    assert goal_of(far, narrow, radius_m=0.35) is None
    assert goal_of(far, narrow, radius_m=0.35, seen_from=visited[1:])
    assert goal_of(far, narrow, radius_m=5) is goal_of(far) is None
    narrow.keepout[cells((4, 4.1), (3, 4))] = OCCUPIED
    assert goal_of(far, narrow, seen_from=visited) is None  # the other room is the larger


def test_a_pocket_that_the_camera_was_held_over_is_not_drivable():
    grid = two_rooms(((1, 3), (1, 3)))
    grid.occupancy[cells((1.5, 2.5), (1.5, 2.5))] = FREE
    assert goal_of(thing(2, 1.2), grid, seen_from=[(2, 2), (2, 2.1), (0.5, 0.5)])[1] < 0.8


def test_paths_go_round_walls_and_stay_on_their_storey():
    grids = [two_rooms(), replace(two_rooms(((0, 8), (0, 1.5))), origin=(0, 0, 3))]
    viewpoints = cameras(camera_pose(6, 1), camera_pose(6, 3, 4))
    things = thing(4.4, 0.5), thing(4.4, 0.5, z=3.5, id=2, keyframe=1)
    low, high = with_goals(Objects(objects=things), grids, viewpoints, 0.2).objects
    assert low.goal[1] < 1.5 < high.goal[1]

    def lengths_m(*start):
        return path_lengths_m([low, high], np.array(start), grids, viewpoints, 0.2)

    door = np.array([4.02, 3.15])
    around_m = np.linalg.norm(door - (3.95, 0.5)) + np.linalg.norm(door - low.goal[:2])
    assert lengths_m(3.95, 0.5, 0) == [pytest.approx(1.1 * around_m, rel=0.1), np.inf]
    assert lengths_m(*high.goal[:2], 3) == [np.inf, pytest.approx(0, abs=0.01)]
    with pytest.raises(InputError, match="No path starts"):
        lengths_m(-0.3, 1, 0)


def test_a_culled_keyframe_gives_way_to_one_that_shows_the_object():
    poses = camera_pose(down=20), camera_pose(0.5, down=20), camera_pose(1, left=180)
    assert cameras(*poses, depths_mm=(5000, 500, 5000)).of(thing(2, 0, keyframe=3))[0] == 0
