"""Steers the robot through a flat by its true pose, as a person with a joystick would."""

import math
from collections.abc import Iterator

import numpy as np

from pvmap.simulation.flat import HALL, Flat, Place
from pvmap.simulation.robot import Robot

Commands = Iterator[tuple[float, float]]  # forward and turning speeds, one pair for each step

SPEED, TURNING_SPEED = 0.4, 0.8  # in metres and radians a second
GAIN = 4.0  # the speed for each metre or radian that is left
NEAR_M, NEAR_RAD = 0.05, 0.05


def tour(robot: Robot, flat: Flat, start: str) -> Commands:
    """Drives a lap of each room, looks around in its corners, and ends in the hall."""
    yield from look_around(robot)
    if start != HALL:
        yield from _leave(robot, flat.rooms[start])
    for room in flat.rooms.values():
        for point in room.entry:
            yield from _drive_to(robot, point)
        for corner in room.aisle[:3]:
            yield from _drive_to(robot, corner)
            yield from look_around(robot)
        yield from _leave(robot, room)


def look_around(robot: Robot) -> Commands:
    """Turns once on the spot."""
    yaw = robot.pose[2] + math.tau
    while (error := yaw - robot.pose[2]) > NEAR_RAD:
        yield 0.0, _turning(error)


def _leave(robot: Robot, room: Place) -> Commands:
    """Drives from the third corner of a room's aisle to the hall."""
    for point in room.aisle[3], *room.entry[::-1]:
        yield from _drive_to(robot, point)


def _drive_to(robot: Robot, point: np.ndarray) -> Commands:
    while (distance_m := math.dist(point, robot.pose[:2])) > NEAR_M:
        x, y = point - robot.pose[:2]
        error = math.remainder(math.atan2(y, x) - robot.pose[2], math.tau)
        yield min(GAIN * distance_m / 2, SPEED) * (abs(error) < 2 * NEAR_RAD), _turning(error)


def _turning(error: float) -> float:
    return float(np.clip(GAIN * error, -TURNING_SPEED, TURNING_SPEED))
