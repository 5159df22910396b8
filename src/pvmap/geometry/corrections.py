"""Corrections that turn poses in the smooth odom frame into poses in the map (REP 105)."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pvmap.geometry.pose_graph import PoseGraph
from pvmap.geometry.poses import Pose
from pvmap.geometry.trajectory import Trajectory

MAIN_PIECE = 0


@dataclass(frozen=True, eq=False)
class Corrections:
    """A piecewise-constant T_map_odom, given by camera poses that are known in both frames.

    Each entry holds from its stamp until the next one's, and the first also for earlier times.
    A piece is a part of the map with its own frame, as nothing links it to the others yet.
    By default, odom and map coincide.
    """

    stamps_ns: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))  # ascending
    T_odom_camera: np.ndarray = field(default_factory=lambda: np.eye(4)[None])
    T_map_camera: np.ndarray = field(default_factory=lambda: np.eye(4)[None])
    pieces: np.ndarray = field(default_factory=lambda: np.full(1, MAIN_PIECE))
    session: int = 0  # tells one run of a live SLAM from another; 0 if it is not known
    # From pvmap's SLAM only: the node that each entry hangs on. Older entries can then be left out.
    nodes: np.ndarray | None = None
    T_node_camera: np.ndarray | None = None
    graph: PoseGraph | None = None

    @cached_property
    def T_map_odom(self) -> np.ndarray:
        return self.T_map_camera @ np.linalg.inv(self.T_odom_camera)

    def at(self, stamps_ns: np.ndarray | list[int] | int) -> tuple[np.ndarray, np.ndarray]:
        """Returns T_map_odom and the piece, for one stamp or many."""
        entries = self._entries_at(stamps_ns)
        return self.T_map_odom[entries], self.pieces[entries]

    def reference_at(self, stamp_ns: int) -> tuple[int, Pose] | None:
        """Returns the node that the poses at a stamp hang on and T_node_odom, if there is one."""
        if self.nodes is None or self.T_node_camera is None:
            return None
        entry = self._entries_at(stamp_ns)
        T_node_odom = self.T_node_camera[entry] @ np.linalg.inv(self.T_odom_camera[entry])
        return int(self.nodes[entry]), T_node_odom

    def extended_to(self, stamp_ns: int, T_odom_camera: np.ndarray) -> "Corrections":
        """Returns a copy with one more entry, which repeats the last correction."""
        return Corrections(
            np.append(self.stamps_ns, stamp_ns),
            np.concatenate([self.T_odom_camera, [T_odom_camera]]),
            np.concatenate([self.T_map_camera, [self.T_map_odom[-1] @ T_odom_camera]]),
            np.append(self.pieces, self.pieces[-1]),
        )

    def applied_to(self, odometry: Trajectory) -> dict[int, Trajectory]:
        """Returns the corrected trajectory, split by piece."""
        corrected: dict[int, Trajectory] = {}
        rows = zip(odometry.stamps_ns, odometry.poses, *self.at(odometry.stamps_ns), strict=True)
        for stamp_ns, pose, T_map_odom, piece in rows:
            corrected.setdefault(int(piece), Trajectory()).append(stamp_ns, T_map_odom @ pose)
        return corrected

    def _entries_at(self, stamps_ns: np.ndarray | list[int] | int) -> np.ndarray:
        return np.maximum(np.searchsorted(self.stamps_ns, stamps_ns, side="right") - 1, 0)
