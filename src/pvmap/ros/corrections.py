"""Corrections on topics: `corrections` with `pose_graph`, and the Path on `keyframe_poses`."""

import re
from array import array
from collections import deque
from dataclasses import replace

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry, Path
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header, MultiArrayDimension, MultiArrayLayout, UInt8MultiArray

from pvmap.common.compression import zstd
from pvmap.errors import InputError
from pvmap.geometry.corrections import MAIN_PIECE, Corrections
from pvmap.geometry.pose_graph import PoseGraph
from pvmap.geometry.poses import Pose
from pvmap.geometry.trajectory import CLOCK_RESET_NS, Trajectory
from pvmap.mapping.jumps import JumpDetector
from pvmap.recordings.messages import decode_points, decode_pose, decode_stamp
from pvmap.ros import messages

FIELDS = ("session", "sec", "nanosec", "T_odom_camera", "T_map_camera", "piece")


def piece_frame(map_frame: str, piece: int) -> str:
    """Returns the frame id of a piece of the map."""
    return map_frame if piece == MAIN_PIECE else f"{map_frame}_piece_{piece}"


def encode(header: Header, corrections: Corrections, load_id: int = 0) -> PointCloud2:
    """Returns a cloud with a point for each entry, at the camera's position in the map."""
    count, positions = len(corrections.pieces), corrections.T_map_camera[:, :3, 3]
    columns = (
        np.full(count, corrections.session, np.uint32),
        *np.array(np.divmod(corrections.stamps_ns, 10**9), np.int32),
        corrections.T_odom_camera.reshape(count, 16),
        corrections.T_map_camera.reshape(count, 16),
        corrections.pieces.astype(np.uint32),
    )
    white = np.full((count, 3), 255)
    fields = dict(zip(FIELDS, columns, strict=True))
    if corrections.nodes is not None and corrections.T_node_camera is not None:
        fields["node"] = corrections.nodes.astype(np.uint32)
        fields["T_node_camera"] = corrections.T_node_camera.reshape(count, 16)
    if load_id:
        fields["load_id"] = np.full(count, load_id, np.uint32)
    return messages.cloud(header, positions, white, **fields)


def load_id_of(message: PointCloud2) -> int:
    """Returns the `MapState.load_id` of the map whose frame the corrections lead to."""
    if "load_id" not in (field.name for field in message.fields):
        return 0
    return int(decode_points(message, "load_id")["load_id"].max(initial=0))


def decode(message: PointCloud2) -> Corrections:
    rows = decode_points(message, *FIELDS).ravel()
    session, sec, nanosec, in_odom, in_map, pieces = (rows[name] for name in FIELDS)
    if not len(rows) or [rows[name][0].size for name in FIELDS] != [1, 1, 1, 16, 16, 1]:
        raise InputError("A correction needs at least one entry, and 16 numbers for each pose.")
    poses = np.array([in_odom, in_map], float).reshape(2, -1, 4, 4)
    stamps_ns = sec.astype(np.int64) * 10**9 + nanosec
    is_rigid = np.isfinite(poses).all() and np.allclose(np.linalg.det(poses), 1, atol=0.1)
    if not (is_rigid and session[0] > 0 and (np.diff(stamps_ns) >= 0).all()):
        raise InputError("A correction needs rigid poses, ascending stamps and a session above 0.")
    plain = Corrections(stamps_ns, poses[0], poses[1], pieces.astype(int), int(session[0]))
    if "node" not in (field.name for field in message.fields):
        return plain
    rows = decode_points(message, "node", "T_node_camera").ravel()
    from_node = np.array(rows["T_node_camera"], float).reshape(-1, 4, 4)
    return replace(plain, nodes=rows["node"].astype(int), T_node_camera=from_node)


def encode_graph(graph: PoseGraph, session: int) -> UInt8MultiArray:
    """Returns the graph as map.db stores it, labelled with the session."""
    data = array("B", graph.packed())
    size = MultiArrayDimension(label=str(session), size=len(data), stride=len(data))
    return UInt8MultiArray(layout=MultiArrayLayout(dim=[size]), data=data)


def decode_graph(message: UInt8MultiArray) -> tuple[int, PoseGraph]:
    """Returns the session and the graph."""
    try:
        return int(message.layout.dim[0].label), PoseGraph.unpacked(bytes(message.data))
    except (IndexError, TypeError, ValueError, zstd.ZstdError) as error:
        raise InputError("The pose_graph topic does not hold pvmap's pose graph.") from error


class Receiver:
    """Follows the `corrections` and `pose_graph` topics of pvmap's own SLAM.

    A keyframe does not say which session it is from, and topics can overtake each other. So SLAM
    confirms each keyframe of its session by sending the corrections with that keyframe's stamp.
    """

    def __init__(self) -> None:
        self.session, self.corrections = 0, Corrections()  # 0 until one is heard
        self.confirmed_ns: deque[int] = deque(maxlen=10)
        self._graphs: dict[int, PoseGraph] = {}  # the last one, by its session

    def hear(self, message: PointCloud2) -> None:
        heard = decode(message)
        if heard.session != self.session:
            self.confirmed_ns.clear()
        if (stamp_ns := decode_stamp(message.header)) not in self.confirmed_ns:
            self.confirmed_ns.append(stamp_ns)
        self.session, self.corrections = heard.session, heard
        self._add_graph()

    def hear_graph(self, message: UInt8MultiArray) -> None:
        self._graphs = dict([decode_graph(message)])
        self._add_graph()

    def forget_before(self, stamp_ns: int) -> None:
        """Forgets earlier confirmations, since a bag that loops brings their stamps again."""
        while self.confirmed_ns and self.confirmed_ns[0] != stamp_ns:
            self.confirmed_ns.popleft()

    def _add_graph(self) -> None:
        self.corrections = replace(self.corrections, graph=self._graphs.get(self.session))


def encode_path(corrections: Corrections, stamp_ns: int, map_frame: str) -> Path:
    """Returns the entries' map poses as a Path, each in the frame of its piece."""
    frames = (piece_frame(map_frame, piece) for piece in corrections.pieces)
    poses = messages.poses(corrections.T_map_camera)
    entries = [
        PoseStamped(header=messages.header(at_ns, frame), pose=pose)
        for at_ns, frame, pose in zip(corrections.stamps_ns.tolist(), frames, poses, strict=True)
    ]
    return Path(header=messages.header(stamp_ns, map_frame), poses=entries)


class Listener:
    """Derives corrections from any SLAM's Path of map poses and the odometry at their stamps.

    The Path may use any stamps, so all odometry is kept. Sessions are inferred from the stamps.
    """

    def __init__(self) -> None:
        self.odometry, self.jumps = Trajectory(), JumpDetector()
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
            self.jumps.add(stamp_ns, pose)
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

    def resume(self, earlier: Corrections) -> bool:
        """Returns whether the Path continues stored corrections, and if so uses their odometry."""
        stamps_ns = earlier.stamps_ns.tolist()
        starts_alike = any(entry[0] == stamps_ns[0] for entry in self._entries)
        goes_on = starts_alike and self._path_stamp_ns >= stamps_ns[-1]
        if goes_on:
            self._recalled = dict(zip(stamps_ns, earlier.T_odom_camera, strict=True))
        return goes_on

    def is_current(self, stamp_ns: int) -> bool:
        """Returns whether the odometry that the correction at this stamp needs has arrived."""
        has_reached = bool(self.odometry) and self.odometry.stamps_ns[-1] >= stamp_ns
        return has_reached or not self._entries

    @property
    def corrections(self) -> Corrections:
        if self._outdated:
            rows = [
                (stamp_ns, in_odom, in_map, piece)
                for stamp_ns, in_map, piece in self._entries
                if (in_odom := self._recalled.get(stamp_ns, self.odometry.at(stamp_ns))) is not None
            ]
            if rows:
                stamps_ns, odoms, maps, pieces = map(np.array, zip(*rows, strict=True))
                self._corrections = Corrections(stamps_ns, odoms, maps, pieces)
            self._outdated = False
        return self._corrections


def _piece(frame_id: str) -> int:
    named = re.search(r"_piece_(\d{1,9})$", frame_id)
    return int(named[1]) if named else MAIN_PIECE
