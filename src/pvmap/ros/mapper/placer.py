"""Matches keyframes with the corrections of their own session, and applies those to the map."""

from collections import deque
from collections.abc import Callable

from nav_msgs.msg import Odometry, Path
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import UInt8MultiArray

from pvmap.errors import InputError
from pvmap.geometry.corrections import MAIN_PIECE, Corrections
from pvmap.geometry.poses import Pose
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.store.session import Checkpoint
from pvmap.ros import corrections, topics
from pvmap.ros.base.node import StageNode
from pvmap.semantics.labelled_frame import LabelledFrame

MAX_WAITING = 3  # keyframes, for the correction or odometry that they overtook
UNCONFIRMED = "keyframe: not confirmed by SLAM"

Views = list[tuple[LabelledFrame, Pose]]  # of one keyframe or scan, each with its T_odom_camera


class Placer:
    """Holds each keyframe back until its correction is known, from pvmap's SLAM or another's."""

    def __init__(
        self,
        node: StageNode,
        on_placed: Callable[[int, Views, float], None],
        on_new_session: Callable[[], None],
    ) -> None:
        """`on_placed` gets a keyframe's stamp and views, and how far the poses jumped before it."""
        self._node, self._on_placed, self._on_new_session = node, on_placed, on_new_session
        self.slam, self.poses = corrections.Receiver(), corrections.Listener()
        self.waiting: deque[tuple[int, Views]] = deque()
        self.session, self.problem = 0, ""
        self._map: SemanticMap | None = None
        self._interrupted: Checkpoint | None = None  # the stored map's, until a correction is heard
        self._placed_ns: int | None = None
        self._load_id, self._has_heard_slam = 0, False  # once it has, `poses` is unused
        queued = topics.CORRECTIONS._replace(qos=topics.LATCHED_QUEUE)  # each confirms a keyframe
        self._from_slam = node.subscribe(queued, self._on_corrections, optional=True)
        node.subscribe(topics.POSE_GRAPH, self._on_graph, optional=True)
        node.subscribe(topics.KEYFRAME_POSES, self._on_path, optional=True)

    def begin(self, semantic_map: SemanticMap, load_id: int) -> None:
        """Starts on a map. After a load, only a SLAM that has loaded it too is listened to."""
        self._map = None if semantic_map.read_only else semantic_map
        self._interrupted, self.problem = semantic_map.log.session.checkpoint(), ""
        self.waiting.clear()
        if load_id != self._load_id:
            self._load_id, self.slam, self._placed_ns = load_id, corrections.Receiver(), None

    def add(self, stamp_ns: int, views: Views) -> None:
        self.waiting.append((stamp_ns, views))
        self.release()

    def is_waiting(self) -> bool:
        return bool(self.waiting)

    def hear_odometry(self, odom: Odometry) -> None:
        if not self._has_heard_slam:
            self.poses.hear_odometry(odom)
            self.release()

    def release(self, at_most: int = MAX_WAITING) -> None:
        """Hands on the keyframes whose correction is known, and leaves `at_most` waiting."""
        while self.waiting:
            is_own = self._has_own_slam
            is_ready = self.slam.confirmed_ns.__contains__ if is_own else self.poses.is_current
            if len(self.waiting) <= at_most and not any(is_ready(at) for at, _ in self.waiting):
                return
            stamp_ns, views = self.waiting.popleft()
            if is_own and not is_ready(stamp_ns):
                self._node.refuse(
                    UNCONFIRMED, "A keyframe is dropped: it is not of SLAM's session."
                )
                continue
            self._placed_ns = stamp_ns
            self.slam.forget_before(stamp_ns)
            self.correct()
            self._on_placed(stamp_ns, views, self.poses.jumps.take(stamp_ns))

    def correct(self) -> None:
        """Applies the latest corrections, in a new session of the map if theirs has changed."""
        if self._map is None:
            return
        source = self._source
        if self.session != source.session:
            self.session = source.session
            self._map.log.session.start()
        try:
            self._map.correct(source.corrections)
            self.problem = ""
        except InputError as error:
            self.problem = f"a correction is ignored: {error}"

    def T_map_odom(self, stamp_ns: int) -> Pose | None:
        """Returns the correction at a recent stamp, or None if the camera is not in the map."""
        correction, piece = self._source.corrections.at(stamp_ns)
        is_known = self.slam.session or not self._has_own_slam
        return correction if is_known and piece == MAIN_PIECE else None

    @property
    def _source(self) -> corrections.Receiver | corrections.Listener:
        return self.slam if self.slam.session else self.poses

    @property
    def _has_own_slam(self) -> bool:
        return self._has_heard_slam or self._from_slam.has_publisher

    def _on_corrections(self, message: PointCloud2) -> None:
        if corrections.load_id_of(message) != self._load_id:  # SLAM is in another map's frame
            return
        before = self.slam.session
        self.slam.hear(message)
        if not before:
            self._has_heard_slam, self.poses = True, corrections.Listener()  # frees the odometry
            if self._placed_ns is None or self._placed_ns >= self.slam.corrections.stamps_ns[0]:
                self.session = self.slam.session  # what came before discovery is of this session
            self._rejoin_if(lambda stored: stored.session == self.slam.session)
        elif self.slam.session != before:
            self._on_new_session()  # a keyframe that is under way will be dropped
        self.release()

    def _on_graph(self, graph: UInt8MultiArray) -> None:
        self.slam.hear_graph(graph)

    def _on_path(self, path: Path) -> None:
        if not self._has_own_slam:
            self.poses.hear_path(path)
            self._rejoin_if(self.poses.resume)

    def _rejoin_if(self, continues: Callable[[Corrections], bool]) -> None:
        """Lets the stored map's last session follow corrections again, if its SLAM still runs."""
        session, self._interrupted = self._interrupted, None
        if session and self._map is not None and continues(session.corrections):
            self._map.log.session.rejoin(session)
            self.correct()
