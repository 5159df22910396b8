"""Poses of a view for which there is no prediction: features propose, and alignment verifies."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pvmap.geometry.poses import Pose, is_within
from pvmap.slam.frontend.alignment import Alignment, align
from pvmap.slam.frontend.atlas import Atlas, Edge
from pvmap.slam.frontend.matching import match
from pvmap.slam.frontend.view import View

# The more features agree on a pose, the less its alignment needs to show. Another viewpoint or
# other light lowers that, while two unrelated views seldom have more than eight such features.
INLIERS, AGREEMENT, OVERLAP = (8, 20, 40), (0.8, 0.55, 0.3), (0.5, 0.25, 0.1)
# With nothing else to go by, it takes more: other rooms have the same chair, or the same poster.
SURE_INLIERS, SURE_AGREEMENT, SURE_OVERLAP = (15, 40, 70), (0.8, 0.55, 0.35), (0.9, 0.9, 0.4)
SURE_COVERAGE = 0.55
SAME_GUESS = 0.3, 10.0  # metres, degrees
WITHIN_DRIFT = 1.0, 30.0
NEIGHBOURS = 4
RIVAL_SHARE = 0.6  # of a guess's inliers


class Guess(NamedTuple):
    """A view's pose in an anchor's piece, according to so many features."""

    anchor: int
    pose: Pose
    inliers: int

    def is_like(self, pose: Pose) -> bool:
        return is_within(self.pose, pose, *SAME_GUESS)

    def verified(self, view: View, atlas: Atlas, with_neighbours: bool = False) -> Alignment | None:
        """Aligns the view to the anchor, and returns the fit if it is plausible."""
        local = atlas.neighbourhood(self.anchor) if with_neighbours else [self.anchor]
        also = atlas.by_view_change(self.pose, local)[0][:NEIGHBOURS]
        overlap, agreement = (np.interp(self.inliers, INLIERS, y) for y in (OVERLAP, AGREEMENT))
        pyramid = atlas.surfels(sorted({self.anchor, *also}))
        found = align(pyramid, view, self.pose, min_overlap=float(overlap))
        return found if found and self.is_like(found.pose) and found.agreement > agreement else None

    def certain(self, view: View, atlas: Atlas, others: Iterable["Guess"]) -> Alignment | None:
        """Returns the fit only if this one view proves it, and fits none of the other guesses."""
        found = self.verified(view, atlas, with_neighbours=True)
        is_sure = found and self.proves(found, view) and not self.has_rival(view, atlas, others)
        return found if is_sure else None

    def edge(self, atlas: Atlas, new: int, found: Alignment) -> Edge:
        """Returns the edge that a fit gives, if the view is that of the anchor `new`."""
        T_old_new = np.linalg.inv(atlas.poses[self.anchor]) @ found.pose
        return Edge(self.anchor, new, T_old_new, found.covariance)

    def proves(self, found: Alignment, view: View) -> bool:
        """Says whether a fit is good enough, and of enough of the view, to need no other sign."""
        overlap = np.interp(self.inliers, SURE_INLIERS, SURE_OVERLAP)
        agreement = np.interp(self.inliers, SURE_INLIERS, SURE_AGREEMENT)
        is_good = found.overlap > overlap and found.agreement > agreement
        return bool(is_good and found.coverage(view) > SURE_COVERAGE)

    def has_rival(self, view: View, atlas: Atlas, others: Iterable["Guess"]) -> bool:
        """Says whether the view fits as well elsewhere in the piece, as in a look-alike room."""
        return any(
            other.inliers >= RIVAL_SHARE * self.inliers
            and atlas.pieces[other.anchor] == atlas.pieces[self.anchor]
            and not is_within(self.pose, other.pose, *WITHIN_DRIFT)
            and other.verified(view, atlas)
            for other in others
        )


def guesses(view: View, atlas: Atlas, anchors: Iterable[int]) -> list[Guess]:
    """Returns the poses that matching the view with each anchor gives, the best supported first."""
    matches = ((at, match(view.features, atlas.anchors[at].features)) for at in anchors)
    found = [Guess(at, atlas.poses[at] @ m.pose, m.inliers) for at, m in matches if m]
    return sorted((g for g in found if g.inliers >= INLIERS[0]), key=lambda each: -each.inliers)
