"""Corrections as a Path: poses in the map, which a listener sets against the odometry it heard."""

import re

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry, Path

from pvmap.geometry.corrections import MAIN_PIECE, Corrections
from pvmap.geometry.poses import Pose
from pvmap.geometry.trajectory import CLOCK_RESET_NS, Trajectory
from pvmap.mapping.jumps import Jumps
from pvmap.recordings.messages import decode_pose, decode_stamp
from pvmap.ros import messages


def piece_frame(map_frame: str, piece: int) -> str:
    return map_frame if piece == MAIN_PIECE else f"{map_frame}_piece_{piece}"


def encode(corrections: Corrections, stamp_ns: int, map_frame: str) -> Path:
    frames = (piece_frame(map_frame, piece) for piece in corrections.pieces)
    entries = zip(
        corrections.stamps_ns.tolist(),
        frames,
        messages.poses(corrections.T_map_camera),
        strict=True,
    )
    return Path(
        header=messages.header(stamp_ns, map_frame),
        poses=[
            PoseStamped(header=messages.header(at_ns, frame), pose=pose)
            for at_ns, frame, pose in entries
        ],
    )


class Listener:
    """The Path's stamps can be any that the odometry covers."""

    def __init__(self) -> None:
        self.odometry, self.jumps = Trajectory(), Jumps()
        self.session = 0  # a new one starts when the clock is set back, or SLAM is restarted
        self._path_stamp_ns = 0
        self._recalled: dict[int, Pose] = {}  # odometry from before we listened, by stamp
        self._entries: list[tuple[int, Pose, int]] = []  # stamp, T_map_camera, piece
        self._corrections, self._outdated = Corrections(), False

    def hear_odometry(self, odom: Odometry) -> None:
        stamp_ns, pose = decode_stamp(odom.header), decode_pose(odom.pose.pose)
        if self.odometry and stamp_ns < self.odometry.stamps_ns[-1] - CLOCK_RESET_NS:
            self.session += 1
        if not self._entries:  # a source that corrects the past needs no guessing
            self.jumps.hear(stamp_ns, pose)
        self._outdated |= not self.is_current(self._entries[-1][0] if self._entries else 0)
        self.odometry.overwrite(stamp_ns, pose)

    def hear_path(self, path: Path) -> None:
        entries = [
            (decode_stamp(entry.header), decode_pose(entry.pose), _piece(entry.header.frame_id))
            for entry in path.poses
        ]
        entries.sort(key=lambda entry: entry[0])
        if 0 < (stamp_ns := decode_stamp(path.header)) < self._path_stamp_ns - CLOCK_RESET_NS:
            self.odometry, self._recalled, self.session = Trajectory(), {}, self.session + 1
        elif self._entries and entries and entries[0][0] > self._entries[-1][0]:
            self.session += 1
        self._path_stamp_ns, self._entries, self._outdated = stamp_ns, entries, True

    def take_up(self, earlier: Corrections) -> bool:
        """Whether the Path goes on from those corrections, whose odometry is then used too."""
        stamps_ns = earlier.stamps_ns.tolist()
        goes_on = self._path_stamp_ns >= stamps_ns[-1] and any(
            entry[0] == stamps_ns[0] for entry in self._entries
        )
        if goes_on:
            self._recalled = dict(zip(stamps_ns, earlier.T_odom_camera, strict=True))
        return goes_on

    def is_current(self, stamp_ns: int) -> bool:
        """Whether the odometry that the correction at this stamp needs has arrived."""
        return not self._entries or (
            bool(self.odometry) and self.odometry.stamps_ns[-1] >= stamp_ns
        )

    @property
    def corrections(self) -> Corrections:
        if self._outdated:
            rows = [
                (stamp_ns, in_odom, in_map, piece)
                for stamp_ns, in_map, piece in self._entries
                if (in_odom := self._recalled.get(stamp_ns, self.odometry.at(stamp_ns))) is not None
            ]
            if rows:
                self._corrections = Corrections(*map(np.array, zip(*rows, strict=True)))
            self._outdated = False
        return self._corrections


def _piece(frame_id: str) -> int:
    named = re.search(r"_piece_(\d{1,9})$", frame_id)
    return int(named[1]) if named else MAIN_PIECE
