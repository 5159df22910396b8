"""The anchors, their poses, and which of them are connected."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pvmap.geometry.pose_graph import KnownMap, PoseGraph
from pvmap.geometry.poses import Pose
from pvmap.slam.frontend.anchor import BLANK, Anchor
from pvmap.slam.frontend.place import Place
from pvmap.slam.frontend.surfels import Surfels, merged
from pvmap.slam.frontend.view import LEVELS

# The size of the local map. Within it, drift is too small to spoil an alignment.
NEIGHBOURHOOD_EDGES = 8
NEIGHBOURHOOD_ANCHORS = 60
FREE, FIXED = -1, 0  # in place of the number of a rigid body
HUGE = 10**9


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
    edges: np.ndarray = field(default_factory=lambda: np.empty((0, 2), int))
    sigmas: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))  # as in a `PoseGraph`
    # The first anchors are a stored map's. This has the rigid body that each of those is part of.
    bodies: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    @classmethod
    def of(cls, known: KnownMap) -> "Atlas":
        """Returns the atlas of a stored map. It reads only the keyframes that have no `Place`."""
        graph, anchors = known.graph, []
        for node, packed in enumerate(known.places):
            read = partial(known.frame, node)
            place = Place.unpacked(packed) if packed else Place.of_frame(read() or BLANK)
            anchors.append(Anchor(place, read))
        neighbours: list[tuple[int, ...]] = [()] * len(anchors)
        for old, new in graph.edges.tolist():
            neighbours[old] += (new,)
            neighbours[new] += (old,)
        return cls(
            anchors,
            graph.poses,
            np.searchsorted(graph.pieces, graph.pieces),
            np.array([anchor.range_m for anchor in anchors]),
            neighbours,
            graph.edges,
            graph.sigmas,
            np.where(known.is_rigid, graph.pieces, FREE),  # the main piece's body is thus FIXED
        )

    def __len__(self) -> int:
        return len(self.anchors)

    def add(self, anchor: Anchor, origin: Edge | Pose) -> None:
        """Appends an anchor, by an edge from an older one or at a pose that starts a new piece."""
        self.neighbours.append(())
        if isinstance(origin, Edge):
            pose, piece = self.poses[origin.old] @ origin.T_old_new, self.pieces[origin.old]
            self.connect(origin)
        else:
            pose, piece = origin, len(self)
        self.poses = np.concatenate([self.poses, [pose]])
        self.pieces = np.append(self.pieces, piece)
        self.ranges_m = np.append(self.ranges_m, anchor.range_m)
        self.anchors.append(anchor)

    def connect(self, edge: Edge) -> None:
        self.neighbours[edge.old] += (edge.new,)
        self.neighbours[edge.new] += (edge.old,)
        self.edges = np.vstack([self.edges, edge[:2]])
        variances = np.diagonal(edge.covariance).reshape(2, 3).mean(axis=1)
        self.sigmas = np.vstack([self.sigmas, np.sqrt(variances)])

    def is_stored(self, piece: int) -> bool:
        return piece < len(self.bodies)

    def size_of(self, piece: int) -> int:
        """Returns a piece's number of anchors. Stored pieces count as larger, in their order."""
        return HUGE - piece if self.is_stored(piece) else int(np.sum(self.pieces == piece))

    def graph(self, stored: PoseGraph) -> PoseGraph:
        """Returns the pose graph, with the keyframes of the one that was loaded."""
        pieces = self.piece_numbers()
        return replace(
            stored, poses=self.poses, pieces=pieces, edges=self.edges, sigmas=self.sigmas
        )

    def copy(self) -> "Atlas":
        """Returns a copy that shares the arrays, which are only ever replaced."""
        return replace(self, anchors=list(self.anchors), neighbours=list(self.neighbours))

    def surfels(self, anchors: list[int]) -> list[Surfels]:
        """Returns the merged surfel pyramid of some anchors, in their piece's frame."""
        parts = [(self.anchors[i].pyramid, self.poses[i]) for i in anchors]
        return [merged([(pyramid[level], at) for pyramid, at in parts]) for level in range(LEVELS)]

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
