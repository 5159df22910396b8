"""A pose graph as plain arrays, in which it passes between SLAM and the map's file."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import NamedTuple, Self

import numpy as np

from pvmap.common.packing import pack, unpack
from pvmap.geometry.frame import Frame


@dataclass(frozen=True, eq=False)
class PoseGraph:
    """The nodes, the edges between them, and the keyframes that hang on them.

    An edge holds no measurement. At the optimum, the poses of its ends take that place, which is
    the same to first order, and also true of an edge whose ends have been replaced by neighbours.
    """

    poses: np.ndarray  # (n, 4, 4) T_piece_node
    pieces: np.ndarray  # (n,)
    edges: np.ndarray  # (m, 2) nodes
    sigmas: np.ndarray  # (m, 2) of an edge's translation and rotation, in metres and radians
    keyframes: np.ndarray  # (k, 3): id, stamp in nanoseconds, node
    T_node_keyframe: np.ndarray  # (k, 4, 4)

    @classmethod
    def empty(cls) -> Self:
        poses, pairs = np.empty((0, 4, 4)), np.empty((0, 2))
        return cls(poses, np.empty(0, int), pairs.astype(int), pairs, np.empty((0, 3), int), poses)

    def packed(self) -> bytes:
        return pack(**asdict(self))

    @classmethod
    def unpacked(cls, packed: bytes) -> Self:
        return cls(**unpack(packed))


class KnownMap(NamedTuple):
    """What SLAM needs of a stored map. Each node is a keyframe, which is read only on demand."""

    graph: PoseGraph  # its nodes are ordered by piece
    is_rigid: np.ndarray  # (n,) whether a node's pose was given, and so is not SLAM's to bend
    up: np.ndarray  # in the main piece
    places: list[bytes]  # each node's packed `Place`, or nothing if it has not been stored
    frame: Callable[[int], Frame | None]  # of a node; None if the map has dropped it since
    labels: Callable[[int], np.ndarray | None]  # likewise: class ids, on a grid over the frame
    is_frozen: bool = False  # whether the run only localises, so that a wrong pose spoils no map
