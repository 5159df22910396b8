"""Where the camera should be by now: by the robot's wheels, or else by its last velocity."""

from collections import deque
from typing import NamedTuple

import numpy as np

from pvmap.geometry.poses import Pose, interpolate, motion_between
from pvmap.slam.frontend.wheel_odometry import WheelOdometry

MAX_STEPS_AHEAD = 2  # further on, the last velocity says little
MAX_WHEEL_M_S, MAX_WHEEL_DEGREES_S = 5.0, 300.0  # a faster step is a reset of the odometry
WHEEL_SLIP_M = 0.5
# Standard deviations of the motion that sight did not confirm.
WHEEL_ERROR = 0.1  # of the distance and the turn
ACCELERATION = 1.0  # m/s^2 and rad/s^2
MAX_COASTING_S = 0.5


class Prediction(NamedTuple):
    stamp_ns: int
    pose: Pose  # in the odom frame
    last_pose: Pose
    by_wheels: bool
    sigmas: np.ndarray | None  # (6,) of the step; None if it is too poor to stand in for sight

    @property
    def after_jump(self) -> Pose:
        """Where odometry goes on if the camera turns out to be somewhere else."""
        return self.pose if self.by_wheels else self.last_pose


class MotionModel:
    def __init__(self, wheels: WheelOdometry) -> None:
        self.unsighted_sigmas = np.zeros(6)  # of the motion since sight last fixed all of the pose
        self._wheels = wheels
        self._recent: deque[tuple[int, Pose]] = deque(maxlen=2)
        self._last_by_wheels: Pose | None = None
        self._sighted_ns = 0

    def restart(self, stamp_ns: int, pose: Pose) -> None:
        self._recent.clear()
        self.advance(Prediction(stamp_ns, pose, pose, False, None), pose, sighted=True)

    def advance(self, predicted: Prediction, pose: Pose, sighted: bool) -> np.ndarray:
        """Returns the sigmas of what sight did not confirm of this step."""
        self._recent.append((predicted.stamp_ns, pose))
        self._last_by_wheels = self._wheels.camera_at(predicted.stamp_ns)
        if sighted or predicted.sigmas is None:
            self._sighted_ns, self.unsighted_sigmas = predicted.stamp_ns, np.zeros(6)
            return np.zeros(6)
        self.unsighted_sigmas = self.unsighted_sigmas + predicted.sigmas  # slip is not by chance
        return predicted.sigmas

    @property
    def is_unsighted(self) -> bool:
        return self._sighted_ns != self._recent[-1][0]

    def could_reach(self, predicted: Pose, pose: Pose) -> bool:
        return motion_between(predicted, pose)[0] <= WHEEL_SLIP_M + 3 * self.unsighted_sigmas[0]

    def take_unsighted_sigmas(self) -> np.ndarray:
        sigmas, self.unsighted_sigmas = self.unsighted_sigmas, np.zeros(6)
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
            self._last_by_wheels = None  # or, given time, the step would pass for a real one
        steps_ahead = (stamp_ns - last_ns) / max(last_ns - before_ns, 1)
        pose = interpolate(before, last, 1 + np.clip(steps_ahead, 0, MAX_STEPS_AHEAD))
        coasted_s = (stamp_ns - self._sighted_ns) / 1e9
        if not (before_ns < last_ns < stamp_ns and coasted_s <= MAX_COASTING_S):
            return Prediction(stamp_ns, pose, last, False, None)
        sigmas = np.full(6, ACCELERATION * coasted_s * seconds)
        return Prediction(stamp_ns, pose, last, False, sigmas)
