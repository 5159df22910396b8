"""The keyframes of a map, from which its voxels can be rebuilt at any time."""

from collections import defaultdict
from collections.abc import Hashable, Mapping

import cv2
import numpy as np

from pvmap.geometry.corrections import Corrections
from pvmap.geometry.poses import Pose
from pvmap.mapping.store.keyframe import Jump, Keyframe
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.store.observation import Observation
from pvmap.mapping.store.session import Session, last_piece, renumbered

# Only a few keyframes are kept for each position and direction, so that the log grows with the
# space covered and not with the time spent.
KEPT_FROM_ONE_POSE = 6
ALWAYS_KEPT = 2  # the newest ones: it takes two views to clear what an older one shows
THUMBNAIL = (16, 12)
SAME_SPOT_M, SAME_DIRECTION = 0.2, 0.2
TYPICAL_RANGE_M = 3.0
UNMOVED_M = 0.001


class KeyframeLog:
    """Holds a map's keyframes, moves them with SLAM's corrections, and culls redundant ones."""

    def __init__(self, file: MapFile) -> None:
        self._file = file
        self.keyframes = {keyframe.id: keyframe for keyframe in file.keyframes()}  # oldest first
        self._unsaved: dict[int, Observation] = {}
        self._changed: set[int] = set()
        self._by_pose: defaultdict[Hashable, list[int]] = defaultdict(list)
        self.start_session()
        self.reindex({})

    @property
    def latest(self) -> Keyframe | None:
        return next(reversed(self.keyframes.values()), None)

    @property
    def unsaved_bytes(self) -> int:
        return sum(
            s.costs.nbytes + s.colours.nbytes + s.depth_mm.nbytes for s in self._unsaved.values()
        )

    def start_session(self) -> None:
        """Starts a session with a new odom frame and clock, and freezes all earlier keyframes."""
        self._in_odom: dict[int, Pose] = {}
        self._corrections = Corrections()
        self._saved_corrections: Corrections | None = None
        self.pieces_before = last_piece(self.keyframes.values())
        self._first_id = self.latest.id + 1 if self.latest else 0

    def stored_session(self) -> Session | None:
        """Returns the last session that was saved in the file, if there is one."""
        return Session.unpacked(packed) if (packed := self._file.metadata("epoch")) else None

    def rejoin(self, session: Session) -> None:
        """Continues a stored session whose SLAM still runs, so its keyframes move again."""
        for id, keyframe in self.keyframes.items():
            if session.first_id <= id < self._first_id:
                T_map_odom, _ = session.corrections.at(keyframe.stamp_ns)
                self._in_odom[id] = np.linalg.inv(T_map_odom) @ keyframe.T_map_camera
        self._first_id, self.pieces_before = session.first_id, session.pieces_before

    def add(
        self,
        stamp_ns: int,
        seen: Observation,
        T_odom_camera: Pose,
        jump_m: float,
        room_kinds: np.ndarray | None = None,
    ) -> Keyframe:
        """Adds a keyframe at its corrected pose, and culls one if too many share that pose."""
        latest, (T_map_odom, piece) = self.latest, self._corrections.at(stamp_ns)
        id, jump = (latest.id + 1, latest.jump) if latest else (0, Jump())
        thumbnail_mm = cv2.resize(seen.depth_mm, THUMBNAIL, interpolation=cv2.INTER_NEAREST_EXACT)
        number = renumbered(int(piece), self.pieces_before)
        pose = T_map_odom @ T_odom_camera
        keyframe = Keyframe(id, stamp_ns, number, thumbnail_mm, seen.frustum, pose)
        keyframe.jump, keyframe.room_kinds = jump.after(id, jump_m), room_kinds
        self.keyframes[id], self._unsaved[id], self._in_odom[id] = keyframe, seen, T_odom_camera
        self._changed.add(id)
        (alike := self._by_pose[_coarse_pose(keyframe)]).append(id)
        if len(alike) > KEPT_FROM_ONE_POSE:
            self._changed.add(
                culled := alike.pop(_most_redundant([self.keyframes[i] for i in alike]))
            )
            for table in self.keyframes, self._unsaved, self._in_odom:
                table.pop(culled, None)
        return keyframe

    def correct(self, corrections: Corrections) -> bool:
        """Moves this session's keyframes, and returns whether any changed pose or piece."""
        unchanged, self._corrections = corrections is self._corrections, corrections
        if unchanged or not self._in_odom:
            return False
        ours = [self.keyframes[id] for id in self._in_odom]
        T_map_odom, pieces = corrections.at([keyframe.stamp_ns for keyframe in ours])
        poses = T_map_odom @ list(self._in_odom.values())
        pieces = renumbered(pieces, self.pieces_before)
        moved = displacements_m(poses, np.array([k.T_map_camera for k in ours])) > UNMOVED_M
        moved |= pieces != [keyframe.piece for keyframe in ours]
        for index in np.flatnonzero(moved):
            ours[index].T_map_camera, ours[index].piece = poses[index].copy(), int(pieces[index])
            self._changed.add(ours[index].id)
        return bool(moved.any())

    def misplacements_m(self) -> dict[int, float]:
        """Returns the displacement between each keyframe's fused and current poses, by id.

        It is infinite for one that has joined or left the main piece since it was fused.
        """
        found = {k.id: np.inf for k in self.keyframes.values() if k.in_map != k.is_fused}
        fused = [k for k in self.keyframes.values() if k.in_map and k.is_fused]
        poses = np.reshape([(k.T_map_camera, k.T_volume_camera) for k in fused], (-1, 2, 4, 4))
        distances_m = displacements_m(poses[:, 0], poses[:, 1]).tolist()
        return found | {k.id: each_m for k, each_m in zip(fused, distances_m, strict=True)}

    def reindex(self, in_volume: Mapping[int, Pose | None]) -> None:
        """Records the poses at which a rebuild has fused keyframes, and indexes all by pose."""
        self._by_pose.clear()
        for id, keyframe in self.keyframes.items():
            self._by_pose[_coarse_pose(keyframe)].append(id)
            if id in in_volume:
                keyframe.T_volume_camera = in_volume[id]
                self._changed.add(id)

    def observation(self, id: int) -> Observation:
        return self._unsaved.get(id) or self._file.observation(id)

    def write(self) -> None:
        """Puts all changes into the file, without committing them."""
        if self._in_odom and self._corrections is not self._saved_corrections:
            session = Session(self._first_id, self.pieces_before, self._corrections)
            self._file.put_metadata("epoch", session.packed())
            self._saved_corrections = self._corrections
        for id in self._changed:
            if id in self.keyframes:
                self._file.put_keyframe(self.keyframes[id], self._unsaved.pop(id, None))
            else:
                self._file.delete_keyframe(id)
        self._changed.clear()


def displacements_m(poses: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Returns roughly how far the scene in view moves between two poses, or two arrays of them."""
    change = poses - others
    turns = np.linalg.norm(change[..., :3, :3], axis=(-2, -1)) / np.sqrt(2)
    shifts = change[..., :3, 3] + TYPICAL_RANGE_M * change[..., :3, 2]
    return np.maximum(np.linalg.norm(shifts, axis=-1), turns * TYPICAL_RANGE_M / 2)


def _most_redundant(alike: list[Keyframe]) -> int:
    """Returns the index of the keyframe that adds least to the others, the oldest on a tie.

    A keyframe adds the pixels in which it sees clearly further than all the others.
    """
    depths = np.array([keyframe.thumbnail_mm for keyframe in alike])
    second_furthest = np.sort(depths, axis=0)[-2]
    unique_pixels = (0.9 * depths > second_furthest).sum(axis=(1, 2))
    return int(unique_pixels[:-ALWAYS_KEPT].argmin())


def _coarse_pose(keyframe: Keyframe) -> Hashable:
    """Returns a key that keyframes with about the same position and direction share."""
    steps = keyframe.T_map_camera[:3, 1:] / (2 * SAME_DIRECTION, SAME_DIRECTION, SAME_SPOT_M)
    return keyframe.piece, np.rint(steps).astype(int).tobytes()
