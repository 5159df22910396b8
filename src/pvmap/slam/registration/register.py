"""Registers submaps: a search proposes poses, ICP refines them, and one must clearly fit best."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist

from pvmap.geometry.poses import Pose, is_within, transform
from pvmap.slam.registration.fit import MAX_CONFLICT, Fit
from pvmap.slam.registration.icp import refined
from pvmap.slam.registration.prior import Prior
from pvmap.slam.registration.search import proposals
from pvmap.slam.registration.submap import Submap

# The area that must have the same pattern on both sides.
FOR_JOIN_M2, FOR_VIEW_M2 = 3.0, 1.0
WITH_PRIOR = 0.5  # of that is enough
MIN_CONSTRAINT = 0.1  # of that must resist a shift in any direction
MAX_MISMATCH, MISMATCH_WITH_PRIOR = 0.29, 0.4
RIVAL_AREA, RIVAL_MISMATCH = 0.4, 0.1  # a share of the best match's, and a margin above it

PROPOSALS, CANDIDATES = 12, 5  # are refined on the coarse clouds, and on the fine ones
MIN_SCORE = 0.4  # of the best proposal's
COARSE_POINTS, FINE_POINTS = 600, 1500
SAME_START, SAME_PLACE = (0.2, 5.0), (0.5, 15.0)  # metres, degrees
OVERLAP_M, LITTLE_DRIFT_M = 2.0, 8.0


class Match(NamedTuple):
    """A pose of one submap's frame in another's, and how well the two fit there."""

    source: Submap
    target: Submap
    pose: Pose
    fit: Fit

    @classmethod
    def near(cls, source: Submap, target: Submap, guess: Pose) -> Self:
        pose = refined(source.fine.sample(FINE_POINTS), target.fine, guess)
        return cls(source, target, pose, Fit.of(source, target, pose))

    def reversed(self) -> "Match":
        return Match(self.target, self.source, np.linalg.inv(self.pose), self.fit)

    def is_rival(self, other: "Match") -> bool:
        """Says whether another match is elsewhere, and not clearly worse."""
        return (
            not _is_near(self.source, self.pose, other.pose, SAME_PLACE)
            and other.fit.alike_m2 > RIVAL_AREA * self.fit.alike_m2
            and other.fit.mismatch < self.fit.mismatch + RIVAL_MISMATCH
        )


def register(
    sources: Sequence[Submap],
    targets: Sequence[Submap],
    prior: Prior | None = None,
    needed_m2: float = FOR_JOIN_M2,
    since: int = 0,
) -> list[Match]:
    """Returns the matches around one place that both sides show, or none if there is any doubt.

    Only the sources that have an anchor from `since` on are searched for.
    """
    needed_m2 *= WITH_PRIOR if prior else 1
    convinces = partial(_convinces, needed_m2, MISMATCH_WITH_PRIOR if prior else MAX_MISMATCH)
    for source in [each for each in sources if max(each.ids) >= since]:
        found = _candidates(source, targets, prior, needed_m2)
        convincing = [each for each in found if convinces(each.fit)]
        best = max(convincing, key=lambda each: each.fit.alike_m2, default=None)
        if not best or any(map(best.is_rival, found)):
            continue
        # It may be the source that has two rooms alike.
        others = [] if prior else [each for each in sources if each is not source]
        if any(map(best.reversed().is_rival, _candidates(best.target, others, None, needed_m2))):
            continue
        matches = [best, *_around(best, sources, targets)]
        if convinces(Fit.pooled(each.fit for each in matches)):
            return [each for each in matches if convinces(each.fit)]
    return []


def _convinces(needed_m2: float, max_mismatch: float, fit: Fit) -> bool:
    is_enough = fit.alike_m2 > needed_m2 and fit.constraint_m2 > MIN_CONSTRAINT * needed_m2
    return is_enough and fit.mismatch < max_mismatch and fit.conflict < MAX_CONFLICT


def _candidates(
    source: Submap, targets: Sequence[Submap], prior: Prior | None, needed_m2: float
) -> list[Match]:
    """Returns the matches that the best few proposals lead to."""
    if source.coarse.area_m2 < needed_m2:
        return []
    proposed = [
        (score, target, pose)
        for target in targets
        if (not prior or prior.allows_overlap(source, target)) and target.coarse.area_m2 > needed_m2
        for score, pose in proposals(source, target, prior)
    ]
    proposed.sort(key=lambda each: -each[0])
    found: list[Match] = []
    for score, target, rough in proposed[:PROPOSALS]:
        if score < MIN_SCORE * proposed[0][0] or len(found) == CANDIDATES:
            break
        pose = refined(source.coarse.sample(COARSE_POINTS), target.coarse, rough)
        if not any(
            m.target is target and _is_near(source, m.pose, pose, SAME_START) for m in found
        ):
            found.append(Match.near(source, target, pose))
    return [each for each in found if not prior or prior.allows(each.pose)]


def _around(match: Match, sources: Sequence[Submap], targets: Sequence[Submap]) -> list[Match]:
    """Returns the matches of the neighbouring submaps that this one makes overlap."""
    centre = match.source.foci.mean(axis=0)
    near = [s for s in sources if np.linalg.norm(s.foci.mean(axis=0) - centre) < LITTLE_DRIFT_M]
    found = []
    for source, target in product(near, targets):
        overlaps = cdist(transform(match.pose, source.foci), target.foci).min() < OVERLAP_M
        if overlaps and (source, target) != match[:2]:
            pose = refined(source.coarse.sample(COARSE_POINTS), target.coarse, match.pose)
            pose = pose if _is_near(source, pose, match.pose, SAME_PLACE) else match.pose
            found.append(Match.near(source, target, pose))
    return found


def _is_near(source: Submap, first: Pose, second: Pose, limits: tuple[float, float]) -> bool:
    """Says whether two poses put the middle of a submap at about the same place and heading."""
    middle = np.eye(4)
    middle[:3, 3] = source.foci.mean(axis=0)
    return is_within(first @ middle, second @ middle, *limits)
