"""Loop closure: links each new anchor to the older ones that it overlaps, and spreads the drift."""

import numpy as np

from pvmap.geometry.poses import Pose, is_within, motion_between
from pvmap.geometry.surface import levelling_move
from pvmap.geometry.up import Z
from pvmap.slam.backend.ground import grounding
from pvmap.slam.backend.pose_graph import shared_solver
from pvmap.slam.frontend.alignment import CONVINCING_AGREEMENT, MIN_AGREEMENT, align
from pvmap.slam.frontend.anchor import Anchor
from pvmap.slam.frontend.atlas import Atlas, Edge
from pvmap.slam.frontend.features import relative_pose
from pvmap.slam.frontend.view import View

LOCAL_EDGES = 2  # besides the one that tracking gives
CANDIDATES = 2  # by looks, and as many by position
MAX_VIEW_CHANGE = 0.5
# A loop that moves its anchor further than this must be borne out by a second one nearby.
HARMLESS_M, HARMLESS_DEGREES = 0.1, 3.0
CONFIRMED_WITHIN_ANCHORS = 5
MAX_CHI_SQUARED = 40.0  # chi-squared. Chance would stay under 23, but drift is not all chance.
DRIFT = 0.02  # of an edge's distance and turn: what the camera's calibration may be off by
GROWTH = 1.2  # without loops, the graph is solved each time it has grown by this factor
GROUNDING_ANCHORS, GROUNDING_VIEWS = 200, 50


class LoopCloser:
    def __init__(self) -> None:
        self.atlas, self.loops = Atlas(), 0
        self.finds_ground = True  # until the robot tells where it is
        self.is_upright = False  # whether z is known to be roughly up in every piece
        self.is_sensed = False  # whether TF or an IMU has told that
        self._solver = shared_solver()
        self._edges: list[Edge] = []
        self._unconfirmed: list[Edge] = []
        self._solved_at = 0

    def add(
        self, anchor: Anchor, origin: Edge | Pose, view: View | None, resembling: list[int]
    ) -> None:
        atlas, new = self.atlas, len(self.atlas)
        atlas.add(anchor, origin)
        if isinstance(origin, Edge):
            self._edges.append(_loosened(origin))
        if view is None:
            return
        local = atlas.neighbourhood(new)
        for old in self._nearby(np.setdiff1d(local, [new, *atlas.neighbours[new]]))[:LOCAL_EDGES]:
            edge = self._measured(old, view, self._expected(old, new), MIN_AGREEMENT)
            if edge and self._is_harmless(edge):
                self._keep(edge)
        closed = self.close(self._loops(view, resembling, local))
        if not closed and len(atlas) >= GROWTH * self._solved_at:
            self.optimise()

    def close(self, loops: list[Edge]) -> bool:
        """Takes in those loops of the newest anchor that hold up; says if there was one."""
        closed = False
        for loop in loops:
            witnesses = [other for other in self._unconfirmed if self._confirms(other, loop)]
            if self._is_harmless(loop):
                self._keep(loop)
            elif witnesses and self._bend_to([witnesses[-1], loop]):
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
        self.atlas.poses, _ = self._solved(self.atlas.poses, self.atlas.pieces, [])
        self._solved_at = len(self.atlas)
        if self.finds_ground and np.isfinite(self.atlas.weight_of(self.atlas.pieces[-1])):
            self._ground(self.atlas.pieces[-1])

    def turn_upright(self, piece: int, up: np.ndarray) -> None:
        """Makes that direction the piece's z."""
        members, poses = self.atlas.pieces == piece, self.atlas.poses.copy()
        poses[members] = levelling_move(up) @ poses[members]
        self.atlas.poses = poses
        self._ground(piece)

    def _loops(self, view: View, resembling: list[int], local: list[int]) -> list[Edge]:
        atlas, new = self.atlas, len(self.atlas) - 1
        guesses = {
            old: guess
            for old in [old for old in resembling if old not in local][:CANDIDATES]
            if (guess := relative_pose(view.features, atlas.anchors[old].features)) is not None
        }
        loops = [self._measured(old, view, guess) for old, guess in guesses.items()]
        # Position finds what has no corners to know it by, but only a small drift can be trusted.
        same_piece = np.flatnonzero(atlas.pieces == atlas.pieces[new])
        for old in self._nearby(np.setdiff1d(same_piece, [*local, *guesses]))[:CANDIDATES]:
            edge = self._measured(old, view, self._expected(old, new))
            loops.append(edge if edge and self._is_harmless(edge) else None)
        return [loop for loop in loops if loop]

    def _nearby(self, among: np.ndarray) -> list[int]:
        anchors, changes = self.atlas.by_view_change(among.astype(int), self.atlas.poses[-1])
        return anchors[: np.searchsorted(changes, MAX_VIEW_CHANGE)]

    def _measured(
        self, old: int, view: View, guess: Pose, min_agreement: float = CONVINCING_AGREEMENT
    ) -> Edge | None:
        found = align(self.atlas.anchors[old].pyramid, view, guess)
        if found is None or found.agreement < min_agreement:
            return None
        return _loosened(Edge(old, len(self.atlas) - 1, found.pose, found.covariance))

    def _expected(self, old: int, new: int) -> Pose:
        return np.linalg.inv(self.atlas.poses[old]) @ self.atlas.poses[new]

    def _is_harmless(self, edge: Edge) -> bool:
        same_piece = self.atlas.pieces[edge.old] == self.atlas.pieces[edge.new]
        return same_piece and _agree(self._expected(edge.old, edge.new), edge.T_old_new)

    def _confirms(self, earlier: Edge, loop: Edge) -> bool:
        poses, pieces = self.atlas.poses, self.atlas.pieces
        foretold = poses[earlier.old] @ earlier.T_old_new @ self._expected(earlier.new, loop.new)
        return (
            loop.new - earlier.new <= CONFIRMED_WITHIN_ANCHORS
            and (pieces[earlier.old], pieces[earlier.new]) == (pieces[loop.old], pieces[loop.new])
            and _agree(foretold, poses[loop.old] @ loop.T_old_new)
        )

    def _bend_to(self, loops: list[Edge]) -> bool:
        """Refuses loops that no drift could explain, such as those between two like rooms."""
        poses, chi_squared = self._solved(self.atlas.poses, self.atlas.pieces, [])
        pieces, (old, new, T_old_new, _) = self.atlas.pieces, loops[-1]
        if pieces[old] != pieces[new]:  # the smaller piece moves into the larger one's frame
            move = poses[old] @ T_old_new @ np.linalg.inv(poses[new])
            kept, moved = pieces[old], pieces[new]
            if self.atlas.weight_of(kept) < self.atlas.weight_of(moved):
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
        self, poses: np.ndarray, pieces: np.ndarray, on_trial: list[Edge]
    ) -> tuple[np.ndarray, float]:
        if not self._edges:
            return poses.copy(), 0.0
        edges = [edge[:] for edge in self._edges + on_trial]
        fixed = sorted({*range(self.atlas.fixed), *pieces.tolist()})
        return self._solver.solve(poses, fixed, edges, len(on_trial))

    def _keep(self, edge: Edge) -> None:
        self._edges.append(edge)
        self.atlas.connect(edge.old, edge.new)

    def _ground(self, piece: int) -> None:
        """Only a piece's start counts: later on, drift or stairs would move the floor."""
        atlas = self.atlas
        members = np.flatnonzero(atlas.pieces == piece)
        early = members[:GROUNDING_ANCHORS]
        views = early[:: len(early) // GROUNDING_VIEWS + 1]
        seen = [(atlas.anchors[i].pyramid[-2], atlas.poses[i]) for i in views]
        move = grounding(seen, Z if self.is_upright else None, self.is_sensed)
        atlas.poses[members] = move @ atlas.poses[members]


def _agree(first: Pose, second: Pose) -> bool:
    return is_within(first, second, HARMLESS_M, HARMLESS_DEGREES)


def _loosened(edge: Edge) -> Edge:
    distance_m, turn_degrees = motion_between(np.eye(4), edge.T_old_new)
    turn = np.radians(turn_degrees)
    sigmas = DRIFT * np.repeat([distance_m + turn, turn + distance_m / 4], 3) / np.sqrt(3) + 1e-4
    return edge._replace(covariance=edge.covariance + np.diag(sigmas**2))
