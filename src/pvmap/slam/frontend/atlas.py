"""Where the anchors are, and which of them are tied together."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from pvmap.geometry.poses import Pose
from pvmap.slam.frontend.anchor import Anchor

# Within so many edges, poses have drifted too little to keep a view from being aligned.
NEIGHBOURHOOD_EDGES = 8
NEIGHBOURHOOD_ANCHORS = 60


class Edge(NamedTuple):
    """A measurement of one anchor's pose from another."""

    old: int
    new: int
    T_old_new: Pose
    covariance: np.ndarray  # (6, 6): shift, then turn, in the new anchor's frame


@dataclass
class Atlas:
    """Anchors are known by their index. A piece is known by that of its first anchor."""

    anchors: list[Anchor] = field(default_factory=list)
    poses: np.ndarray = field(default_factory=lambda: np.empty((0, 4, 4)))  # T_piece_anchor
    pieces: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    ranges_m: np.ndarray = field(default_factory=lambda: np.empty(0))
    neighbours: list[tuple[int, ...]] = field(default_factory=list)
    fixed: int = 0  # so many of the first anchors are those of a stored map, and never move

    def __len__(self) -> int:
        return len(self.anchors)

    def add(self, anchor: Anchor, origin: Edge | Pose) -> None:
        """Hangs it on an older anchor, or starts a piece with it at the given pose."""
        if isinstance(origin, Edge):
            pose, piece = self.poses[origin.old] @ origin.T_old_new, self.pieces[origin.old]
        else:
            pose, piece = origin, len(self)
        self.poses = np.concatenate([self.poses, [pose]])
        self.pieces = np.append(self.pieces, piece)
        self.ranges_m = np.append(self.ranges_m, anchor.range_m)
        self.anchors.append(anchor)
        self.neighbours.append(())
        if isinstance(origin, Edge):
            self.connect(origin.old, origin.new)

    def add_fixed(self, anchor: Anchor, pose: Pose, neighbours: list[int]) -> None:
        self.add(anchor, pose)
        self.pieces[-1], self.fixed = 0, len(self)
        for old in neighbours:
            self.connect(old, len(self) - 1)

    def connect(self, old: int, new: int) -> None:
        self.neighbours[old] += (new,)
        self.neighbours[new] += (old,)

    def weight_of(self, piece: int) -> float:
        """The heaviest piece is the map."""
        return np.inf if self.fixed and piece == 0 else float(np.sum(self.pieces == piece))

    def copy(self) -> "Atlas":
        """The arrays are shared, as they are only ever replaced."""
        return replace(self, anchors=list(self.anchors), neighbours=list(self.neighbours))

    def neighbourhood(self, anchor: int) -> list[int]:
        edges_away, queue = {anchor: 0}, [anchor]
        for reached in queue:
            if edges_away[reached] < NEIGHBOURHOOD_EDGES and len(queue) < NEIGHBOURHOOD_ANCHORS:
                for neighbour in self.neighbours[reached]:
                    if neighbour not in edges_away:
                        edges_away[neighbour] = edges_away[reached] + 1
                        queue.append(neighbour)
        return queue

    def by_view_change(
        self, among: list[int] | np.ndarray, T_piece_camera: Pose
    ) -> tuple[list[int], np.ndarray]:
        """The anchors, nearest first, and roughly how far their scene has moved, in radians."""
        poses = self.poses[among]
        traces = np.einsum("aij,ij->a", poses[:, :3, :3], T_piece_camera[:3, :3])
        turns = np.arccos(np.clip((traces - 1) / 2, -1, 1))
        distances_m = np.linalg.norm(poses[:, :3, 3] - T_piece_camera[:3, 3], axis=1)
        changes = np.hypot(turns, distances_m / self.ranges_m[among])
        order = np.argsort(changes, kind="stable")
        return np.take(among, order).tolist(), changes[order]

    def piece_numbers(self) -> np.ndarray:
        """For each anchor, the rank of its piece: 0 in the heaviest."""
        pieces, of_anchor = np.unique(self.pieces, return_inverse=True)
        lightness = [-self.weight_of(piece) for piece in pieces]
        return np.argsort(np.argsort(lightness, kind="stable"))[of_anchor]
