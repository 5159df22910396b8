"""Frame-to-model tracking against the local map."""

from collections.abc import Iterator
from itertools import islice
from operator import attrgetter

import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.geometry.poses import Pose, is_within, make_pose
from pvmap.slam.frontend.alignment import (
    CONVINCING_AGREEMENT,
    MIN_AGREEMENT,
    Alignment,
    align,
    align_partly,
    align_without_slide,
    contradicts,
)
from pvmap.slam.frontend.anchor import Anchor
from pvmap.slam.frontend.atlas import Atlas, Edge
from pvmap.slam.frontend.guesses import guesses
from pvmap.slam.frontend.surfels import Surfels
from pvmap.slam.frontend.view import View

ANCHORS_IN_USE = 4
ANCHORS_MATCHED = 2
NEW_ANCHOR_VIEW_CHANGE = 0.2
# Anchors that have lasted a while cover twice that, or their number would grow for days.
KNOWN_VIEW_CHANGE, KNOWN_AFTER_NS = 0.4, 60 * 10**9
NEW_ANCHOR_OVERLAP = 0.6
OVERLAP_AMONG_MOVERS = 1.5  # movers leave holes in anchors, so it takes more to cover a view
SWITCH_VIEW_CHANGE = 0.05  # by which another anchor must be nearer, to become the reference
CLEAR_AGREEMENT, MARGIN = 0.8, 0.04
CLEAR_GAIN = 0.15  # in agreement; blur alone can give the background a smaller one
# Guesses to the left and right, which catch a sudden turn when there are no corners to match.
TURNS = [make_pose((0, 0, 0), Rotation.from_euler("y", to, degrees=True)) for to in (-15, 15)]
SAME_PLACE_M = 0.05
SAME_PLACE_DEGREES = 3.0


class Tracker:
    """Aligns views to the local map: the anchors around one reference anchor.

    Its cost therefore does not grow with the atlas. Poses are in the reference's piece.
    """

    def __init__(self, atlas: Atlas, reference: int) -> None:
        self.atlas, self.reference = atlas, reference
        self._local = atlas.neighbourhood(reference)
        self._cached: tuple[list[int], list[Surfels]] = [], []

    def near(self, pose: Pose) -> tuple[list[int], np.ndarray]:
        """Returns the anchors to track against, nearest first, and their view changes."""
        anchors, changes = self.atlas.by_view_change(pose, self._local)
        # A stored keyframe has no surfels if the map has dropped it since.
        usable = (
            i for i, at in enumerate(anchors) if self.atlas.anchors[at].pyramid[0].points.size
        )
        chosen = list(islice(usable, ANCHORS_IN_USE)) or [0]
        return [anchors[i] for i in chosen], changes[chosen]

    def anchors_near(self, pose: Pose) -> list[tuple[Anchor, Pose]]:
        """Returns the anchors to track against, each with T_anchor_camera."""
        atlas, near = self.atlas, self.near(pose)[0]
        return [(atlas.anchors[i], np.linalg.inv(atlas.poses[i]) @ pose) for i in near]

    def track(self, view: View, predicted: Pose, last: Pose) -> Alignment | None:
        """Returns an alignment that observes all six degrees of freedom, if there is one."""
        found = self._best_alignment(view, predicted, last)
        if not found and view.has_movers:
            # Anchors with holes drift apart, until no pose fits them all. So try the newest alone.
            alone = align(self.atlas.surfels([max(self._local)]), view, predicted)
            found = alone if alone and alone.agreement > CONVINCING_AGREEMENT else None
        if found and found.far_agreement > min(CLEAR_AGREEMENT, found.agreement - MARGIN):
            return found
        # A large moving object may have dragged or spoilt the fit, so try the background alone.
        behind = align(self._surfels_near(predicted), view, predicted, by_background=True)
        # A bare background never fits well, and says nothing against the object in front of it.
        to_beat = max(found.far_agreement + CLEAR_GAIN if found else 0, CONVINCING_AGREEMENT)
        return behind if behind and behind.far_agreement > to_beat else found

    def track_partly(self, view: View, predicted: Pose) -> Alignment | None:
        """Aligns a degenerate view, keeping the prediction along the unobservable directions."""
        found = align_partly(self._surfels_near(predicted), view, predicted)
        return found if found and found.agreement > MIN_AGREEMENT else None

    def without_slide(self, view: View, predicted: Pose, found: Alignment) -> Alignment:
        """Returns a fit that stays at the prediction, unless `found` is clearly better.

        Along a wall with faint shading, noise can carry a fit far and leave it just as good.
        """
        held = align_without_slide(self._surfels_near(predicted), view, predicted, found.pose)
        return held if held and held.agreement > found.agreement - CLEAR_GAIN else found

    def is_local(self, anchor: int) -> bool:
        return anchor in self._local

    def is_in_piece(self, anchor: int) -> bool:
        """Says whether an anchor is in the same piece as the reference."""
        return self.atlas.pieces[anchor] == self.atlas.pieces[self.reference]

    def rules_out(self, view: View, pose: Pose) -> bool:
        """Says whether the view contradicts the local map, if it was taken from this pose."""
        return contradicts(self._surfels_near(pose), view, pose)

    def needs_anchor(self, view: View, found: Alignment) -> bool:
        """Says whether the view is far from all anchors, or overlaps them too little."""
        near, changes = self.near(found.pose)
        is_apart = changes[0] > SWITCH_VIEW_CHANGE
        if view.has_movers and is_apart and found.overlap < OVERLAP_AMONG_MOVERS:
            return True
        is_known = [self.atlas.anchors[i].is_older(KNOWN_AFTER_NS, view.stamp_ns) for i in near]
        is_far = changes > np.where(is_known, KNOWN_VIEW_CHANGE, NEW_ANCHOR_VIEW_CHANGE)
        return bool(is_far.all() or found.overlap < NEW_ANCHOR_OVERLAP)

    def new_anchor(self, view: View, found: Alignment, sigmas: np.ndarray) -> tuple[Anchor, Edge]:
        """Returns an anchor made from the view, and its edge from the nearest anchor.

        `sigmas` are those of the prediction. They apply along the degenerate directions.
        """
        nearest, earlier = self.near(found.pose)[0][0], self.anchors_near(found.pose)
        edge = Edge(nearest, len(self.atlas), earlier[0][1], found.covariance_with(sigmas))
        return Anchor.of(view, earlier), edge

    def best_reference(self, pose: Pose) -> int:
        """Returns the nearest anchor, or the present reference if that is almost as near."""
        near, changes = self.near(pose)
        as_good = near[: np.searchsorted(changes, changes[0] + SWITCH_VIEW_CHANGE)]
        return self.reference if self.reference in as_good else near[0]

    def _best_alignment(self, view: View, predicted: Pose, last: Pose) -> Alignment | None:
        """Aligns from each guess in turn, until a fit confirms its guess or an earlier fit.

        From a poor guess, a view can slide along a wall into a wrong pose that still fits well.
        """
        fits: list[Alignment] = []
        for guess in self._guesses(view, predicted, last):
            found = align(self._surfels_near(guess), view, guess)
            if found is None or found.agreement < MIN_AGREEMENT:
                continue
            as_guessed = found.agreement > CONVINCING_AGREEMENT and same_place(found.pose, guess)
            repeated = any(same_place(found.pose, fit.pose) for fit in fits)
            if as_guessed or repeated:
                return max([*fits, found], key=attrgetter("agreement"))
            fits.append(found)
        convincing = [fit for fit in fits if fit.agreement > CONVINCING_AGREEMENT]
        return max(convincing, key=attrgetter("agreement"), default=None)

    def _guesses(self, view: View, predicted: Pose, last: Pose) -> Iterator[Pose]:
        """Yields initial guesses, best first. Features are matched only if the first one fails."""
        yield predicted
        near = self.near(last)[0][:ANCHORS_MATCHED]
        yield from (guess.pose for guess in guesses(view, self.atlas, near))
        if not same_place(last, predicted):
            yield last
        yield from (last @ turn for turn in TURNS)

    def _surfels_near(self, pose: Pose) -> list[Surfels]:
        """Returns the merged surfel pyramid of the anchors nearest to a pose."""
        if (chosen := sorted(self.near(pose)[0])) != self._cached[0]:
            self._cached = chosen, self.atlas.surfels(chosen)
        return self._cached[1]


def same_place(first: Pose, second: Pose) -> bool:
    return is_within(first, second, SAME_PLACE_M, SAME_PLACE_DEGREES)
