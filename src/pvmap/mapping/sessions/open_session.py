"""Places the running session's keyframes, and moves keyframes as their poses are corrected."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from pvmap.geometry.corrections import MAIN_PIECE, Corrections
from pvmap.geometry.pose_graph import PoseGraph
from pvmap.geometry.poses import Pose, displacements_m
from pvmap.mapping.sessions.graph import GRAPH, saved_graph
from pvmap.mapping.sessions.trajectories import note_places
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.store.session import Checkpoint, Session, sessions_of, store_sessions

UNMOVED_M = 0.001


class OpenSession:
    """The session that new keyframes belong to.

    With pvmap's SLAM, the keyframes of all sessions hang on the nodes of its pose graph. With
    other sources of poses, only this session's keyframes move, each by the correction at its stamp.
    """

    def __init__(self, file: MapFile, keyframes: dict[int, Keyframe]) -> None:
        """`keyframes` are the map's, by id. Their owner adds and removes them."""
        self._file, self._keyframes, self.recording = file, keyframes, ""
        self._is_saved = True
        self.start()

    def start(self) -> None:
        """Starts a session with a new odom frame and clock."""
        self.write()
        self._in_odom: dict[int, Pose] = {}
        self._on_node: dict[int, tuple[int, Pose]] = {}  # the node, and T_node_camera
        self._corrections, self._graph = Corrections(), PoseGraph.empty()
        self._first_id = next(reversed(self._keyframes), -1) + 1
        self._pieces_before = _last_piece(self._keyframes.values())
        self.number = max((each.number for each in sessions_of(self._file)), default=0) + 1

    def checkpoint(self) -> Checkpoint | None:
        """Returns the state of the last session that was saved in the file, if there is one."""
        return Checkpoint.unpacked(packed) if (packed := self._file.metadata("epoch")) else None

    def rejoin(self, earlier: Checkpoint) -> None:
        """Continues a stored session whose SLAM still runs, so its keyframes move again."""
        ours = [k for id, k in self._keyframes.items() if earlier.first_id <= id < self._first_id]
        self._first_id, self._pieces_before = earlier.first_id, earlier.pieces_before
        if earlier.corrections.session:
            self._hang(saved_graph(self._file))
        for keyframe in ours:
            self.number = keyframe.session or self.number
            if keyframe.id not in self._on_node:
                T_map_odom, _ = earlier.corrections.at(keyframe.stamp_ns)
                self._in_odom[keyframe.id] = np.linalg.inv(T_map_odom) @ keyframe.T_map_camera

    def place(self, id: int, stamp_ns: int, T_odom_camera: Pose) -> tuple[Pose, int]:
        """Returns a new keyframe's pose and piece, and keeps what is needed to correct them."""
        T_map_odom, piece = self._corrections.at(stamp_ns)
        self._attach(id, stamp_ns, T_odom_camera)
        self._is_saved = False
        return T_map_odom @ T_odom_camera, int(self._renumbered(piece))

    def forget(self, id: int) -> None:
        self._in_odom.pop(id, None)
        self._on_node.pop(id, None)

    def correct(self, corrections: Corrections) -> list[int]:
        """Moves the keyframes, and returns the ids of those that changed pose or piece."""
        if corrections is self._corrections:
            return []
        self._corrections, moved = corrections, []
        if ids := list(self._in_odom):
            stamps_ns = [self._keyframes[id].stamp_ns for id in ids]
            T_map_odom, pieces = corrections.at(stamps_ns)
            moved += self._move(ids, T_map_odom @ list(self._in_odom.values()), pieces)
            self._is_saved = False
            if corrections.nodes is not None:  # they came before SLAM was heard
                for id, stamp_ns in zip(ids, stamps_ns, strict=True):
                    self._attach(id, stamp_ns, self._in_odom.pop(id))
        if corrections.graph and corrections.graph is not self._graph:
            moved += self._follow(corrections.graph)
        return moved

    def write(self) -> None:
        """Puts the session and the pose graph into the file, without committing them."""
        if self._is_saved:
            return
        self._is_saved = True
        checkpoint = Checkpoint(self._first_id, self._pieces_before, self._corrections)
        self._file.put_metadata("epoch", checkpoint.packed())
        sessions = sessions_of(self._file)
        has_keyframes = next(reversed(self._keyframes), -1) >= self._first_id
        if has_keyframes and self.number not in (each.number for each in sessions):
            session = Session(
                number=self.number,
                recording=self.recording,
                started=datetime.now(UTC).replace(microsecond=0),
                poses_are_given=self._corrections.nodes is None,
            )
            store_sessions(self._file, [*sessions, session])
        if self._on_node and len(self._graph.poses):
            rows = [(id, self._keyframes[id].stamp_ns, on[0]) for id, on in self._on_node.items()]
            offsets = np.array([offset for _, offset in self._on_node.values()])
            graph = replace(self._graph, keyframes=np.array(rows), T_node_keyframe=offsets)
            self._file.put_metadata(GRAPH, graph.packed())

    def _attach(self, id: int, stamp_ns: int, T_odom_camera: Pose) -> None:
        if reference := self._corrections.reference_at(stamp_ns):
            self._on_node[id] = reference[0], reference[1] @ T_odom_camera
        else:
            self._in_odom[id] = T_odom_camera

    def _hang(self, graph: PoseGraph) -> None:
        """Hangs the stored keyframes on the nodes that the graph names for them."""
        for (id, stamp_ns, node), offset in zip(
            graph.keyframes.tolist(), graph.T_node_keyframe, strict=True
        ):
            # After a reset of the map, other keyframes have those ids.
            if id in self._keyframes and self._keyframes[id].stamp_ns == stamp_ns:
                self._on_node[id] = node, offset

    def _follow(self, graph: PoseGraph) -> list[int]:
        """Moves the keyframes whose nodes have moved since the last graph."""
        before, self._graph, self._is_saved = self._graph, graph, False
        if not (count := min(len(before.poses), len(graph.poses))):
            self._hang(graph)
            self._pieces_before = _last_piece(
                k for id, k in self._keyframes.items() if id not in self._on_node
            )
        changed = np.ones(len(graph.poses), bool)
        changed[:count] = (graph.poses[:count] != before.poses[:count]).any(axis=(1, 2))
        changed[:count] |= graph.pieces[:count] != before.pieces[:count]
        nodes = set(np.flatnonzero(changed).tolist())
        if not (ours := {id: on for id, on in self._on_node.items() if on[0] in nodes}):
            return []
        on, offsets = map(np.array, zip(*ours.values(), strict=True))
        return self._move(list(ours), graph.poses[on] @ offsets, graph.pieces[on])

    def _move(self, ids: list[int], poses: np.ndarray, pieces: np.ndarray) -> list[int]:
        keyframes, pieces = [self._keyframes[id] for id in ids], self._renumbered(pieces)
        differ = displacements_m(poses, np.array([k.T_map_camera for k in keyframes])) > UNMOVED_M
        moved = np.flatnonzero(differ | (pieces != [keyframe.piece for keyframe in keyframes]))
        if any(ids[index] < self._first_id for index in moved):
            note_places(self._file, self._keyframes.values())
        for index in moved:
            keyframe = keyframes[index]
            keyframe.T_map_camera, keyframe.piece = poses[index].copy(), int(pieces[index])
        return [ids[index] for index in moved]

    def _renumbered(self, pieces: np.ndarray) -> np.ndarray:
        """Returns the map's numbers for SLAM's pieces, which follow those that it does not know."""
        return pieces + self._pieces_before * (pieces != MAIN_PIECE)


def _last_piece(keyframes: Iterable[Keyframe]) -> int:
    return max((keyframe.piece for keyframe in keyframes), default=MAIN_PIECE)
