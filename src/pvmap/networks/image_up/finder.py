"""The stage that finds which way is up, from what is believed and from the keyframes."""

import logging
from collections.abc import Callable

import numpy as np

from pvmap.geometry.axes import dominant_axes
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose
from pvmap.geometry.surface import (
    USUAL_UP,
    coarse_normals,
    flat_normals,
    levelling_rotation,
    squareness,
    up_direction,
)
from pvmap.geometry.up import (
    BY_CONVENTION,
    SENSED,
    SURE,
    Up,
    degrees_between,
    error_degrees,
)

USUAL_ODDS = 2.0  # for a camera that is held as most are
NORMALS_A_FRAME, KEPT_NORMALS = 300, 6000
SHARPNESS = 8  # a belief backs a candidate that is 25 degrees from it half as much
MAX_VOTES = 50
MIN_SQUARENESS = 0.5  # of a scene that is a measure of up

# Gives the log-likelihood of each candidate for up, in a frame.
Judge = Callable[[Frame, np.ndarray], np.ndarray]

logger = logging.getLogger(__name__)


class UpFinder:
    """Up is one of the six directions that most surfaces face. Their looks tell which.

    All directions are in the frame of the poses.
    """

    def __init__(self, judge: Judge | None) -> None:
        """Without a judge, the belief decides, or else that the camera is about upright."""
        self._judge = judge
        self._found: Up
        self._usual: np.ndarray | None  # up, if the first camera was held as most are
        self._restart()

    def update(self, keyframe: Frame, pose: Pose, belief: Up) -> Up:
        """`belief` is what the source of the poses knows."""
        if belief.is_levelled:
            self._restart()  # if it is ever in doubt again, its poses will have another frame
            return belief
        turn = pose[:3, :3]
        self._pool(flat_normals(coarse_normals(keyframe)) @ turn.T)
        if self._found.odds < SURE:
            self._usual = turn @ USUAL_UP if self._usual is None else self._usual
            prior = belief.odds * belief.direction + USUAL_ODDS * self._usual
            # These few settle what a single bare plane leaves open.
            expected = levelling_rotation(Up.of_vector(prior).direction)
            padding = np.tile(expected, (len(self._normals) // 300 + 1, 1))
            axes = dominant_axes(np.vstack([self._normals, padding]))
            candidates = np.vstack([axes, -axes])
            backing = belief.odds * (candidates @ belief.direction).clip(min=0) ** SHARPNESS
            scores = backing + USUAL_ODDS * candidates @ self._usual
            if self._judge:
                self._votes.append((candidates, self._judge(keyframe, candidates @ turn)))
                self._found = self._elected(candidates, scores)
            else:
                self._found = Up(candidates[scores.argmax()], SURE)
            if belief.odds >= SENSED and self._contradicts(belief):
                logger.warning("The scene contradicts the up of TF or the IMU, and is followed.")
        return self._refined(belief)

    def _restart(self) -> None:
        self._normals, self._found = np.empty((0, 3)), Up(USUAL_UP, 0.0)
        self._votes: list[tuple[np.ndarray, np.ndarray]] = []
        self._usual, self._thinning, self._keyframes = None, 1, 0

    def _pool(self, normals: np.ndarray) -> None:
        """Each keyframe keeps about the same share, however many come."""
        self._keyframes += 1
        step = self._thinning * (len(normals) // NORMALS_A_FRAME + 1)
        self._normals = np.vstack([self._normals, normals[step // 2 :: step]])
        if len(self._normals) > KEPT_NORMALS:
            self._normals, self._thinning = self._normals[::2], 2 * self._thinning

    def _elected(self, candidates: np.ndarray, scores: np.ndarray) -> Up:
        """An earlier keyframe votes as it did for the nearest of its own candidates."""
        del self._votes[:-MAX_VOTES]
        for theirs, votes in self._votes:
            scores += votes[np.argmax(candidates @ theirs.T, axis=1)]
        second, best = np.argsort(scores)[-2:]
        return Up(candidates[best], min(float(scores[best] - scores[second]), SURE))

    def _contradicts(self, belief: Up) -> bool:
        is_sure = self._found.odds >= SURE
        return is_sure and degrees_between(self._found.direction, belief.direction) > 45

    def _refined(self, belief: Up) -> Up:
        up = up_direction(self._normals, self._found.direction)
        is_measured = squareness(self._normals, up) > MIN_SQUARENESS
        tolerance_degrees = error_degrees(self._keyframes) if is_measured else 45
        if (
            belief.odds >= BY_CONVENTION
            and degrees_between(up, belief.direction) < tolerance_degrees
        ):
            up = belief.direction
        return self._found._replace(direction=up)
