"""Aligns surfels to a view by point-to-plane ICP with a photometric term, coarse to fine."""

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
CONTRAST_WEIGHT = 3.0  # depth has distortion and timing errors that do not average out
CONTRAST_WEIGHT_AMONG_MOVERS = 1.0  # in part of a view, contrast mistakes a turn for a step
DAMPING = 1e-5  # stops steps along a direction that one level cannot observe
DEGENERATE_DAMPING = 1e3
INDEPENDENT_RESIDUALS = 20  # in one view; the rest repeat the same errors of the sensor

MIN_OVERLAP = 0.25
COVERAGE_CELLS = 16, 12
OBSERVABILITY_SAMPLE = 1000
MIN_OBSERVABILITY = 0.015  # a noisy bare wall 4 m away gives 0.005; a corner gives 0.1
MIN_AGREEMENT = 0.35
CONVINCING_AGREEMENT = 0.55
MAX_SEEN_THROUGH, MAX_HIDDEN = 0.4, 8  # for each surfel that a view confirms
NO_DIRECTIONS = np.empty((6, 0))


@dataclass(frozen=True, eq=False)
class Alignment:
    """The pose that an alignment found, with its uncertainty and its scores.

    Directions are of translation, then rotation, in the camera's frame.
    """

    pose: Pose  # of the camera, in the surfels' frame
    covariance: np.ndarray  # (6, 6)
    degenerate: np.ndarray  # (6, 6): the projection onto the directions that are not observed
    overlap: float  # surfels matched, as a share of those the view itself would give
    agreement: float  # 1 if depth and contrast are just as the surfels predict
    far_agreement: float  # the same, for the background: the furthest part of the view
    points: np.ndarray  # (n, 3) where surfels were matched, in the camera's frame

    @classmethod
    def unobserved(cls, guess: Pose) -> "Alignment":
        """Returns an alignment that is only the guess: every direction is degenerate."""
        return cls(guess, np.zeros((6, 6)), np.eye(6), 0, 0, 0, np.empty((0, 3)))

    def coverage(self, view: View) -> float:
        """Returns the share of the view's measured cells in which a surfel was matched."""
        cells = self.points[:, :2] / self.points[:, 2:] * view.depth_pinhole[:2]
        cells = (cells + view.depth_pinhole[2:]) * COVERAGE_CELLS // view.depth.shape[::-1]
        return len(np.unique(cells, axis=0)) / np.prod(COVERAGE_CELLS).item() / view.measured_share

    def covariance_with(self, guess_sigmas: np.ndarray) -> np.ndarray:
        """Returns the covariance, with that of the guess added along the degenerate directions."""
        return self.covariance + self.degenerate * guess_sigmas**2 @ self.degenerate.T


def align(
    pyramid: list[Surfels],
    view: View,
    guess: Pose,
    by_background: bool = False,
    min_overlap: float = MIN_OVERLAP,
) -> Alignment | None:
    """Aligns in six degrees of freedom. Returns None if the overlap is too small or degenerate."""
    found = _refine(pyramid, view, guess, NO_DIRECTIONS, by_background)
    if not found or found.overlap < min_overlap:
        return None
    return None if _degeneracy(pyramid, view, found.pose).size else found


def align_partly(pyramid: list[Surfels], view: View, guess: Pose) -> Alignment | None:
    """Aligns a degenerate view, such as a bare wall, keeping the guess where it is unobservable.

    Returns None if the view is not degenerate, or does not fit.
    """
    held = _degeneracy(pyramid, view, guess, margin=2)
    return _align_holding(pyramid, view, guess, held) if held.size else None


def align_without_slide(
    pyramid: list[Surfels], view: View, guess: Pose, slid: Pose
) -> Alignment | None:
    """Aligns a view, keeping the guess along the direction in which another fit has left it."""
    slide = np.pad((np.linalg.inv(guess) @ slid)[:3, 3], (0, 3))
    return _align_holding(pyramid, view, guess, slide[:, None] / np.linalg.norm(slide))


def contradicts(pyramid: list[Surfels], view: View, pose: Pose) -> bool:
    """Says whether the view, from this pose, sees through the surfels or hides nearly all."""
    upright = [s.without(np.abs(s.normals[:, 2]) > 0.7) for s in pyramid]  # all floors look alike
    residuals = _measure(upright, view, np.linalg.inv(pose), 1)
    matched, seen_through = len(residuals.depth), len(residuals.seen_through)
    excess = max(seen_through - MAX_SEEN_THROUGH * matched, residuals.hidden - MAX_HIDDEN * matched)
    return excess > 5 * MIN_RESIDUALS


def _align_holding(
    pyramid: list[Surfels], view: View, guess: Pose, held: np.ndarray
) -> Alignment | None:
    found = _refine(pyramid, view, guess, held)
    return found if found and found.overlap >= MIN_OVERLAP else None


def _refine(
    pyramid: list[Surfels], view: View, guess: Pose, held: np.ndarray, by_background: bool = False
) -> Alignment | None:
    """Runs Gauss-Newton, coarse to fine, with no step along the orthonormal columns of `held`."""
    T_camera_map, degenerate = np.linalg.inv(guess), held @ held.T
    # Near points are down-weighted: moving things are mostly near, and have most leverage there.
    near_m = (0.7 * view.background_m, view.background_m) if by_background else (0.0, view.range_m)
    weight = CONTRAST_WEIGHT_AMONG_MOVERS if view.has_movers else CONTRAST_WEIGHT
    damping = DAMPING * np.eye(6) + DEGENERATE_DAMPING * degenerate
    for level in reversed(range(LEVELS)):
        for _ in range(ITERATIONS[level]):
            residuals = _measure(pyramid, view, T_camera_map, level)
            if len(residuals.depth) < MIN_RESIDUALS:
                return None
            step, information = _solve(residuals, level, near_m, weight, damping)
            T_camera_map = _step_to_pose(step) @ T_camera_map
            if np.abs(step).max() < CONVERGED_STEP * 2**level:
                break
    overlap = len(residuals.depth) / surfel_capacity(view)
    covariance = np.linalg.inv(information) * len(residuals.depth) / INDEPENDENT_RESIDUALS
    # Only the coarsest contrast is robust to motion blur and poor registration.
    coarse = _measure(pyramid, view, T_camera_map, LEVELS - 1)
    whole, far = (agreement(residuals, coarse, GATE_M / 2, m) for m in (0.0, view.background_m))
    pose = np.linalg.inv(T_camera_map)
    return Alignment(pose, covariance, degenerate, overlap, whole, far, residuals.points)


def _measure(pyramid: list[Surfels], view: View, T_camera_map: Pose, level: int) -> Residuals:
    return Residuals(
        *measure_residuals(
            *pyramid[level], T_camera_map, view.depth, view.depth_pinhole,
            view.contrasts[level], view.pinholes[level], GATE_M * 2**level,
        )
    )  # fmt: skip


def _solve(
    residuals: Residuals,
    level: int,
    near_m: tuple[float, float],
    weight: float,
    damping: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the damped Gauss-Newton step (translation, rotation) and its information matrix."""
    system = normal_equations(residuals.depth, MIN_DEPTH_SIGMA_M * 2**level, near_m[0])
    system += weight * normal_equations(residuals.contrast, MIN_CONTRAST_SIGMA, near_m[1])
    information = system[:6, :6] + (system[0, 0] + system[1, 1] + system[2, 2]) * damping
    return cv2.solve(information, -system[:6, 6:])[1][:, 0], information  # NumPy's is far slower


def _step_to_pose(step: np.ndarray) -> Pose:
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = cv2.Rodrigues(step[3:])[0], step[:3]
    return motion


def _degeneracy(pyramid: list[Surfels], view: View, pose: Pose, margin: float = 1) -> np.ndarray:
    """Returns orthonormal columns (6, k) that span the directions which the view cannot observe.

    A direction's observability is the share of the points' squared movement that shows in the
    residuals. It is an eigenvalue of a generalised eigenproblem.
    """
    # The finest contrast is partly noise, which would make a bare wall look textured.
    residuals = _measure(pyramid, view, np.linalg.inv(pose), level=1)
    if len(residuals.points) < MIN_RESIDUALS:
        return np.eye(6)
    sample = slice(None, None, len(residuals.points) // OBSERVABILITY_SAMPLE + 1)
    points = residuals.points[sample]
    centre = points.mean(axis=0)
    rows = np.concatenate([residuals.depth[sample, :6], residuals.contrast[sample, :6]])
    rows /= np.sqrt(np.einsum("ij,ij->i", rows[:, :3], rows[:, :3]) + 1e-18)[:, None]
    rows[:, 3:] -= rows[:, :3] @ cross_matrix(centre).T  # turn about the centre
    spread = np.cov(points.T) + 1e-9 * np.eye(3)
    movement = np.eye(6)
    movement[3:, 3:] = np.trace(spread) * np.eye(3) - spread
    observability, motions = eigh(rows.T @ rows / len(rows), movement)
    motions[:3] += cross_matrix(centre) @ motions[3:]
    return np.linalg.qr(motions)[0][:, observability < margin * MIN_OBSERVABILITY]
