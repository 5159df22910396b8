"""Loop closure: detection, geometric verification and correction of the drift."""

import numpy as np

from pvmap.geometry.pose_graph import KnownMap
from pvmap.geometry.poses import Pose
from pvmap.geometry.surface import levelling_pose
from pvmap.geometry.up import Z
from pvmap.slam.backend.ground import ground_transform
from pvmap.slam.backend.joining import Initial, Joiner
from pvmap.slam.backend.optimiser import Optimiser, inflated
from pvmap.slam.frontend.alignment import CONVINCING_AGREEMENT, MIN_AGREEMENT, align
from pvmap.slam.frontend.anchor import Anchor
from pvmap.slam.frontend.atlas import Atlas, Edge
from pvmap.slam.frontend.guesses import Guess, guesses
from pvmap.slam.frontend.initial_pose import InitialPose
from pvmap.slam.frontend.view import View

LOCAL_EDGES = 2  # besides the one that tracking gives
CANDIDATES = 2  # by position
MATCHED, ALIGNED = 6, 3  # candidates by appearance
INITIAL_POSE_ANCHORS = 60  # after so many, a wrong initial pose no longer keeps a piece apart
MAX_VIEW_CHANGE = 0.5
CONFIRMED_WITHIN_ANCHORS = 5  # a loop that is not consistent needs a second one nearby
NO_DRIFT = 0.04, 1.5  # metres, degrees; a loop that corrects more may move stored anchors too
GROWTH = 1.2  # without loops, the graph is solved each time it has grown by this factor
GROUNDING_ANCHORS, GROUNDING_VIEWS = 200, 50


class LoopCloser:
    """Links each new anchor to the older ones that it overlaps."""

    def __init__(self) -> None:
        self.graph, self.loops = Optimiser(), 0
        self._joiner = Joiner(self.graph)
        self.finds_ground = True  # False once the robot's mount or odometry defines the ground
        self.is_upright = False  # whether z is known to be roughly up in every piece
        self.is_sensed = False  # whether TF or an IMU has told that
        self._unconfirmed: list[Edge] = []
        self._solved_at = 0
        self._initial: Initial | None = None

    @property
    def atlas(self) -> Atlas:
        return self.graph.atlas

    def remember(self, atlas: Atlas, known: KnownMap) -> None:
        """Starts from the atlas of a stored map."""
        self.graph, self._solved_at = Optimiser(atlas, known.graph), len(atlas)
        self._joiner = Joiner(self.graph, {0: known.up})

    def add(
        self,
        anchor: Anchor,
        origin: Edge | Pose,
        view: View | None,
        similar: list[int],
        initial: InitialPose | None = None,
    ) -> Atlas:
        """Adds an anchor, searches its view (if given) for edges, and returns a copy of the atlas.

        `similar` lists the anchors that place recognition proposes, best first. `initial` is
        where the user says that the first anchor of a piece is.
        """
        atlas, new = self.atlas, len(self.atlas)
        atlas.add(anchor, origin)
        if initial:
            self._initial = new, initial
        elif self._initial and new > self._initial[0] + INITIAL_POSE_ANCHORS:
            self._initial = None
        if isinstance(origin, Edge):
            self.graph.edges.append(inflated(origin))
        if view is None:
            return atlas.copy()
        local = atlas.neighbourhood(new)
        for old in self._nearby(np.setdiff1d(local, [new, *atlas.neighbours[new]]))[:LOCAL_EDGES]:
            edge = self._measured(old, view, self.graph.expected(old, new), MIN_AGREEMENT)
            if edge and self.graph.is_consistent(edge):
                self.graph.keep(edge)
        closed = self.close(self._detect_loops(view, similar, local))
        closed |= self._join(at_once=not isinstance(origin, Edge))
        if not closed and len(atlas) >= GROWTH * self._solved_at:
            self.optimise()
        return atlas.copy()

    def finish(self) -> None:
        """Makes a last try at joining pieces, and optimises."""
        if not self._join(at_once=True):
            self.optimise()

    def close(self, loops: list[Edge]) -> bool:
        """Accepts those loops of the newest anchor that pass the checks, and says if any did."""
        closed = False
        for loop in loops:
            recent = (e for e in self._unconfirmed if loop.new - e.new <= CONFIRMED_WITHIN_ANCHORS)
            confirming = [other for other in recent if self.graph.agree(other, loop)]
            if self.graph.is_consistent(loop):
                self.graph.holds_stored &= self.graph.is_consistent(loop, NO_DRIFT)
                self.graph.keep(loop)
            elif confirming and self._try_loops([confirming[-1], loop]):
                self._unconfirmed.clear()
            else:
                self._unconfirmed = [*self._unconfirmed[-20:], loop]
                continue
            closed = True
        if closed:
            self.loops += 1
            self.optimise()
        return closed

    def optimise(self) -> None:
        """Optimises the pose graph, and levels the newest anchor's piece again."""
        self.graph.optimise()
        self._solved_at = len(self.atlas)
        if self.finds_ground and not self.atlas.is_stored(self.atlas.pieces[-1]):
            self._ground(self.atlas.pieces[-1])

    def turn_upright(self, piece: int, up: np.ndarray) -> None:
        """Rotates a piece so that the direction `up` becomes its z axis."""
        members, poses = self.atlas.pieces == piece, self.atlas.poses.copy()
        poses[members] = levelling_pose(up) @ poses[members]
        self.atlas.poses = poses
        self._ground(piece)

    def _join(self, at_once: bool) -> bool:
        """Registers submaps, if that is due, and says if it has added edges."""
        if joined := self._joiner.update(self._initial, at_once):
            self.loops += 1
            self.optimise()
        return joined

    def _try_loops(self, loops: list[Edge]) -> bool:
        """Accepts loops that drift can explain. Between pieces, the surroundings must agree."""
        joins = self.atlas.pieces[loops[-1].old] != self.atlas.pieces[loops[-1].new]
        return not (joins and self._joiner.rules_out(loops[-1])) and self.graph.try_loops(loops)

    def _detect_loops(self, view: View, similar: list[int], local: list[int]) -> list[Edge]:
        """Returns edges from outside the local map to the newest anchor, verified by alignment."""
        atlas, new = self.atlas, len(self.atlas) - 1
        proposed = guesses(view, atlas, [old for old in similar if old not in local][:MATCHED])
        proposed = [guess for guess in proposed if self._is_allowed(guess)]
        loops: list[Edge | None] = []
        for guess in (tried := proposed[:ALIGNED]):
            is_apart = atlas.pieces[guess.anchor] != atlas.pieces[new]  # so drift rules out nothing
            found = (
                guess.certain(view, atlas, proposed) if is_apart else guess.verified(view, atlas)
            )
            if found:
                loops.append(inflated(guess.edge(atlas, new, found)))
        # Proximity finds places without corners, but is trusted only for a small correction.
        same_piece = np.flatnonzero(atlas.pieces == atlas.pieces[new])
        untried = np.setdiff1d(same_piece, [*local, *(guess.anchor for guess in tried)])
        for old in self._nearby(untried)[:CANDIDATES]:
            edge = self._measured(old, view, self.graph.expected(old, new))
            loops.append(edge if edge and self.graph.is_consistent(edge) else None)
        return [loop for loop in loops if loop]

    def _is_allowed(self, guess: Guess) -> bool:
        """Says whether a pose of the newest anchor agrees with the user's initial pose, if any."""
        if not self._initial:
            return True
        (first, initial), pieces, new = self._initial, self.atlas.pieces, len(self.atlas) - 1
        joins_map = pieces[first] == pieces[new] != 0 == pieces[guess.anchor]
        return not joins_map or initial.allows(guess.pose @ self.graph.expected(new, first))

    def _nearby(self, among: np.ndarray) -> list[int]:
        """Returns those of the anchors whose view is near the newest one's, nearest first."""
        anchors, changes = self.atlas.by_view_change(self.atlas.poses[-1], among.astype(int))
        return anchors[: np.searchsorted(changes, MAX_VIEW_CHANGE)]

    def _measured(
        self, old: int, view: View, guess: Pose, min_agreement: float = CONVINCING_AGREEMENT
    ) -> Edge | None:
        """Aligns the newest anchor's view to an old anchor, and returns the edge if it fits."""
        found = align(self.atlas.anchors[old].pyramid, view, guess)
        if found is None or found.agreement < min_agreement:
            return None
        return inflated(Edge(old, len(self.atlas) - 1, found.pose, found.covariance))

    def _ground(self, piece: int) -> None:
        """Puts z up and the floor at zero in a piece.

        Only its first anchors count, since drift or stairs would move the floor later on.
        """
        atlas = self.atlas
        members = np.flatnonzero(atlas.pieces == piece)
        early = members[:GROUNDING_ANCHORS]
        views = early[:: len(early) // GROUNDING_VIEWS + 1]
        seen = [(atlas.anchors[i].pyramid[-2], atlas.poses[i]) for i in views]
        move = ground_transform(seen, Z if self.is_upright else None, self.is_sensed)
        atlas.poses = atlas.poses.copy()  # tracking may share the array
        atlas.poses[members] = move @ atlas.poses[members]
