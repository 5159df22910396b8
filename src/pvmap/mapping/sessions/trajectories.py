"""Moves the trajectories of earlier sessions along with their keyframes."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from pvmap.common.packing import pack, unpack
from pvmap.geometry.poses import interpolate
from pvmap.geometry.trajectory import Trajectory
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.mapping.store.map_file import MapFile

EARLIER_PLACES = "earlier_places"
METRES_A_SECOND, MAX_SECONDS = 0.2, 10.0  # how time counts in the search for the nearest keyframes
BLOCK = 1000


@dataclass(frozen=True, eq=False)
class Places:
    """Where some keyframes were at one time."""

    ids: np.ndarray
    stamps_ns: np.ndarray
    pieces: np.ndarray
    poses: np.ndarray

    @classmethod
    def of(cls, keyframes: Iterable[Keyframe]) -> Self:
        rows = [(k.id, k.stamp_ns, k.piece, k.T_map_camera) for k in keyframes]
        return cls(*map(np.array, zip(*rows, strict=True)))


def note_places(file: MapFile, keyframes: Iterable[Keyframe]) -> None:
    """Stores where the keyframes are before they move, unless a trajectory is behind already."""
    if not file.metadata(EARLIER_PLACES):
        file.put_metadata(EARLIER_PLACES, pack(**asdict(Places.of(keyframes))))


def noted_places(file: MapFile) -> Places | None:
    """Returns where the keyframes were when the trajectories were written, if they have moved."""
    return Places(**unpack(packed)) if (packed := file.metadata(EARLIER_PLACES)) else None


def carried_along(
    trajectories: Mapping[int, Trajectory], before: Places, now: Mapping[int, Keyframe]
) -> dict[int, Trajectory]:
    """Returns the trajectories, by piece, with each pose moved as the keyframes around it were.

    `now` has the keyframes by their ids in `before`. Sessions may share stamps, and a path that has
    drifted may cross itself, so nearness is in both time and space.
    """
    lines: dict[int, list[tuple[int, np.ndarray]]] = {}
    for piece, path in trajectories.items():
        if not len(rows := np.flatnonzero((before.pieces == piece) & np.isin(before.ids, [*now]))):
            continue
        keyframes = [now[id] for id in before.ids[rows].tolist()]
        moves = [k.T_map_camera for k in keyframes] @ np.linalg.inv(before.poses[rows])
        nearest = _two_nearest(path, before.stamps_ns[rows], before.poses[rows, :3, 3])
        for stamp_ns, pose, (first, second, share) in zip(
            path.stamps_ns, path.poses, nearest, strict=True
        ):
            share *= keyframes[first].piece == keyframes[second].piece
            moved = interpolate(moves[first] @ pose, moves[second] @ pose, share)
            lines.setdefault(keyframes[first].piece, []).append((stamp_ns, moved))
    return {piece: Trajectory.of_lines(each) for piece, each in lines.items()}


def _two_nearest(
    path: Trajectory, stamps_ns: np.ndarray, positions: np.ndarray
) -> Iterable[tuple[int, int, float]]:
    """Yields for each pose its nearest keyframe, the next nearest, and the latter's weight."""
    for start in range(0, len(path), BLOCK):
        ours = np.array(path.poses[start : start + BLOCK])[:, :3, 3]
        seconds = np.abs(np.subtract.outer(path.stamps_ns[start : start + BLOCK], stamps_ns)) / 1e9
        costs = cdist(ours, positions) + METRES_A_SECOND * seconds.clip(max=MAX_SECONDS)
        pairs = np.argpartition(costs, last := min(1, len(positions) - 1), axis=1)[:, [0, last]]
        near, far = np.take_along_axis(costs, pairs, axis=1).T
        yield from zip(*pairs.T.tolist(), (near / (near + far + 1e-9)).tolist(), strict=True)
