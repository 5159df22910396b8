"""Loop closure: detection, geometric verification and correction of the drift."""

import numpy as np

from pvmap.geometry.poses import Pose, is_within, motion_between
from pvmap.geometry.surface import levelling_pose
from pvmap.geometry.up import Z
from pvmap.slam.backend.ground import ground_transform
from pvmap.slam.backend.pose_graph import shared_solver
from pvmap.slam.frontend.alignment import CONVINCING_AGREEMENT, MIN_AGREEMENT, align
from pvmap.slam.frontend.anchor import Anchor
from pvmap.slam.frontend.atlas import Atlas, Edge
from pvmap.slam.frontend.features import relative_pose
from pvmap.slam.frontend.view import View

LOCAL_EDGES = 2  # besides the one that tracking gives
CANDIDATES = 2  # by appearance, and as many by position
MAX_VIEW_CHANGE = 0.5
# A loop that moves its anchor further than this must be confirmed by a second one nearby.
TOLERANCE = 0.1, 3.0  # metres, degrees
CONFIRMED_WITHIN_ANCHORS = 5
MAX_CHI_SQUARED = 40.0  # added by a loop. Noise would stay under 23, but drift is also bias.
DRIFT = 0.02  # of an edge's distance and turn: what the camera's calibration may be off by
GROWTH = 1.2  # without loops, the graph is solved each time it has grown by this factor
GROUNDING_ANCHORS, GROUNDING_VIEWS = 200, 50


class LoopCloser:
    """Owns the pose graph, and links each new anchor to the older ones that it overlaps."""

    def __init__(self) -> None:
        self.atlas, self.loops = Atlas(), 0
        self.finds_ground = True  # False once the robot's mount or odometry defines the ground
        self.is_upright = False  # whether z is known to be roughly up in every piece
        self.is_sensed = False  # whether TF or an IMU has told that
        self._solver = shared_solver()
        self._edges: list[Edge] = []
        self._unconfirmed: list[Edge] = []
        self._solved_at = 0

    def add(
        self, anchor: Anchor, origin: Edge | Pose, view: View | None, similar: list[int]
    ) -> Atlas:
        """Adds an anchor, searches its view (if given) for edges, and returns a copy of the atlas.

        `similar` lists the anchors that place recognition proposes, best first.
        """
        atlas, new = self.atlas, len(self.atlas)
        atlas.add(anchor, origin)
        if isinstance(origin, Edge):
            self._edges.append(_inflated(origin))
        if view is None:
            return atlas.copy()
        local = atlas.neighbourhood(new)
        for old in self._nearby(np.setdiff1d(local, [new, *atlas.neighbours[new]]))[:LOCAL_EDGES]:
            edge = self._measured(old, view, self._expected(old, new), MIN_AGREEMENT)
            if edge and self._is_consistent(edge):
                self._keep(edge)
        closed = self.close(self._detect_loops(view, similar, local))
        if not closed and len(atlas) >= GROWTH * self._solved_at:
            self.optimise()
        return atlas.copy()

    def close(self, loops: list[Edge]) -> bool:
        """Accepts those loops of the newest anchor that pass the checks, and says if any did."""
        closed = False
        for loop in loops:
            confirming = [other for other in self._unconfirmed if self._confirms(other, loop)]
            if self._is_consistent(loop):
                self._keep(loop)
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
        self.atlas.poses, _ = self._solved(self.atlas.poses, self.atlas.pieces, [])
        self._solved_at = len(self.atlas)
        if self.finds_ground and not self.atlas.is_stored(self.atlas.pieces[-1]):
            self._ground(self.atlas.pieces[-1])

    def turn_upright(self, piece: int, up: np.ndarray) -> None:
        """Rotates a piece so that the direction `up` becomes its z axis."""
        members, poses = self.atlas.pieces == piece, self.atlas.poses.copy()
        poses[members] = levelling_pose(up) @ poses[members]
        self.atlas.poses = poses
        self._ground(piece)

    def _detect_loops(self, view: View, similar: list[int], local: list[int]) -> list[Edge]:
        """Returns edges from outside the local map to the newest anchor, verified by alignment."""
        atlas, new = self.atlas, len(self.atlas) - 1
        guesses = {
            old: guess
            for old in [old for old in similar if old not in local][:CANDIDATES]
            if (guess := relative_pose(view.features, atlas.anchors[old].features)) is not None
        }
        loops = [self._measured(old, view, guess) for old, guess in guesses.items()]
        # Proximity finds places without corners, but is trusted only for a small correction.
        same_piece = np.flatnonzero(atlas.pieces == atlas.pieces[new])
        for old in self._nearby(np.setdiff1d(same_piece, [*local, *guesses]))[:CANDIDATES]:
            edge = self._measured(old, view, self._expected(old, new))
            loops.append(edge if edge and self._is_consistent(edge) else None)
        return [loop for loop in loops if loop]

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
        return _inflated(Edge(old, len(self.atlas) - 1, found.pose, found.covariance))

    def _expected(self, old: int, new: int) -> Pose:
        """Returns T_old_new according to the present poses."""
        return np.linalg.inv(self.atlas.poses[old]) @ self.atlas.poses[new]

    def _is_consistent(self, edge: Edge) -> bool:
        """Says whether an edge agrees with the present poses, so that it would move them little."""
        same_piece = self.atlas.pieces[edge.old] == self.atlas.pieces[edge.new]
        expected = self._expected(edge.old, edge.new)
        return same_piece and is_within(expected, edge.T_old_new, *TOLERANCE)

    def _confirms(self, earlier: Edge, loop: Edge) -> bool:
        """Says whether a recent loop between the same pieces implies the same correction."""
        poses, pieces = self.atlas.poses, self.atlas.pieces
        predicted = poses[earlier.old] @ earlier.T_old_new @ self._expected(earlier.new, loop.new)
        return (
            loop.new - earlier.new <= CONFIRMED_WITHIN_ANCHORS
            and (pieces[earlier.old], pieces[earlier.new]) == (pieces[loop.old], pieces[loop.new])
            and is_within(predicted, poses[loop.old] @ loop.T_old_new, *TOLERANCE)
        )

    def _try_loops(self, loops: list[Edge]) -> bool:
        """Accepts the loops, joining pieces if need be, unless they fail a chi-squared test.

        The test rejects what no drift could explain, such as a loop between two similar rooms.
        """
        poses, chi_squared = self._solved(self.atlas.poses, self.atlas.pieces, [])
        pieces, (old, new, T_old_new, _) = self.atlas.pieces, loops[-1]
        if pieces[old] != pieces[new]:  # the smaller piece moves into the larger one's frame
            move = poses[old] @ T_old_new @ np.linalg.inv(poses[new])
            kept, moved = pieces[old], pieces[new]
            if self.atlas.size_of(kept) < self.atlas.size_of(moved):
                kept, moved, move = moved, kept, np.linalg.inv(move)
            poses[pieces == moved] = move @ poses[pieces == moved]
            pieces = np.where(pieces == moved, kept, pieces)
        poses, chi_squared_with = self._solved(poses, pieces, loops)
        if chi_squared_with - chi_squared > MAX_CHI_SQUARED:
            return False
        self.atlas.poses, self.atlas.pieces = poses, pieces
        for loop in loops:
            self._keep(loop)
        return True

    def _solved(
        self, poses: np.ndarray, pieces: np.ndarray, candidates: list[Edge]
    ) -> tuple[np.ndarray, float]:
        """Returns the optimised poses and chi-squared if the candidate edges were added."""
        if not self._edges:
            return poses.copy(), 0.0
        edges = [edge[:] for edge in self._edges + candidates]
        fixed = sorted({*range(self.atlas.fixed), *pieces.tolist()})
        return self._solver.solve(poses, fixed, edges, len(candidates))

    def _keep(self, edge: Edge) -> None:
        self._edges.append(edge)
        self.atlas.connect(edge.old, edge.new)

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
        atlas.poses[members] = move @ atlas.poses[members]


def _inflated(edge: Edge) -> Edge:
    """Returns the edge with the error of calibration added to its covariance."""
    distance_m, turn_degrees = motion_between(np.eye(4), edge.T_old_new)
    turn = np.radians(turn_degrees)
    sigmas = DRIFT * np.repeat([distance_m + turn, turn + distance_m / 4], 3) / np.sqrt(3) + 1e-4
    return edge._replace(covariance=edge.covariance + np.diag(sigmas**2))
