"""The keyframes that the map is made of, and can be made anew from."""

from collections import defaultdict
from collections.abc import Hashable

import cv2
import numpy as np

from pvmap.geometry.corrections import MAIN_PIECE, Corrections
from pvmap.geometry.poses import Pose
from pvmap.mapping.store.keyframe import Jump, Keyframe
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.store.observation import Observation
from pvmap.mapping.store.session import Session

# Of keyframes from one spot and direction only a few stay, so that the log follows the
# space covered and not the time spent.
KEPT_FROM_ONE_POSE = 6
ALWAYS_KEPT = 2  # of the latest: it takes two to clear what an older one shows
THUMBNAIL = (16, 12)
SAME_SPOT_M, SAME_DIRECTION = 0.2, 0.2
TYPICAL_RANGE_M = 3.0
UNMOVED_M = 0.001


class KeyframeLog:
    def __init__(self, file: MapFile) -> None:
        self._file = file
        self.keyframes = {keyframe.id: keyframe for keyframe in file.keyframes()}  # oldest first
        self._unsaved: dict[int, Observation] = {}
        self._changed: set[int] = set()
        self._by_pose: defaultdict[Hashable, list[int]] = defaultdict(list)
        self.start_session()
        self.placed()

    @property
    def latest(self) -> Keyframe | None:
        return next(reversed(self.keyframes.values()), None)

    @property
    def unsaved_bytes(self) -> int:
        return sum(
            s.costs.nbytes + s.colours.nbytes + s.depth_mm.nbytes for s in self._unsaved.values()
        )

    def start_session(self) -> None:
        """Corrections speak of one odom frame and one clock, so earlier keyframes stay put."""
        self._in_odom: dict[int, Pose] = {}
        self._corrections = Corrections()
        self._saved_corrections: Corrections | None = None
        self.pieces_before = max((k.piece for k in self.keyframes.values()), default=0)
        self._first_id = self.latest.id + 1 if self.latest else 0

    def stored_session(self) -> Session | None:
        """The last one of the process that wrote the file."""
        return Session.unpacked(packed) if (packed := self._file.metadata("epoch")) else None

    def rejoin(self, session: Session) -> None:
        """Lets its keyframes follow corrections again, since their SLAM has run on meanwhile."""
        for id, keyframe in self.keyframes.items():
            if session.first_id <= id < self._first_id:
                T_map_odom, _ = session.corrections.at(keyframe.stamp_ns)
                self._in_odom[id] = np.linalg.inv(T_map_odom) @ keyframe.T_map_camera
        self._first_id, self.pieces_before = session.first_id, session.pieces_before

    def add(self, stamp_ns: int, seen: Observation, T_odom_camera: Pose, jump_m: float) -> Keyframe:
        latest, (T_map_odom, piece) = self.latest, self._corrections.at(stamp_ns)
        id, jump = (latest.id + 1, latest.jump) if latest else (0, Jump())
        thumbnail_mm = cv2.resize(seen.depth_mm, THUMBNAIL, interpolation=cv2.INTER_NEAREST_EXACT)
        keyframe = Keyframe(
            id, stamp_ns, int(self._numbered(piece)), thumbnail_mm, T_map_odom @ T_odom_camera
        )
        keyframe.jump = jump.after(id, jump_m)
        self.keyframes[id], self._unsaved[id], self._in_odom[id] = keyframe, seen, T_odom_camera
        self._changed.add(id)
        (alike := self._by_pose[_coarse_pose(keyframe)]).append(id)
        if len(alike) > KEPT_FROM_ONE_POSE:
            self._changed.add(spare := alike.pop(_most_spare([self.keyframes[i] for i in alike])))
            for table in self.keyframes, self._unsaved, self._in_odom:
                table.pop(spare, None)
        return keyframe

    def correct(self, corrections: Corrections) -> bool:
        """Whether a keyframe has moved."""
        unchanged, self._corrections = corrections is self._corrections, corrections
        if unchanged or not self._in_odom:
            return False
        ours = [self.keyframes[id] for id in self._in_odom]
        T_map_odom, pieces = corrections.at([keyframe.stamp_ns for keyframe in ours])
        poses, pieces = T_map_odom @ list(self._in_odom.values()), self._numbered(pieces)
        moved = displacements_m(poses, np.array([k.T_map_camera for k in ours])) > UNMOVED_M
        moved |= pieces != [keyframe.piece for keyframe in ours]
        for index in np.flatnonzero(moved):
            ours[index].T_map_camera, ours[index].piece = poses[index].copy(), int(pieces[index])
            self._changed.add(ours[index].id)
        return bool(moved.any())

    def misplacement_m(self) -> float:
        """How far the volume has any keyframe's scene from where it belongs."""
        if any(k.in_map != (k.T_volume_camera is not None) for k in self.keyframes.values()):
            return np.inf
        pairs = [(k.T_map_camera, k.T_volume_camera) for k in self.keyframes.values() if k.in_map]
        return float(displacements_m(*np.array(pairs).swapaxes(0, 1)).max()) if pairs else 0.0

    def placed(self, in_volume: dict[int, Pose] | None = None) -> None:
        """Notes the poses at which a new volume has taken in the keyframes."""
        self._by_pose.clear()
        for id, keyframe in self.keyframes.items():
            self._by_pose[_coarse_pose(keyframe)].append(id)
            if in_volume is not None:
                keyframe.T_volume_camera = in_volume.get(id)
                self._changed.add(id)

    def observation(self, id: int) -> Observation:
        return self._unsaved.get(id) or self._file.observation(id)

    def write(self) -> None:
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

    def _numbered(self, pieces: np.ndarray) -> np.ndarray:
        return pieces + self.pieces_before * (pieces != MAIN_PIECE)


def displacements_m(poses: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Roughly how far a camera's scene moves from one pose to the other."""
    change = poses - others
    turns = np.linalg.norm(change[..., :3, :3], axis=(-2, -1)) / np.sqrt(2)
    shifts = change[..., :3, 3] + TYPICAL_RANGE_M * change[..., :3, 2]
    return np.maximum(np.linalg.norm(shifts, axis=-1), turns * TYPICAL_RANGE_M / 2)


def _most_spare(alike: list[Keyframe]) -> int:
    """The oldest of those that show the least which is hidden from all the others."""
    depths = np.array([keyframe.thumbnail_mm for keyframe in alike])
    second_furthest = np.sort(depths, axis=0)[-2]
    its_own = (0.9 * depths > second_furthest).sum(axis=(1, 2))
    return int(its_own[:-ALWAYS_KEPT].argmin())


def _coarse_pose(keyframe: Keyframe) -> Hashable:
    steps = keyframe.T_map_camera[:3, 1:] / (2 * SAME_DIRECTION, SAME_DIRECTION, SAME_SPOT_M)
    return keyframe.piece, np.rint(steps).astype(int).tobytes()
