"""Hand-held walks around the middle of a room, looking across it."""

import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.geometry.poses import R_BODY_OPTICAL, Pose, make_pose

FIRST_HEADING = np.radians(150)  # towards the bed
BY_THE_WINDOW = 2 / 3  # of the loop
LOOP_FRAMES, NOD_FRAMES, NOD_DEG = 180, 20, 52


def camera_pose(fraction: float) -> Pose:
    """Returns T_room_camera at this fraction of the demo's loop, which closes exactly at 1."""
    turn = 2 * np.pi * fraction
    heading = FIRST_HEADING - turn
    position = (
        0.3 - 0.95 * np.cos(heading),
        -0.1 - 1.05 * np.sin(heading),
        1.4 + 0.04 * np.sin(2 * turn) + 0.008 * np.sin(17 * turn),
    )
    yaw = heading + np.radians(0.5) * np.sin(11 * turn)
    pitch_down = np.radians(13 + 5 * np.sin(3 * turn) + 0.4 * np.sin(13 * turn))
    roll = np.radians(1.2 * np.sin(5 * turn))
    return make_pose(position, Rotation.from_euler("ZYX", [yaw, pitch_down, roll]) * R_BODY_OPTICAL)


def demo_walk() -> list[Pose]:
    """Returns one loop from the window, and then a look down at the floor that it has missed."""
    loop = [camera_pose(BY_THE_WINDOW + index / LOOP_FRAMES) for index in range(LOOP_FRAMES)]
    tilts_deg = NOD_DEG * np.sin(np.linspace(0, np.pi / 2, NOD_FRAMES)) ** 2
    nod = (Rotation.from_euler("x", -tilt, degrees=True) for tilt in tilts_deg)
    return loop + [loop[0] @ make_pose((0, 0, 0), turn) for turn in nod]


def survey_pose(fraction: float, aisle: np.ndarray) -> Pose:
    """Returns T_room_camera at this fraction of three laps of an aisle around the origin.

    `aisle` is the x and y of its outer corner. The first lap looks down at the middle. The others
    keep further in, and look at what stands along the walls: first ahead, then back.
    """
    laps = 3 * fraction
    turn = 2 * np.pi * laps
    direction = np.array([np.cos(turn), np.sin(turn)])
    margin_m = np.interp(laps, (0.9, 1.1), (0.2, 0.5))
    x, y = (aisle - margin_m) * direction / np.linalg.norm(direction, 5)
    height = 1.45 + 0.06 * np.sin(2.5 * turn) + 0.008 * np.sin(17 * turn)
    off_middle_deg = np.interp(laps, (0.95, 1.15, 1.95, 2.15), (0, -95, -95, -265))
    yaw = np.arctan2(-y, -x) + np.radians(off_middle_deg + 12 * np.sin(3.5 * turn))
    pitch_down = np.radians(np.interp(laps, (0.9, 1.1), (27, 18)) + 9 * np.sin(4.5 * turn))
    roll = np.radians(1.5 * np.sin(5 * turn))
    rotation = Rotation.from_euler("ZYX", [yaw, pitch_down, roll]) * R_BODY_OPTICAL
    return make_pose((x, y, height), rotation)
