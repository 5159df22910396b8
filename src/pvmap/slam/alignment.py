"""The pose at which surfels best fit a view's depth and contrast, and how far to believe it."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.linalg import eigvalsh

from pvmap.geometry.poses import Pose
from pvmap.slam.residuals import Residuals, measure_residuals, normal_equations
from pvmap.slam.surfels import Surfels, surfel_capacity
from pvmap.slam.view import LEVELS, View

ITERATIONS = (4, 6, 10, 15)  # at most, from the finest level to the coarsest
# These three are for the finest level, and double with each coarser one.
GATE_M = 0.025
MIN_DEPTH_SIGMA_M = 0.001
SETTLED_STEP = 0.0003  # metres or radians

MIN_CONTRAST_SIGMA = 0.01
CONTRAST_WEIGHT = 0.25  # colour is seldom registered to depth as well as its sharpness suggests
DAMPING = 1e-5  # keeps a motion that one level cannot see where it was
INDEPENDENT_RESIDUALS = 20  # in one view; the rest repeat the same errors of the sensor

MIN_RESIDUALS = 20
MIN_OVERLAP = 0.25
MIN_FIRMNESS = 0.015  # the noisy normals of a bare wall 4 m away give 0.005; a corner 0.1


@dataclass(frozen=True, eq=False)
class Alignment:
    T_odom_camera: Pose
    covariance: np.ndarray  # (6, 6): position, then rotation, in the odom frame
    overlap: float  # surfels matched, as a share of those the view itself would give
    agreement: float  # 1 if depth and contrast are just as the surfels predict


def align(pyramid: list[Surfels], view: View, T_odom_guess: Pose) -> Alignment | None:
    """Gauss-Newton from coarse to fine. None if what the view shares with the surfels is too
    little, or too plain, to fix the pose."""
    T_camera_odom = np.linalg.inv(T_odom_guess)
    for level in reversed(range(LEVELS)):
        for _ in range(ITERATIONS[level]):
            residuals = _measure(pyramid, view, T_camera_odom, level)
            if len(residuals.depth) < MIN_RESIDUALS:
                return None
            step, information = _solve(residuals, level)
            T_camera_odom = _small_motion(step) @ T_camera_odom
            if np.abs(step).max() < SETTLED_STEP * 2**level:
                break

    # The finest contrast is partly noise, which would make a bare wall look textured. Only the
    # coarsest is proof against motion blur and poor registration.
    calm, coarse = (_measure(pyramid, view, T_camera_odom, level) for level in (1, LEVELS - 1))
    overlap = len(residuals.depth) / surfel_capacity(view)
    if overlap < MIN_OVERLAP or _firmness(calm) < MIN_FIRMNESS:
        return None
    T_odom_camera = np.linalg.inv(T_camera_odom)
    to_odom = np.kron(np.eye(2), T_odom_camera[:3, :3])
    covariance = np.linalg.inv(information) * len(residuals.depth) / INDEPENDENT_RESIDUALS
    agreement = _depth_agreement(residuals) * _contrast_agreement(coarse)
    return Alignment(T_odom_camera, to_odom @ covariance @ to_odom.T, overlap, agreement)


def _measure(pyramid: list[Surfels], view: View, T_camera_odom: Pose, level: int) -> Residuals:
    return Residuals(
        *measure_residuals(
            *pyramid[level], T_camera_odom, view.depth, view.depth_pinhole,
            view.contrasts[level], view.pinholes[level], GATE_M * 2**level,
        )
    )  # fmt: skip


def _solve(residuals: Residuals, level: int) -> tuple[np.ndarray, np.ndarray]:
    """The step (shift, turn) that shrinks the residuals most, and its information matrix."""
    system = normal_equations(residuals.depth, MIN_DEPTH_SIGMA_M * 2**level)
    system += CONTRAST_WEIGHT * normal_equations(residuals.contrast, MIN_CONTRAST_SIGMA)
    information = system[:6, :6] + DAMPING * np.trace(system[:3, :3]) * np.eye(6)
    return np.linalg.solve(information, -system[:6, 6]), information


def _small_motion(step: np.ndarray) -> Pose:
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = cv2.Rodrigues(step[3:])[0], step[:3]
    return motion


def _firmness(residuals: Residuals) -> float:
    """Of the points' squared movement under the least visible motion, the share that shows."""
    if len(residuals.points) < MIN_RESIDUALS:
        return 0.0
    rows = np.concatenate([residuals.depth, residuals.contrast])[:, :6]
    rows /= np.sqrt(np.einsum("ij,ij->i", rows[:, :3], rows[:, :3]) + 1e-18)[:, None]
    rows[:, 3:] -= np.cross(residuals.points.mean(axis=0), rows[:, :3])  # turn about the centre
    spread = np.cov(residuals.points.T) + 1e-9 * np.eye(3)
    movement = np.eye(6)
    movement[3:, 3:] = np.trace(spread) * np.eye(3) - spread
    return float(eigvalsh(rows.T @ rows / len(rows), movement)[0])


def _depth_agreement(residuals: Residuals) -> float:
    """The share of surfels that lie on the measured surface. Hidden ones say nothing."""
    on_surface = np.count_nonzero(np.abs(residuals.depth[:, 6]) < GATE_M / 2)
    return float(on_surface / (len(residuals.depth) + residuals.seen_through))


def _contrast_agreement(residuals: Residuals) -> float:
    """Like a correlation, but low too if only one side has any contrast."""
    expected = residuals.expected_contrasts
    if len(expected) < MIN_RESIDUALS:
        return 1.0
    seen = expected + residuals.contrast[:, 6]
    return float(2 * (seen @ expected) / (seen @ seen + expected @ expected))
