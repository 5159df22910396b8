"""Aligns surfels to a view by point-to-plane ICP with a photometric term, coarse to fine."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from pvmap.geometry.poses import Pose, cross_matrix
from pvmap.slam.frontend.residuals import (
    MIN_RESIDUALS,
    Residuals,
    agreement,
    gauss_newton,
    measure_residuals,
    observed_motion,
)
from pvmap.slam.frontend.surfels import Surfels, surfel_capacity
from pvmap.slam.frontend.view import LEVELS, View

ITERATIONS = (4, 6, 10, 15)  # at most, from the finest level to the coarsest
MAX_SURFELS = (2400, 1400, 900, 600)  # likewise; a little more than one anchor has
# These three are for the finest level, and double with each coarser one.
GATE_M = 0.025
MIN_DEPTH_SIGMA_M = 0.001
CONVERGED_STEP = 0.0007  # metres or radians

MIN_CONTRAST_SIGMA = 0.01
CONTRAST_WEIGHT = 3.0  # depth has distortion and timing errors that do not average out
CONTRAST_WEIGHT_AMONG_MOVERS = 1.0  # in part of a view, contrast mistakes a turn for a step
DAMPING = 1e-5  # stops steps along a direction that one level cannot observe
DEGENERATE_DAMPING = 1e3
INDEPENDENT_RESIDUALS = 20  # in one view; the rest repeat the same errors of the sensor

MIN_OVERLAP = 0.25
COVERAGE_CELLS = 16, 12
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
    upright = pyramid[1].without(np.abs(pyramid[1].normals[:, 2]) > 0.7)  # all floors look alike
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
        surfels, stride = _thinned(pyramid, level)
        T_camera_map, information, fields = gauss_newton(
            surfels[:], T_camera_map, _images(view, level),
            (MIN_DEPTH_SIGMA_M * 2**level, near_m[0]), (MIN_CONTRAST_SIGMA, near_m[1]), weight,
            damping, ITERATIONS[level], CONVERGED_STEP * 2**level,
        )  # fmt: skip
        if len((fine := Residuals(*fields)).depth) < MIN_RESIDUALS:
            return None
    overlap = stride * len(fine.depth) / surfel_capacity(view)
    covariance = np.linalg.inv(information) * len(fine.depth) / INDEPENDENT_RESIDUALS
    # Only the coarsest contrast is robust to motion blur and poor registration.
    coarse = _measure(pyramid[-1], view, T_camera_map, LEVELS - 1)
    rows = fine.depth, fine.seen_through, coarse.contrast, coarse.expected_contrasts
    whole, far = (agreement(*rows, GATE_M / 2, from_m) for from_m in (0.0, view.background_m))
    pose = np.linalg.inv(T_camera_map)
    return Alignment(pose, covariance, degenerate, overlap, whole, far, fine.points)


def _thinned(pyramid: list[Surfels], level: int) -> tuple[Surfels, int]:
    """Returns an even sample of a level's surfels, and its stride. Anchors overlap a great deal."""
    stride = len(pyramid[level].points) // MAX_SURFELS[level] + 1
    return Surfels(*(np.ascontiguousarray(column[::stride]) for column in pyramid[level])), stride


def _images(view: View, level: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float]:
    """Returns the last arguments of `measure_residuals`."""
    gate_m = GATE_M * 2**level
    return view.depth, view.depth_pinhole, view.contrasts[level], view.pinholes[level], gate_m


def _measure(surfels: Surfels, view: View, T_camera_map: Pose, level: int) -> Residuals:
    (points, normals, contrasts), images = surfels, _images(view, level)
    return Residuals(*measure_residuals(points, normals, contrasts, T_camera_map, *images))


def _degeneracy(pyramid: list[Surfels], view: View, pose: Pose, margin: float = 1) -> np.ndarray:
    """Returns orthonormal columns (6, k) that span the directions which the view cannot observe.

    A direction's observability is the share of the points' squared movement that shows in the
    residuals. It is an eigenvalue of a generalised eigenproblem.
    """
    # The finest contrast is partly noise, which would make a bare wall look textured.
    residuals = _measure(_thinned(pyramid, 1)[0], view, np.linalg.inv(pose), 1)
    if len(residuals.points) < MIN_RESIDUALS:
        return np.eye(6)
    points, rows = residuals.points, np.concatenate([residuals.depth, residuals.contrast])
    centre = np.full(len(points), 1 / len(points)) @ points
    spread = points.T @ points / len(points) - np.outer(centre, centre) + 1e-9 * np.eye(3)
    movement = np.eye(6)
    movement[3:, 3:] = np.trace(spread) * np.eye(3) - spread
    observability, motions = eigh(observed_motion(rows, centre) / len(rows), movement)
    if not (is_degenerate := observability < margin * MIN_OBSERVABILITY).any():
        return NO_DIRECTIONS
    motions[:3] += cross_matrix(centre) @ motions[3:]
    return np.linalg.qr(motions)[0][:, is_degenerate]
