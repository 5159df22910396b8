"""Infers a camera's axes and the up direction from TF, by the conventions of REP 103, 105 and 145.

Bags and running robots share these rules.
"""

from collections.abc import Callable, Mapping

import numpy as np

from pvmap.geometry.frame import Frame
from pvmap.geometry.frame_tree import ancestry
from pvmap.geometry.poses import T_BODY_OPTICAL, Pose, is_within
from pvmap.geometry.surface import USUAL_UP, coarse_normals, flat_normals, manhattan_share
from pvmap.geometry.up import SENSED, Up

LEVEL_FRAMES = ("base_link", "base_footprint", "odom", "map", "world")
GRAVITY_M_S2 = 9.81

Locate = Callable[[str, str], Pose | None]  # looks up T_a_b in TF, given frames a and b


def is_named_optical(frame: str) -> bool:
    return "optical" in frame.lower()


def body_note(frame: str) -> str:
    """Returns the message that tells the user that a body frame was turned into an optical one."""
    return (
        f"The images name the frame '{frame}', which has x forward, as a simulator's often does. "
        "It has been turned into an optical frame."
    )


def level_pose(frame: str, parents: Mapping[str, str], locate: Locate) -> Pose | None:
    """Returns the frame's pose in its highest ancestor whose name implies z up, or None."""
    for name in reversed(ancestry(parents, frame)[1:]):
        if name.endswith(LEVEL_FRAMES) and (pose := locate(name, frame)) is not None:
            return pose
    return None


def has_optical_child(frame: str, parents: Mapping[str, str], locate: Locate) -> bool:
    """Returns whether the frame is the body frame of an optical frame below it in TF."""
    below = (name for name in list(parents) if frame in ancestry(parents, name)[1:])
    poses = (locate(frame, name) for name in below if is_named_optical(name))
    return any(pose is not None and is_within(pose, T_BODY_OPTICAL, 0.1, 5) for pose in poses)


def has_body_axes(view: Frame, T_level_frame: Pose) -> bool:
    """Returns whether the view's TF frame has body axes (x forward), not optical ones.

    It asks which of the two makes the scene level, so the camera need not move.
    """
    if is_within(T_level_frame, np.eye(4), 0.05, 5):  # where a visual SLAM starts its optical frame
        return False
    normals = flat_normals(coarse_normals(view))
    as_optical, as_body = T_level_frame[2, :3], (T_level_frame @ T_BODY_OPTICAL)[2, :3]
    optical, body = manhattan_share(normals, as_optical), manhattan_share(normals, as_body)
    if abs(body - optical) > 0.2 and max(body, optical) > 0.5:  # only one makes the scene level
        return body > optical
    would_face_the_ceiling = as_body @ USUAL_UP > 0.7
    return bool(would_face_the_ceiling and body > 0.3)


def up_by_imu(accelerations: np.ndarray, T_optical_imu: Pose) -> Up | None:
    """Returns the up direction in the optical frame, from an IMU's mean acceleration.

    At rest, an IMU measures an acceleration upwards. Returns None if the mean is unlike gravity.
    """
    mean = Up.of_vector(np.mean(accelerations, axis=0))
    is_gravity = any(0.8 < mean.odds / unit < 1.2 for unit in (GRAVITY_M_S2, 1))  # some report in g
    return Up(mean.direction, SENSED).turned(T_optical_imu) if is_gravity else None
