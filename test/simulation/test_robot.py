import numpy as np
import pytest

from pvmap.simulation import materials
from pvmap.simulation.flat import Flat
from pvmap.simulation.materials import Part
from pvmap.simulation.pieces import shell
from pvmap.simulation.robot import RADIUS_M, Obstacles, Robot, planar_pose
from pvmap.simulation.shapes import box
from pvmap.simulation.tour import tour

STEP_S = 0.05


def robot_before(*heights_m):
    """Returns a robot that faces a bar 1 m ahead, and a wall 3 m ahead."""
    room = shell((-1, 3), (-1, 1), 2.4, materials.WALL_PAINT, materials.FLOOR_BOARDS)
    bar = Part("table", materials.OAK, box((1, 1.05), (-1, 1), heights_m))
    return Robot(Obstacles([*room, bar]), np.zeros(3), seed=0)


@pytest.mark.parametrize(
    ("heights_m", "stops_at_m"),
    [((0, 0.05), 1), ((0.3, 0.35), 1), ((0, 0.012), 3), ((0.7, 0.75), 3)],
    ids=["sill", "low table", "rug", "table"],
)
def test_what_is_in_the_way_stops_the_robot_and_counts_once(heights_m, stops_at_m):
    robot = robot_before(*heights_m)
    for _ in range(200):
        robot.drive((0.5, 0), STEP_S)
    assert robot.pose[0] == pytest.approx(stops_at_m - RADIUS_M, abs=0.02)
    assert robot.bumps == 1


@pytest.mark.parametrize(("seed", "start"), [(1, "hall"), (3, "office")])
def test_the_tour_visits_each_room_without_a_bump_while_the_wheels_drift(seed, start):
    flat = Flat(seed)
    obstacles = Obstacles(flat.parts)
    robot, poses = Robot(obstacles, flat.start(start), seed), []
    for command in tour(robot, flat, start):
        robot.drive(command, STEP_S)
        poses.append(robot.pose)
    places = np.array(poses)[:, :2]
    for room in flat.rooms.values():
        assert all(np.linalg.norm(places - corner, axis=1).min() < 0.1 for corner in room.aisle)
    assert min(map(obstacles.clearance_m, poses)) > 0.15
    by_wheels = planar_pose(poses[0]) @ planar_pose(robot.odometry)
    assert 0.1 < np.linalg.norm(by_wheels[:2, 3] - robot.pose[:2]) < 5
