"""Finds the camera among all anchors: at the start, when it is lost, and after a wide step."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pvmap.geometry.poses import Pose
from pvmap.slam.backend.place_recognition import PlaceRecogniser
from pvmap.slam.frontend.alignment import Alignment
from pvmap.slam.frontend.atlas import Atlas
from pvmap.slam.frontend.guesses import INLIERS, Guess, guesses
from pvmap.slam.frontend.initial_pose import InitialPose
from pvmap.slam.frontend.tracker import Tracker
from pvmap.slam.frontend.view import View

MATCHED, ALIGNED = 10, 3  # anchors, for one view
MANY_INLIERS = 50


class Fit(NamedTuple):
    """A view's alignment, in the piece of the anchor that it was matched with."""

    anchor: int
    found: Alignment
    is_doubtful: bool = False  # whether it may be to a place that only looks the same


class Relocaliser:
    """Proposes the anchors that a view may show, and verifies the poses that they give."""

    def __init__(self) -> None:
        self.places = PlaceRecogniser()

    def fits(
        self, view: View, atlas: Atlas, last: tuple[Tracker, Pose] | None = None
    ) -> Iterator[Fit]:
        """Yields the view's fits: in the local map of the last pose, elsewhere, and doubtful."""
        near = last[0].near(last[1])[0] if last else []
        found = guesses(view, atlas, near)
        if found and found[0].inliers >= MANY_INLIERS:  # spares the search among all anchors
            yield from _verified(view, atlas, [found.pop(0)])
        similar = self.places.query(view.features)[:MATCHED]
        found += guesses(view, atlas, [anchor for anchor in similar if anchor not in near])
        found.sort(key=lambda guess: -guess.inliers)
        local = [guess for guess in found if last and last[0].is_local(guess.anchor)]
        yield from _verified(view, atlas, local)
        # Where pieces overlap, a pose in the largest is of most use.
        ranks = atlas.piece_numbers()
        others = [guess for guess in found if not (last and last[0].is_local(guess.anchor))]
        others.sort(key=lambda guess: ranks[guess.anchor] if guess.inliers > INLIERS[1] else np.inf)
        doubtful = []
        for guess in others[:ALIGNED]:
            fit = guess.verified(view, atlas, with_neighbours=True)
            if fit and guess.has_rival(view, atlas, found):
                return
            if fit and guess.proves(fit, view):
                yield Fit(guess.anchor, fit)
            elif fit:
                doubtful.append(Fit(guess.anchor, fit, is_doubtful=True))
        yield from doubtful

    def fits_near(self, view: View, atlas: Atlas, initial: InitialPose) -> Iterator[Fit]:
        """Yields the fits that an initial pose allows, even if the view fits elsewhere too."""
        in_map = np.flatnonzero(atlas.pieces == 0)
        errors = dict(zip(in_map.tolist(), initial.errors(atlas.poses[in_map]), strict=True))
        similar = [at for at in self.places.query(view.features) if errors.get(at, np.inf) < 3]
        nearest = sorted(errors, key=errors.__getitem__)
        found = guesses(view, atlas, sorted({*similar[:MATCHED], *nearest[:MATCHED]}))
        yield from _verified(view, atlas, [g for g in found if initial.allows(g.pose)])


def is_proven(view: View, atlas: Atlas, near: list[int], pose: Pose) -> bool:
    """Says whether a view alone proves its pose among some anchors."""
    best = next((each for each in guesses(view, atlas, near) if each.is_like(pose)), None)
    return bool(best and best.certain(view, atlas, []))


def _verified(view: View, atlas: Atlas, tried: list[Guess]) -> Iterator[Fit]:
    for guess in tried[:ALIGNED]:
        if found := guess.verified(view, atlas, with_neighbours=True):
            yield Fit(guess.anchor, found)
