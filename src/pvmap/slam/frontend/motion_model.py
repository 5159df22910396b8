"""Prediction of the camera's next pose."""

from collections import deque
from typing import NamedTuple

import numpy as np

from pvmap.geometry.poses import Pose, interpolate, motion_between
from pvmap.slam.frontend.wheel_odometry import WheelOdometry

MAX_STEPS_AHEAD = 2  # the last velocity is extrapolated no further
MAX_WHEEL_M_S, MAX_WHEEL_DEGREES_S = 5.0, 300.0  # a faster step is a reset of the odometry
WHEEL_SLIP_M, USUAL_SLIP_M = 0.5, 0.03  # from one frame to the next
# Standard deviations of motion that is predicted but not observed.
WHEEL_ERROR = 0.1  # of the distance and the turn
ACCELERATION = 1.0  # m/s^2 and rad/s^2
MAX_COASTING_S = 0.5


class Prediction(NamedTuple):
    """A predicted pose, with the last pose and the uncertainty of the step between them."""

    stamp_ns: int
    pose: Pose  # in the odom frame
    last_pose: Pose
    by_wheels: bool
    sigmas: np.ndarray | None  # (6,) of the step; None if it is too poor to dead-reckon on
    is_stale: bool = False  # whether so much time has passed that the velocity says nothing

    @property
    def after_jump(self) -> Pose:
        """The pose from which odometry continues if the camera turns out to be elsewhere."""
        return self.pose if self.by_wheels else self.last_pose


class MotionModel:
    """Predicts poses in the odom frame, from wheel odometry or else at constant velocity."""

    def __init__(self, wheels: WheelOdometry) -> None:
        self.unobserved_sigmas = np.zeros(6)  # of the motion since the last fully observed pose
        self._wheels = wheels
        self._recent: deque[tuple[int, Pose]] = deque(maxlen=2)
        self._last_by_wheels: Pose | None = None
        self._observed_ns = 0

    def restart(self, stamp_ns: int, pose: Pose) -> None:
        """Continues from this pose, and forgets the velocity."""
        self._recent.clear()
        self.advance(Prediction(stamp_ns, pose, pose, False, None), pose, observable=True)

    def advance(self, predicted: Prediction, pose: Pose, observable: bool) -> np.ndarray:
        """Records a frame's pose. Returns the step's sigmas, or zeros if it was fully observed."""
        self._recent.append((predicted.stamp_ns, pose))
        self._last_by_wheels = self._wheels.camera_at(predicted.stamp_ns)
        if observable or predicted.sigmas is None:
            self._observed_ns, self.unobserved_sigmas = predicted.stamp_ns, np.zeros(6)
            return np.zeros(6)
        self.unobserved_sigmas = self.unobserved_sigmas + predicted.sigmas  # slip is a bias
        return predicted.sigmas

    @property
    def last_pose(self) -> Pose:
        return self._recent[-1][1]

    @property
    def is_dead_reckoning(self) -> bool:
        """Whether the last pose relied on the prediction in some direction."""
        return self._observed_ns != self._recent[-1][0]

    def could_reach(self, predicted: Pose, pose: Pose, slip_m: float = WHEEL_SLIP_M) -> bool:
        """Says whether wheel slip and drift could explain the distance between the poses."""
        return motion_between(predicted, pose)[0] <= slip_m + 3 * self.unobserved_sigmas[0]

    def take_unobserved_sigmas(self) -> np.ndarray:
        """Returns the accumulated sigmas and resets them, once an edge accounts for them."""
        sigmas, self.unobserved_sigmas = self.unobserved_sigmas, np.zeros(6)
        return sigmas

    def predict(self, stamp_ns: int) -> Prediction:
        (before_ns, before), (last_ns, last) = self._recent[0], self._recent[-1]
        seconds = (stamp_ns - last_ns) / 1e9
        then, now = self._last_by_wheels, self._wheels.camera_at(stamp_ns)
        if then is not None and now is not None:
            distance_m, turn_degrees = motion_between(then, now)
            if max(distance_m / MAX_WHEEL_M_S, turn_degrees / MAX_WHEEL_DEGREES_S) <= seconds:
                sizes = np.array([distance_m, np.radians(turn_degrees) + distance_m / 2])
                sigmas = np.repeat(WHEEL_ERROR * sizes + 1e-4, 3)
                return Prediction(stamp_ns, last @ np.linalg.inv(then) @ now, last, True, sigmas)
            self._last_by_wheels = None  # otherwise the reset would later pass for a slow step
        steps_ahead = (stamp_ns - last_ns) / max(last_ns - before_ns, 1)
        pose = interpolate(before, last, 1 + np.clip(steps_ahead, 0, MAX_STEPS_AHEAD))
        coasted_s = (stamp_ns - self._observed_ns) / 1e9
        if not (before_ns < last_ns < stamp_ns and coasted_s <= MAX_COASTING_S):
            return Prediction(stamp_ns, pose, last, False, None, seconds > MAX_COASTING_S)
        sigmas = np.full(6, ACCELERATION * coasted_s * seconds)
        return Prediction(stamp_ns, pose, last, False, sigmas)
