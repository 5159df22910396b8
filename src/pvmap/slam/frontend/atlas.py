"""The anchors, their poses, and which of them are connected."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from pvmap.geometry.poses import Pose
from pvmap.slam.frontend.anchor import Anchor

# The size of the local map. Within it, drift is too small to spoil an alignment.
NEIGHBOURHOOD_EDGES = 8
NEIGHBOURHOOD_ANCHORS = 60


class Edge(NamedTuple):
    """A pose-graph edge: a measurement of one anchor's pose relative to another's."""

    old: int
    new: int
    T_old_new: Pose
    covariance: np.ndarray  # (6, 6): translation, then rotation, in the new anchor's frame


@dataclass
class Atlas:
    """All anchors and their poses, grouped into pieces: submaps that no edge connects yet.

    Each piece has a frame of its own. An anchor's id is its index, and a piece's id is the index
    of its first anchor.
    """

    anchors: list[Anchor] = field(default_factory=list)
    poses: np.ndarray = field(default_factory=lambda: np.empty((0, 4, 4)))  # T_piece_anchor
    pieces: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    ranges_m: np.ndarray = field(default_factory=lambda: np.empty(0))
    neighbours: list[tuple[int, ...]] = field(default_factory=list)
    fixed: int = 0  # how many of the first anchors belong to a stored map; they never move

    def __len__(self) -> int:
        return len(self.anchors)

    def add(self, anchor: Anchor, origin: Edge | Pose) -> None:
        """Appends an anchor, by an edge from an older one or at a pose that starts a new piece."""
        self.neighbours.append(())
        if isinstance(origin, Edge):
            pose, piece = self.poses[origin.old] @ origin.T_old_new, self.pieces[origin.old]
            self.connect(origin.old, origin.new)
        else:
            pose, piece = origin, len(self)
        self.poses = np.concatenate([self.poses, [pose]])
        self.pieces = np.append(self.pieces, piece)
        self.ranges_m = np.append(self.ranges_m, anchor.range_m)
        self.anchors.append(anchor)

    def add_fixed(self, anchor: Anchor, pose: Pose, neighbours: list[int]) -> None:
        """Appends an anchor to the stored map's piece. Only fixed anchors may precede it."""
        self.add(anchor, pose)
        self.pieces[-1], self.fixed = 0, len(self)
        for old in neighbours:
            self.connect(old, len(self) - 1)

    def connect(self, old: int, new: int) -> None:
        self.neighbours[old] += (new,)
        self.neighbours[new] += (old,)

    def is_stored(self, piece: int) -> bool:
        return self.fixed > 0 and piece == 0

    def size_of(self, piece: int) -> float:
        """Returns a piece's number of anchors, or infinity for the stored map."""
        return np.inf if self.is_stored(piece) else float(np.sum(self.pieces == piece))

    def copy(self) -> "Atlas":
        """Returns a copy that shares the arrays, which are only ever replaced."""
        return replace(self, anchors=list(self.anchors), neighbours=list(self.neighbours))

    def neighbourhood(self, anchor: int) -> list[int]:
        """Returns the local map around an anchor, by breadth-first search along the edges."""
        edges_away, queue = {anchor: 0}, [anchor]
        for reached in queue:
            if edges_away[reached] < NEIGHBOURHOOD_EDGES and len(queue) < NEIGHBOURHOOD_ANCHORS:
                for neighbour in self.neighbours[reached]:
                    if neighbour not in edges_away:
                        edges_away[neighbour] = edges_away[reached] + 1
                        queue.append(neighbour)
        return queue

    def by_view_change(
        self, T_piece_camera: Pose, among: list[int] | np.ndarray | None = None
    ) -> tuple[list[int], np.ndarray]:
        """Returns the anchors (by default all), nearest first, and the view change to each.

        A view change is roughly the angle, in radians, by which the scene moves between two poses.
        """
        among = np.arange(len(self)) if among is None else among
        poses = self.poses[among]
        traces = np.einsum("aij,ij->a", poses[:, :3, :3], T_piece_camera[:3, :3])
        turns = np.arccos(np.clip((traces - 1) / 2, -1, 1))
        distances_m = np.linalg.norm(poses[:, :3, 3] - T_piece_camera[:3, 3], axis=1)
        changes = np.hypot(turns, distances_m / self.ranges_m[among])
        order = np.argsort(changes, kind="stable")
        return np.take(among, order).tolist(), changes[order]

    def piece_numbers(self) -> np.ndarray:
        """Returns for each anchor the rank of its piece by size. The largest, 0, is the map."""
        pieces, of_anchor = np.unique(self.pieces, return_inverse=True)
        largest_first = np.argsort([-self.size_of(piece) for piece in pieces], kind="stable")
        return np.argsort(largest_first)[of_anchor]
