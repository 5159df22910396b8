"""Works out the outcome of a replay from what the nodes publish, across their restarts."""

from collections import Counter

from nav_msgs.msg import Odometry, Path
from rclpy.node import Node
from std_msgs.msg import String

from pvmap.common.meter import BARE
from pvmap.errors import InputError
from pvmap.geometry.trajectory import Trajectory
from pvmap.mapping.store.mapped_frames import ALREADY_MAPPED
from pvmap.pipeline.outcome import Outcome
from pvmap.ros.base.diagnostics import MISSED, Status, StatusBoard
from pvmap.ros.corrections import Listener
from pvmap.ros.map_state import MapState
from pvmap.ros.topics import HISTORY, KEYFRAME_POSES, MAP_STATE, ODOM

MAX_SKIPPED = 9  # frames for each one that a busy SLAM takes; any more count as lost


class ReplayMonitor:
    """Collects the nodes' diagnostics and poses during a replay."""

    def __init__(self, node: Node, names: list[str]) -> None:
        self.board, self._names = StatusBoard(node), names
        self._poses, self._notes = Listener(), list[str]()
        self._before_restarts: list[tuple[str, Status]] = []
        self._earlier_paths: list[dict[int, Trajectory]] = []
        self._was_idle = False
        self._load_id = 0  # once another map is loaded, the poses are not of the run's map
        for topic, hear in (
            (MAP_STATE, self._on_map_state),
            (ODOM._replace(qos=HISTORY), self._on_odom),
            (KEYFRAME_POSES, self._on_path),
        ):
            node.create_subscription(topic.type, topic.name, hear, topic.qos)

    def restart(self, name: str, note: str) -> None:
        """Keeps a dead node's counts and poses, as its successor starts both afresh."""
        self._before_restarts.append((name, self.board.take(name)))
        self._notes.append(note)
        if name == "slam":
            self._earlier_paths.append(self._paths())
            self._poses = Listener()

    def outcome(self) -> Outcome:
        """Returns the replay's counts, drops and trajectories so far."""
        player, selector, mapper = map(self._counts, ("player", "keyframe_selector", "mapper"))
        slam = self._counts("slam") if "slam" in self._names else player  # which has the poses
        skipped = player["frames"] - slam["frames"]
        dropped = Counter({"tracking busy": skipped})
        if "segmenter" in self._names:
            why = (
                "tracked, but the segmenter was busy or the camera parked"
                + ", or mapping paused" * self._was_idle
            )
            dropped[why] = slam["tracked"] - selector["frames"]
        for name in self._names:
            dropped += self._drops(name)
        counts = {"frames": player["frames"], "tracked": slam["tracked"]}
        counts |= {name: slam[name] for name in ("carried", "anchors", BARE, "loops") if slam[name]}
        counts |= {"keyframes": mapper["keyframes"]} if "segmenter" in self._names else {}
        lost = player["lost"] + slam["frames"] - slam["tracked"]
        statuses = [self.board[name] for name in self._names]
        return Outcome(
            counts=Counter(counts),
            dropped=dropped,
            lost=lost + max(skipped - MAX_SKIPPED * slam["frames"], 0),
            stage_ms={k: ms for each in statuses for k, ms in each.group("stage_ms").items()},
            notes=list(self._notes),
            trajectories=self._trajectories(),
            failure=self._loss_of_keyframes(mapper["keyframes"]),
            device=self.board["segmenter"].values.get("about/device", ""),
        )

    def _on_map_state(self, message: String) -> None:
        self._was_idle |= bool((state := MapState.of(message)).idleness)
        if state.load_id not in (0, self._load_id):
            self._load_id = state.load_id
            self._notes.append(f"The run went on in {state.database}, which load_map has opened.")

    def _on_odom(self, odom: Odometry) -> None:
        if not self._load_id:
            self._poses.hear_odometry(odom)

    def _on_path(self, path: Path) -> None:
        if not self._load_id:
            self._poses.hear_path(path)

    def _loss_of_keyframes(self, fused: int) -> InputError | None:
        """Returns an error if more keyframes were lost between the nodes than were mapped."""
        lost = sum(map(self._drops, ("keyframe_selector", "segmenter", "mapper")), Counter[str]())
        known, restarts = lost.pop(ALREADY_MAPPED, 0), len(self._before_restarts)
        if lost.total() <= fused + known + restarts:  # a node that dies takes one along
            return None
        reasons = "; ".join(f"{count}: {reason}" for reason, count in lost.most_common())
        return InputError(f"Most keyframes were lost ({reasons}), and only {fused} were mapped.")

    def _sum(self, name: str, group: str) -> Counter[str]:
        """Adds up one group of a node's diagnostics over all of its restarts."""
        total = Counter[str]()
        for status in [*(s for dead, s in self._before_restarts if dead == name), self.board[name]]:
            total.update({key: int(value) for key, value in status.group(group).items()})
        return total

    def _counts(self, name: str) -> Counter[str]:
        return self._sum(name, "counts")

    def _drops(self, name: str) -> Counter[str]:
        drops = self._sum(name, "dropped").items()
        return Counter({why: count for why, count in drops if not why.startswith(MISSED)})

    def _paths(self) -> dict[int, Trajectory]:
        return self._poses.corrections.applied_to(self._poses.odometry)

    def _trajectories(self) -> dict[int, Trajectory]:
        """Joins the trajectories of all SLAM sessions, by piece."""
        joined: dict[int, Trajectory] = {}
        for paths in [*self._earlier_paths, self._paths()]:
            for piece, path in paths.items():
                joined[piece] = joined.get(piece, Trajectory()).spliced(path)
        return joined
