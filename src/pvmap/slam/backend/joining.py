"""Joins pieces, and closes loops, where a place is seen from too far aside for its features."""

from collections.abc import Mapping
from itertools import permutations

import numpy as np
from scipy.spatial.distance import cdist

from pvmap.common.progress import Progress, silently
from pvmap.geometry.up import Z
from pvmap.slam.backend.optimiser import Optimiser
from pvmap.slam.frontend.atlas import Edge
from pvmap.slam.frontend.initial_pose import InitialPose
from pvmap.slam.registration.edges import edges_of
from pvmap.slam.registration.prior import Prior
from pvmap.slam.registration.register import Match, register
from pvmap.slam.registration.submap import Labels, Submap, foci, submaps

Initial = tuple[int, InitialPose]  # an anchor, and where the user says that it is in piece 0

MIN_NEW, MAX_NEW = 4, 40  # anchors between tries; within that, the piece must have grown by half
LOOP_ANCHORS, LOOP_GAP = 10, 20  # the newest so many, against those at least so much older
SAME_FOCUS_M = 1.5


class Joiner:
    """Registers new anchors with the other pieces, and with the old anchors of their own.

    Tries are spaced by counts of anchors, so that they cost little and runs are repeatable.
    """

    def __init__(
        self,
        graph: Optimiser,
        ups: Mapping[int, np.ndarray] | None = None,
        labels: Labels = lambda _: None,
    ) -> None:
        """`ups` has the up direction of each piece in which that is not z."""
        self._graph, self._ups, self._labels = graph, ups or {}, labels
        self._untried = self._unlooped = len(graph.atlas)

    def update(self, initial: Initial | None = None, is_last: bool = False) -> bool:
        """Makes the tries that are due after a new anchor, and says if edges were added."""
        pieces, added = self._graph.atlas.pieces, False
        count = len(pieces)
        if count - self._unlooped >= (MIN_NEW if is_last else LOOP_ANCHORS):
            self._unlooped, added = count, self._close_loop()
        earlier = np.sum(pieces[: self._untried] == pieces[-1:])
        if count - self._untried >= (1 if is_last else np.clip(earlier / 2, MIN_NEW, MAX_NEW)):
            since, self._untried = self._untried, count
            added |= self.join(since, initial)
        return added

    def join(
        self, since: int = 0, initial: Initial | None = None, progress: Progress = silently
    ) -> bool:
        """Joins all pieces that the anchors from `since` on connect, and says if there were any."""
        atlas, tried, joins = self._graph.atlas, set(), 0
        while True:
            pieces = sorted(np.unique(atlas.pieces).tolist(), key=atlas.size_of, reverse=True)
            if len(pieces) < 2:
                return joins > 0
            members = {piece: np.flatnonzero(atlas.pieces == piece) for piece in pieces}
            parts = {piece: self.submaps(members[piece]) for piece in pieces}
            for target, source in progress([*permutations(pieces, 2)], "Finding overlaps"):
                pair = source, target, len(members[source]), len(members[target])
                if pair not in tried and members[source][-1] >= since:
                    tried.add(pair)
                    prior = self._prior(initial, source, target)
                    matches = register(parts[source], parts[target], prior, since=since)
                    if matches and self._graph.try_loops(_edges(matches)):
                        joins += 1
                        break
            else:
                return joins > 0

    def rules_out(self, loop: Edge) -> bool:
        """Says whether the surroundings of a loop between two pieces are clearly two places."""
        atlas = self._graph.atlas
        source, target = self._submap_at(loop.new), self._submap_at(loop.old)
        pose = atlas.poses[loop.old] @ loop.T_old_new @ np.linalg.inv(atlas.poses[loop.new])
        return Match.near(source, target, pose).fit.is_elsewhere

    def loops(self, new: np.ndarray, old: np.ndarray) -> list[Edge]:
        """Returns edges between two sets of anchors of one piece, which may have drifted apart."""
        pose = self._graph.atlas.poses[new[-1]]
        prior = Prior(pose, InitialPose(pose, self._up(new)))
        return _edges(register(self.submaps(new), self.submaps(old), prior))

    def _close_loop(self) -> bool:
        """Registers the newest anchors with old ones that look at the same place, if unlinked."""
        atlas = self._graph.atlas
        members = np.flatnonzero(atlas.pieces == atlas.pieces[-1])
        first = max(len(atlas) - LOOP_ANCHORS, len(atlas.bodies))
        recent = members[members >= first]
        old = members[members < max(first - LOOP_GAP, len(atlas.bodies))]
        if np.isin([each for anchor in recent for each in atlas.neighbours[anchor]], old).any():
            return False
        old = np.setdiff1d(old, atlas.neighbourhood(recent[0]))
        places = foci(atlas.anchors, atlas.poses)
        if not np.any(cdist(places[old], places[recent]) < SAME_FOCUS_M):
            return False
        loops = self.loops(recent, old)
        # These edges are rougher than tracking's, and so are of use only against real drift.
        return not all(map(self._graph.is_consistent, loops)) and self._graph.try_loops(loops)

    def submaps(self, members: np.ndarray) -> list[Submap]:
        """Returns the submaps of some anchors of one piece."""
        atlas = self._graph.atlas
        return submaps(atlas.anchors, atlas.poses, self._up(members), members, self._labels)

    def _submap_at(self, anchor: int) -> Submap:
        atlas = self._graph.atlas
        focus = foci([atlas.anchors[anchor]], atlas.poses[[anchor]])
        parts = self.submaps(np.sort(atlas.neighbourhood(anchor)))
        return min(parts, key=lambda part: float(np.linalg.norm(part.foci.mean(axis=0) - focus)))

    def _up(self, members: np.ndarray) -> np.ndarray:
        return self._ups.get(int(self._graph.atlas.pieces[members[0]]), Z)

    def _prior(self, initial: Initial | None, source: int, target: int) -> Prior | None:
        atlas = self._graph.atlas
        if initial and (atlas.pieces[initial[0]], 0) == (source, target):
            return Prior(atlas.poses[initial[0]], initial[1])
        return None


def _edges(matches: list[Match]) -> list[Edge]:
    return [edge for match in matches for edge in edges_of(match)]
