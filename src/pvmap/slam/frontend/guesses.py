"""Poses of a view for which there is no prediction: features propose, and alignment verifies."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pvmap.geometry.poses import Pose, is_within
from pvmap.slam.frontend.alignment import Alignment, align
from pvmap.slam.frontend.atlas import Atlas
from pvmap.slam.frontend.matching import match
from pvmap.slam.frontend.view import View

# The more features agree on a pose, the less its alignment needs to show. Another viewpoint or
# other light lowers that, while two unrelated views seldom have more than eight such features.
INLIERS, AGREEMENT, OVERLAP = (8, 20, 40), (0.8, 0.55, 0.3), (0.5, 0.25, 0.1)
SAME_GUESS = 0.3, 10.0  # metres, degrees
WITHIN_DRIFT = 1.0, 30.0
RIVAL_SHARE = 0.6  # of a guess's inliers


class Guess(NamedTuple):
    """A view's pose in an anchor's piece, according to so many features."""

    anchor: int
    pose: Pose
    inliers: int

    def verified(self, view: View, atlas: Atlas, also: Iterable[int] = ()) -> Alignment | None:
        """Aligns the view to the anchor and to any others, and returns the fit if it convinces."""
        overlap, agreement = (np.interp(self.inliers, INLIERS, y) for y in (OVERLAP, AGREEMENT))
        pyramid = atlas.surfels(sorted({self.anchor, *also}))
        found = align(pyramid, view, self.pose, min_overlap=float(overlap))
        is_near = found and is_within(self.pose, found.pose, *SAME_GUESS)
        return found if found and is_near and found.agreement > agreement else None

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
