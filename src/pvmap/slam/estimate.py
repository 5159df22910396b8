"""The estimate of the camera's pose at one frame."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from pvmap.geometry.poses import Pose


class State(StrEnum):
    """The tracking state: how the pose of a frame was found, if at all."""

    TRACKING = "tracking"
    CARRIED = "carried"  # wheels or the last velocity supply what the view cannot observe
    LOST = "lost"


@dataclass(frozen=True, eq=False)
class PoseEstimate:
    """The camera's pose in the odom frame, with its uncertainty.

    Covariances are of translation, then rotation, in the camera's frame. Zeros mean unknown.
    """

    T_odom_camera: Pose
    state: State = State.TRACKING
    jumped: bool = False  # whether the map pose jumped, as at the start or on relocalising
    covariance: np.ndarray = field(default_factory=lambda: np.zeros((6, 6)))  # grows with drift
    step_covariance: np.ndarray = field(default_factory=lambda: np.zeros((6, 6)))  # of one frame
