"""A hand-held walk once around the middle of the room, looking across it."""

import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.geometry.poses import R_BODY_OPTICAL, Pose, make_pose

FIRST_HEADING = np.radians(150)  # towards the bed


def camera_pose(fraction: float) -> Pose:
    """Returns T_room_camera at this fraction of the loop, which closes exactly at 1."""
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
