"""The pose at which surfels best fit a view's depth and contrast, and how far to believe it."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.linalg import eigh

from pvmap.geometry.poses import Pose, cross_matrix
from pvmap.slam.frontend.residuals import (
    MIN_RESIDUALS,
    Residuals,
    agreement,
    measure_residuals,
    normal_equations,
)
from pvmap.slam.frontend.surfels import Surfels, surfel_capacity
from pvmap.slam.frontend.view import LEVELS, View

ITERATIONS = (4, 6, 10, 15)  # at most, from the finest level to the coarsest
# These three are for the finest level, and double with each coarser one.
GATE_M = 0.025
MIN_DEPTH_SIGMA_M = 0.001
CONVERGED_STEP = 0.0003  # metres or radians

MIN_CONTRAST_SIGMA = 0.01
CONTRAST_WEIGHT = 3.0  # depth is warped, and late or early, in ways that do not average out
DAMPING = 1e-5  # keeps a motion that one level cannot see where it was
HOLD = 1e3
INDEPENDENT_RESIDUALS = 20  # in one view; the rest repeat the same errors of the sensor

MIN_OVERLAP = 0.25
FIRMNESS_SAMPLE = 1000
MIN_FIRMNESS = 0.015  # the noisy normals of a bare wall 4 m away give 0.005; a corner 0.1
MIN_AGREEMENT = 0.35
CONVINCING_AGREEMENT = 0.55
MAX_SEEN_THROUGH, MAX_HIDDEN = 0.4, 8  # for each surfel that a view confirms
NO_MOTION = np.empty((6, 0))


@dataclass(frozen=True, eq=False)
class Alignment:
    """Motions are a shift and a turn in the camera's frame."""

    pose: Pose  # of the camera, in the surfels' frame
    covariance: np.ndarray  # (6, 6)
    unseen: np.ndarray  # (6, 6): projects a motion onto those that the view leaves open
    overlap: float  # surfels matched, as a share of those the view itself would give
    agreement: float  # 1 if depth and contrast are just as the surfels predict
    far_agreement: float  # the same, by the backdrop: the furthest part of the view

    @classmethod
    def blind(cls, guess: Pose) -> "Alignment":
        return cls(guess, np.zeros((6, 6)), np.eye(6), 0, 0, 0)

    def covariance_with(self, guess_sigmas: np.ndarray) -> np.ndarray:
        return self.covariance + self.unseen * guess_sigmas**2 @ self.unseen.T


def align(
    pyramid: list[Surfels], view: View, guess: Pose, by_backdrop: bool = False
) -> Alignment | None:
    """None if what the view shares with the surfels is too little, or too plain, to fix a pose."""
    found = _refine(pyramid, view, guess, NO_MOTION, by_backdrop)
    return found if found and not _open_motions(pyramid, view, found.pose).size else None


def align_in_part(pyramid: list[Surfels], view: View, guess: Pose) -> Alignment | None:
    """Keeps the guess along the motions that the view leaves open, such as along a bare wall."""
    held = _open_motions(pyramid, view, guess, margin=2)
    return _refine(pyramid, view, guess, held) if held.size else None


def contradicts(pyramid: list[Surfels], view: View, pose: Pose) -> bool:
    """Whether, from this pose, the view would see through the surfels, or hardly see them."""
    upright = [s.without(np.abs(s.normals[:, 2]) > 0.7) for s in pyramid]  # any floor fits a floor
    residuals = _measure(upright, view, np.linalg.inv(pose), 1)
    seen_through, hidden, matched = (
        len(residuals.seen_through),
        residuals.hidden,
        len(residuals.depth),
    )
    against = max(seen_through - MAX_SEEN_THROUGH * matched, hidden - MAX_HIDDEN * matched)
    return against > 5 * MIN_RESIDUALS


def _refine(
    pyramid: list[Surfels], view: View, guess: Pose, held: np.ndarray, by_backdrop: bool = False
) -> Alignment | None:
    """Gauss-Newton from coarse to fine, with no step along the orthonormal columns of `held`."""
    T_camera_map, unseen = np.linalg.inv(guess), held @ held.T
    # What moves is mostly in front of the scene, where its texture would have the most leverage.
    near_m = (0.7 * view.backdrop_m, view.backdrop_m) if by_backdrop else (0.0, view.range_m)
    stiffness = DAMPING * np.eye(6) + HOLD * unseen
    for level in reversed(range(LEVELS)):
        for _ in range(ITERATIONS[level]):
            residuals = _measure(pyramid, view, T_camera_map, level)
            if len(residuals.depth) < MIN_RESIDUALS:
                return None
            step, information = _solve(residuals, level, near_m, stiffness)
            T_camera_map = _small_motion(step) @ T_camera_map
            if np.abs(step).max() < CONVERGED_STEP * 2**level:
                break
    overlap = len(residuals.depth) / surfel_capacity(view)
    if overlap < MIN_OVERLAP:
        return None
    covariance = np.linalg.inv(information) * len(residuals.depth) / INDEPENDENT_RESIDUALS
    # Only the coarsest contrast is proof against motion blur and poor registration.
    coarse = _measure(pyramid, view, T_camera_map, LEVELS - 1)
    whole, far = (agreement(residuals, coarse, GATE_M / 2, m) for m in (0.0, view.backdrop_m))
    return Alignment(np.linalg.inv(T_camera_map), covariance, unseen, overlap, whole, far)


def _measure(pyramid: list[Surfels], view: View, T_camera_map: Pose, level: int) -> Residuals:
    return Residuals(
        *measure_residuals(
            *pyramid[level], T_camera_map, view.depth, view.depth_pinhole,
            view.contrasts[level], view.pinholes[level], GATE_M * 2**level,
        )
    )  # fmt: skip


def _solve(
    residuals: Residuals, level: int, near_m: tuple[float, float], stiffness: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The step (shift, turn) that shrinks the residuals most, and its information matrix."""
    system = normal_equations(residuals.depth, MIN_DEPTH_SIGMA_M * 2**level, near_m[0])
    system += CONTRAST_WEIGHT * normal_equations(residuals.contrast, MIN_CONTRAST_SIGMA, near_m[1])
    information = system[:6, :6] + (system[0, 0] + system[1, 1] + system[2, 2]) * stiffness
    return cv2.solve(information, -system[:6, 6:])[1][:, 0], information  # NumPy's is far slower


def _small_motion(step: np.ndarray) -> Pose:
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = cv2.Rodrigues(step[3:])[0], step[:3]
    return motion


def _open_motions(pyramid: list[Surfels], view: View, pose: Pose, margin: float = 1) -> np.ndarray:
    """Columns for the motions under which too little of the points' squared movement shows."""
    # The finest contrast is partly noise, which would make a bare wall look textured.
    residuals = _measure(pyramid, view, np.linalg.inv(pose), level=1)
    if len(residuals.points) < MIN_RESIDUALS:
        return np.eye(6)
    sample = slice(None, None, len(residuals.points) // FIRMNESS_SAMPLE + 1)
    points = residuals.points[sample]
    centre = points.mean(axis=0)
    rows = np.concatenate([residuals.depth[sample, :6], residuals.contrast[sample, :6]])
    rows /= np.sqrt(np.einsum("ij,ij->i", rows[:, :3], rows[:, :3]) + 1e-18)[:, None]
    rows[:, 3:] -= rows[:, :3] @ cross_matrix(centre).T  # turn about the centre
    spread = np.cov(points.T) + 1e-9 * np.eye(3)
    movement = np.eye(6)
    movement[3:, 3:] = np.trace(spread) * np.eye(3) - spread
    firmness, motions = eigh(rows.T @ rows / len(rows), movement)
    motions[:3] += cross_matrix(centre) @ motions[3:]
    return np.linalg.qr(motions)[0][:, firmness < margin * MIN_FIRMNESS]
