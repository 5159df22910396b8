"""The stage that estimates the up direction from a prior belief and the keyframes."""

import logging
from collections.abc import Callable
from functools import partial

import numpy as np

from pvmap.geometry.axes import dominant_axes
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose
from pvmap.geometry.surface import (
    USUAL_UP,
    coarse_normals,
    flat_normals,
    levelling_rotation,
    manhattan_share,
    up_direction,
)
from pvmap.geometry.up import BY_CONVENTION, SENSED, SURE, Up, degrees_between, error_degrees

USUAL_ODDS = 2.0  # the prior, in log odds, that the first camera is held upright
NORMALS_A_FRAME, KEPT_NORMALS = 300, 6000
SHARPNESS = 8  # a belief's support halves for a candidate that is 25 degrees from it
MAX_VOTES = 50
MIN_SQUARENESS = 0.5  # below this, the surfaces are too irregular to measure up precisely
CLEAR_VOTE, BEST_WRONG_VOTE = 6.0, 4.0  # a wrong candidate seldom gets more than the latter

# Returns the log-likelihood that each wanted candidate is up. They are in the frame's optical axes.
UpScorer = Callable[[Frame, np.ndarray, np.ndarray], np.ndarray]

logger = logging.getLogger(__name__)


class UpFinder:
    """Estimates up by choosing among the six directions along the scene's dominant axes.

    Surface normals give the axes (the Manhattan-world assumption), and each keyframe's image votes
    for one of the directions. All directions are in the frame of the poses.
    """

    def __init__(self, scorer: UpScorer | None) -> None:
        """Without a scorer, only the belief and the prior of an upright camera decide."""
        self._scorer = scorer
        self._found: Up
        self._usual: np.ndarray | None  # up, if the first camera was held upright
        self._restart()

    def update(self, keyframe: Frame, pose: Pose, belief: Up) -> Up:
        """Adds a keyframe and returns the estimate. `belief` comes from the source of the poses."""
        if belief.is_levelled:
            self._restart()  # if up is ever in doubt again, the poses will be in another frame
            return belief
        rotation = pose[:3, :3]
        self._add_normals(flat_normals(coarse_normals(keyframe)) @ rotation.T)
        if self._found.odds < SURE:
            self._usual = rotation @ USUAL_UP if self._usual is None else self._usual
            prior = belief.odds * belief.direction + USUAL_ODDS * self._usual
            # A few normals from the prior fix the axes when only one plane is in view.
            expected = levelling_rotation(Up.of_vector(prior).direction)
            padding = np.tile(expected, (len(self._normals) // 300 + 1, 1))
            axes = dominant_axes(np.vstack([self._normals, padding]))
            candidates = np.vstack([axes, -axes])
            support = belief.odds * (candidates @ belief.direction).clip(min=0) ** SHARPNESS
            scores = support + USUAL_ODDS * candidates @ self._usual
            if self._scorer:
                score = partial(self._scorer, keyframe, candidates @ rotation)
                self._found = self._best_by_votes(candidates, scores, score)
            else:
                self._found = Up(candidates[scores.argmax()], SURE)
            if belief.odds >= SENSED and self._contradicts(belief):
                logger.warning("The scene contradicts the up of TF or the IMU, and is followed.")
        return self._refined(belief)

    def _restart(self) -> None:
        self._normals, self._found = np.empty((0, 3)), Up(USUAL_UP, 0.0)
        self._votes: list[tuple[np.ndarray, np.ndarray]] = []
        self._usual, self._thinning, self._keyframes = None, 1, 0

    def _add_normals(self, normals: np.ndarray) -> None:
        """Adds a keyframe's normals to a bounded pool, where all keyframes weigh alike."""
        self._keyframes += 1
        step = self._thinning * (len(normals) // NORMALS_A_FRAME + 1)
        self._normals = np.vstack([self._normals, normals[step // 2 :: step]])
        if len(self._normals) > KEPT_NORMALS:
            self._normals, self._thinning = self._normals[::2], 2 * self._thinning

    def _best_by_votes(
        self, candidates: np.ndarray, scores: np.ndarray, score: Callable[[np.ndarray], np.ndarray]
    ) -> Up:
        """Adds the keyframes' votes to the prior `scores`, and returns the best candidate.

        The candidates drift, so an earlier keyframe's vote is that for its own nearest candidate.
        """
        for earlier, votes in self._votes:
            scores += votes[np.argmax(candidates @ earlier.T, axis=1)]
        self._votes.append((candidates, votes := _votes(scores, score)))
        del self._votes[:-MAX_VOTES]
        scores += votes
        second, best = np.argsort(scores)[-2:]
        return Up(candidates[best], min(float(scores[best] - scores[second]), SURE))

    def _contradicts(self, belief: Up) -> bool:
        is_sure = self._found.odds >= SURE
        return is_sure and degrees_between(self._found.direction, belief.direction) > 45

    def _refined(self, belief: Up) -> Up:
        """Fits the chosen direction to the normals, but keeps a trusted belief that agrees."""
        up = up_direction(self._normals, self._found.direction)
        is_measured = manhattan_share(self._normals, up) > MIN_SQUARENESS
        tolerance_degrees = error_degrees(self._keyframes) if is_measured else 45
        agrees = degrees_between(up, belief.direction) < tolerance_degrees
        if belief.odds >= BY_CONVENTION and agrees:
            up = belief.direction
        return self._found._replace(direction=up)


def _votes(so_far: np.ndarray, score: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Returns a keyframe's votes. Each costs a run of the backbone, so only doubts are scored."""
    leader, *others = np.argsort(-so_far, kind="stable")
    votes = np.zeros(len(so_far))
    votes[leader] = score(np.array([leader]))[0]
    if votes[leader] >= CLEAR_VOTE:
        votes[others] = BEST_WRONG_VOTE
    elif rivals := [other for other in others if so_far[leader] - so_far[other] < SURE]:
        votes[rivals] = score(np.array(rivals))
    return votes
