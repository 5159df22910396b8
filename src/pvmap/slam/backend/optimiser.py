"""The pose graph's measurements, and the poses that fit them best."""

import numpy as np

from pvmap.geometry.pose_graph import PoseGraph
from pvmap.geometry.poses import Pose, is_within
from pvmap.slam.backend.pose_graph import shared_solver
from pvmap.slam.frontend.atlas import FIXED, FREE, Atlas, Edge

TOLERANCE = 0.1, 3.0  # metres, degrees: an edge that would move its ends further is no small matter
MAX_CHI_SQUARED = 40.0  # added by a loop. Noise would stay under 23, but drift is also bias.
DRIFT = 0.02  # of an edge's distance and turn: what the camera's calibration may be off by
MIN_STORED_SIGMAS = 0.003, 0.002  # metres, radians
RIGID = 1e-9 * np.eye(6)


class Optimiser:
    """Owns an atlas and its edges, and moves the anchors to fit those.

    A stored map's anchors are held in place until a loop shows that something has drifted. An
    everyday run then leaves the map as it is, and solves only for its own anchors.
    """

    def __init__(self, atlas: Atlas | None = None, stored: PoseGraph | None = None) -> None:
        """`stored` has the edges of an atlas that was loaded."""
        self.atlas, self.holds_stored = atlas or Atlas(), True
        self.edges = _stored_edges(stored) if stored else []
        self._solver = shared_solver()

    def keep(self, edge: Edge) -> None:
        self.edges.append(edge)
        self.atlas.connect(edge)

    def expected(self, old: int, new: int) -> Pose:
        """Returns T_old_new according to the present poses."""
        return np.linalg.inv(self.atlas.poses[old]) @ self.atlas.poses[new]

    def is_consistent(self, edge: Edge, tolerance: tuple[float, float] = TOLERANCE) -> bool:
        """Says whether an edge agrees with the present poses, so that it would move them little."""
        same_piece = self.atlas.pieces[edge.old] == self.atlas.pieces[edge.new]
        expected = self.expected(edge.old, edge.new)
        return same_piece and is_within(expected, edge.T_old_new, *tolerance)

    def agree(self, first: Edge, second: Edge) -> bool:
        """Says whether two loops between the same pieces imply the same correction."""
        poses, pieces = self.atlas.poses, self.atlas.pieces
        predicted = poses[first.old] @ first.T_old_new @ self.expected(first.new, second.new)
        same_pieces = (pieces[list(first[:2])] == pieces[list(second[:2])]).all()
        return same_pieces and is_within(
            predicted, poses[second.old] @ second.T_old_new, *TOLERANCE
        )

    def optimise(self) -> None:
        atlas = self.atlas
        atlas.poses, _ = self._solved(atlas.poses, atlas.pieces, [], self.holds_stored)

    def try_loops(self, loops: list[Edge]) -> bool:
        """Accepts the loops, joining pieces if need be, unless they fail a chi-squared test.

        The test rejects what no drift could explain, such as a loop between two similar rooms.
        """
        atlas, (old, new, T_old_new, _) = self.atlas, loops[-1]
        pieces, joins = atlas.pieces, atlas.pieces[old] != atlas.pieces[new]
        holds = self.holds_stored and joins and not atlas.is_stored(max(pieces[[old, new]]))
        poses, chi_squared = self._solved(atlas.poses, pieces, [], holds)
        if joins:  # the smaller piece moves into the larger one's frame
            move = poses[old] @ T_old_new @ np.linalg.inv(poses[new])
            kept, moved = pieces[old], pieces[new]
            if atlas.size_of(kept) < atlas.size_of(moved):
                kept, moved, move = moved, kept, np.linalg.inv(move)
            poses[pieces == moved] = move @ poses[pieces == moved]
            pieces = np.where(pieces == moved, kept, pieces)
        poses, chi_squared_with = self._solved(poses, pieces, loops, holds)
        if chi_squared_with - chi_squared > MAX_CHI_SQUARED * max(len(loops) / 2, 1):
            return False
        atlas.poses, atlas.pieces, self.holds_stored = poses, pieces, bool(holds)
        for loop in loops:
            self.keep(loop)
        return True

    def _solved(
        self, poses: np.ndarray, pieces: np.ndarray, candidates: list[Edge], holds_stored: bool
    ) -> tuple[np.ndarray, float]:
        """Returns the optimised poses and chi-squared if the candidate edges were added."""
        bodies, is_fixed = self.atlas.bodies, np.zeros(len(poses), bool)
        is_fixed[: len(bodies)] = holds_stored | (bodies == FIXED)
        is_fixed[np.setdiff1d(pieces, pieces[is_fixed])] = True  # a piece's first anchor
        edges = [*self.edges, *_rigid_edges(bodies, poses)]
        edges = [edge for edge in edges if not (is_fixed[edge.old] and is_fixed[edge.new])]
        if not (edges := edges + candidates):
            return poses.copy(), 0.0
        used, ends = np.unique([edge[:2] for edge in edges], return_inverse=True)
        pairs = ends.reshape(-1, 2).tolist()
        plain = [(a, b, e.T_old_new, e.covariance) for (a, b), e in zip(pairs, edges, strict=True)]
        fixed, solved = np.flatnonzero(is_fixed[used]).tolist(), poses.copy()
        found, chi_squared = self._solver.solve(poses[used], fixed, plain, len(candidates))
        solved[used[~is_fixed[used]]] = found[~is_fixed[used]]
        return solved, chi_squared


def inflated(edge: Edge) -> Edge:
    """Returns the edge with the error of calibration added to its covariance."""
    sigmas = np.repeat(_drift_sigmas(edge.T_old_new), 3)
    return edge._replace(covariance=edge.covariance + np.diag(sigmas**2))


def _drift_sigmas(motions: np.ndarray) -> np.ndarray:
    """Returns the sigmas of translation and rotation that calibration gives one motion or many."""
    distances_m = np.linalg.norm(motions[..., :3, 3], axis=-1)
    turns = np.arccos(np.clip((np.trace(motions, axis1=-2, axis2=-1) - 2) / 2, -1, 1))
    return DRIFT * np.stack([distances_m + turns, turns + distances_m / 4], -1) / np.sqrt(3) + 1e-4


def _stored_edges(graph: PoseGraph) -> list[Edge]:
    olds, news = graph.edges.T
    motions = np.linalg.inv(graph.poses)[olds] @ graph.poses[news]
    sigmas = np.maximum(np.maximum(graph.sigmas, _drift_sigmas(motions)), MIN_STORED_SIGMAS)
    covariances = sigmas.repeat(3, axis=1)[:, None] ** 2 * np.eye(6)
    return list(map(Edge, olds.tolist(), news.tolist(), motions, covariances))


def _rigid_edges(bodies: np.ndarray, poses: np.ndarray) -> list[Edge]:
    """Returns edges that keep the shape of each rigid body of anchors."""
    edges = []
    for body in np.setdiff1d(bodies, [FREE, FIXED]):
        first, *others = np.flatnonzero(bodies == body).tolist()
        motions = np.linalg.inv(poses[first]) @ poses[others]
        edges += [Edge(first, *each, RIGID) for each in zip(others, motions, strict=True)]
    return edges
