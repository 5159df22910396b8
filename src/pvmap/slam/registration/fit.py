"""Measures how well two submaps agree at a pose: in shape, in pattern and in hue."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist

from pvmap.geometry.poses import Pose
from pvmap.slam.registration.cloud import Cloud
from pvmap.slam.registration.submap import Submap

REACH_M, THICKNESS_M = 0.1, 0.05  # within which two points are on the same surface
SAMPLE, PLANE_SAMPLE = 2000, 400
MAX_PLANE_M2, PLANE_SLOPE = 1.5, 0.1
PATCH_M, MIN_PATCH_POINTS = 0.6, 8
PATCH_SHIFTS = 0, 1 / 3, 2 / 3  # of their grid, which would otherwise matter
MAX_CONTRAST, MIN_CONTRAST = 0.25, 0.05  # the second is the deviation of a patch with a pattern
UNLIKE, ALIKE = 0.25, 0.5  # correlations of a patch's contrast
HUE_NOISE = 0.04
CLEAR_SLOPE = 1.0  # of the contrast, per metre
HUE_WEIGHT, CONFLICT_WEIGHT = 1.5, 0.4
MAX_CONFLICT = 0.25
CLEAR_PATTERN, CLEAR_HUE, CLEAR_PATTERNED_M2, CLEAR_CONFLICT_M2 = 0.45, 0.7, 3.0, 1.5


class Fit(NamedTuple):
    """Areas in square metres, and sums over areas. Those of several overlaps add up."""

    upright_m2: float  # in both submaps. Floors are left out, and walls count little: many fit.
    conflict_m2: float  # in one, where the other saw empty space
    patterned_m2: float  # in both, with a pattern in either
    alike_m2: float  # of that, with the same pattern
    unlike_m2: float  # or with clearly another one
    shared_hue: float  # the covariance of the hues
    possible_hue: float  # what that would be if they were the same
    constraint_m2: float  # the area that resists a shift, in the direction that has least

    @classmethod
    def of(cls, source: Submap, target: Submap, T_target_source: Pose) -> Self:
        moved = source.fine.moved(T_target_source)
        rows, their_rows = _on_surface(moved, target.fine)
        if len(rows) < MIN_PATCH_POINTS:
            return cls(*[0.0] * len(cls._fields))
        ours, theirs, point_m2 = moved[rows], target.fine[their_rows], moved.spacing_m**2
        upright = theirs[np.abs(theirs.normals @ target.T_level_piece[2, :3]) < 0.7]
        conflict_m2 = _conflict_m2(source, target, T_target_source)
        conflict_m2 += _conflict_m2(target, source, np.linalg.inv(T_target_source))
        some = slice(None, None, len(rows) // SAMPLE + 1)
        our_slopes = source.fine.slopes(rows[some]) @ T_target_source[:3, :3].T
        share = _constraint(theirs.normals[some], our_slopes, target.fine.slopes(their_rows[some]))
        patterns = np.mean([_patterns(ours, theirs, shift) for shift in PATCH_SHIFTS], axis=0)
        counts = *patterns, *_hues(ours, theirs), share * len(rows)
        return cls(_varied_m2(upright), conflict_m2, *(float(n * point_m2) for n in counts))

    @classmethod
    def pooled(cls, fits: Iterable["Fit"]) -> Self:
        return cls(*map(sum, zip(*fits, strict=True)))

    @property
    def conflict(self) -> float:
        return self.conflict_m2 / (self.conflict_m2 + self.upright_m2 + 1e-9)

    @property
    def other_pattern(self) -> float:
        return self.unlike_m2 / (self.patterned_m2 + 1e-9)

    @property
    def other_hue(self) -> float:
        return 1 - self.shared_hue / (self.possible_hue + 1e-9)

    @property
    def mismatch(self) -> float:
        """How much speaks against this being one place, from 0 upwards."""
        return self.other_pattern + HUE_WEIGHT * self.other_hue**2 + CONFLICT_WEIGHT * self.conflict

    @property
    def is_elsewhere(self) -> bool:
        """Whether the two are clearly two places. Real cameras alone give a fair mismatch."""
        looks_other = self.other_pattern > CLEAR_PATTERN or self.other_hue > CLEAR_HUE
        is_in_conflict = self.conflict > MAX_CONFLICT and self.conflict_m2 > CLEAR_CONFLICT_M2
        return is_in_conflict or (looks_other and self.patterned_m2 > CLEAR_PATTERNED_M2)


def _on_surface(ours: Cloud, theirs: Cloud) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows of our points that lie on their surface, and of their nearest points."""
    rows, nearest = theirs.partners(ours, REACH_M)
    offsets = ours.points[rows] - theirs.points[nearest]
    is_on = np.abs(np.sum(offsets * theirs.normals[nearest], axis=1)) < THICKNESS_M
    return rows[is_on], nearest[is_on]


def _conflict_m2(ours: Submap, theirs: Submap, T_theirs_ours: Pose) -> float:
    """Returns the area of our surface that they saw through, and never saw."""
    some = ours.fine.sample(SAMPLE).moved(T_theirs_ours)
    through = some[theirs.saw_through(some.points)]
    return float((len(through) - len(_on_surface(through, theirs.fine)[0])) * some.spacing_m**2)


def _varied_m2(cloud: Cloud) -> float:
    """Returns a surface's area, of which no one plane gives more than `MAX_PLANE_M2`."""
    some = cloud.sample(PLANE_SAMPLE)
    points, normals, point_m2 = some.points, some.normals, some.spacing_m**2
    offsets_m = normals @ points.T - np.sum(normals * points, axis=1, keepdims=True)
    is_in_plane = np.abs(offsets_m) < THICKNESS_M + PLANE_SLOPE * cdist(points, points)
    planes_m2 = np.sum(is_in_plane & (normals @ normals.T > 0.9), axis=1) * point_m2
    return float(np.sum(np.minimum(MAX_PLANE_M2 / planes_m2, 1)) * point_m2)


def _patterns(ours: Cloud, theirs: Cloud, shift: float) -> tuple[int, int, int]:
    """Counts the pairs of points in patches with a pattern, with the same one, and with another."""
    patches, counts = theirs.voxels(PATCH_M, shift)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(patches, values) / counts

    a, b = (MAX_CONTRAST * np.tanh(each.contrasts / MAX_CONTRAST) for each in (ours, theirs))
    a, b = a - mean(a)[patches], b - mean(b)[patches]
    deviations = np.sqrt([mean(a * a), mean(b * b)])
    correlations = mean(a * b) / (deviations.prod(axis=0) + 1e-9)
    patterned = counts * (deviations.max(axis=0) > MIN_CONTRAST) * (counts >= MIN_PATCH_POINTS)
    return patterned.sum(), patterned @ (correlations > ALIKE), patterned @ (correlations < UNLIKE)


def _hues(ours: Cloud, theirs: Cloud) -> tuple[float, float]:
    """Returns the summed covariance of the hues, and its greatest possible value.

    The colour of the light cancels. If either side is grey, the two are equal.
    """
    a, b = (each.hues - each.hues.mean(axis=0) for each in (ours, theirs))
    noise = len(a) * HUE_NOISE**2
    return np.sum(a * b) + noise, np.sqrt(np.sum(a * a) * np.sum(b * b)) + noise


def _constraint(normals: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> float:
    """Returns the least share of the points that a shift would show in, by shape or by slopes."""
    a, b = (s / np.hypot(np.linalg.norm(s, axis=1), CLEAR_SLOPE)[:, None] for s in (ours, theirs))
    # Noise cancels in the product of the two sides' slopes.
    return np.linalg.eigvalsh(normals.T @ normals + (a.T @ b + b.T @ a) / 2)[0] / len(normals)
