"""What is known about the camera's pose at one frame."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from pvmap.geometry.poses import Pose


class State(StrEnum):
    TRACKING = "tracking"
    CARRIED = "carried"  # sight leaves a motion open, and wheels or the last velocity supply it
    LOST = "lost"


@dataclass(frozen=True, eq=False)
class PoseEstimate:
    """Covariances are of a shift and a turn in the camera's frame. Zeros mean unknown."""

    T_odom_camera: Pose
    state: State = State.TRACKING
    jumped: bool = False  # in the map: tracking has started, or has found itself somewhere else
    covariance: np.ndarray = field(default_factory=lambda: np.zeros((6, 6)))  # grows with drift
    step_covariance: np.ndarray = field(default_factory=lambda: np.zeros((6, 6)))  # of one frame
