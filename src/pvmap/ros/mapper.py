"""Fuses labelled keyframes, publishes the map, and saves it on request and on stopping."""

from collections import deque
from pathlib import Path

from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from pydantic import Field
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import String
from std_srvs.srv import Trigger

from pvmap import outputs
from pvmap.classes import ClassTable
from pvmap.errors import InputError
from pvmap.geometry.labelled_cloud import LabelledCloud
from pvmap.geometry.poses import Pose
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.recordings.messages import decode_pose
from pvmap.ros import keyframe_poses, labelled_points, messages, topics
from pvmap.ros.node import StageNode, run
from pvmap.settings import MapSettings, PathText
from pvmap.text_files import Strict

PUBLISH_PERIOD_S = 1.0
MAX_WAITING = 3  # keyframes, for the odometry that they overtook


class SavingSettings(Strict):
    out: PathText = Field("", description="Folder to save the map in; empty for a new, dated one")
    overwrite: bool = Field(False, description="Whether a map that is already there may go")


class MapperNode(StageNode):
    def __init__(self) -> None:
        super().__init__("mapper")
        self._settings = self.declare_settings(MapSettings)
        saving = self.declare_settings(SavingSettings)
        self._out = Path(saving.out or outputs.dated_folder()).resolve()
        outputs.check_folder(self._out, saving.overwrite)
        self._map: SemanticMap | None = None  # made once the classes are known
        self._classes: ClassTable | None = None
        self._unpublished_ns: int | None = None  # the stamp of the newest change
        self._by_label, self._by_colour = map(self.advertise, (topics.MAP, topics.MAP_COLOUR))
        self.subscribe(topics.CLASSES, self._on_classes)
        self.subscribe_joined((topics.LABELLED_POINTS, topics.KEYFRAME_POSE), self._on_keyframe)
        self._poses = keyframe_poses.Listener()
        self._waiting: deque[tuple[LabelledCloud, Pose]] = deque()
        self.subscribe(topics.ODOM._replace(qos=topics.BACKLOG), self._on_odom, optional=True)
        self.subscribe(topics.KEYFRAME_POSES, self._poses.hear_path, optional=True)
        self.create_timer(PUBLISH_PERIOD_S, self._publish)
        self.create_service(Trigger, "save_map", self._on_save)

    def problem(self) -> str:
        return super().problem() or self._class_problem()

    def finish(self) -> None:
        if self._map:
            self.get_logger().info(self._save(self._map))

    def _class_problem(self) -> str:
        if self._map is None:
            return "waiting for the class table"
        if self._classes != self._map.classes:
            return "the segmenter now has other classes than this map; restart the mapper"
        return ""

    def _on_classes(self, message: String) -> None:
        try:
            self._classes = ClassTable.model_validate_json(message.data)
        except ValueError as error:
            raise InputError("The classes topic does not hold a class table.") from error
        if not self._map:
            self._map = SemanticMap(self._classes, self._settings)

    def _on_odom(self, odom: Odometry) -> None:
        self._poses.hear_odometry(odom)
        self._fuse_waiting()

    def _on_keyframe(self, points: PointCloud2, pose: PoseStamped) -> None:
        if (problem := self._class_problem()) or self._map is None:
            raise InputError(f"A keyframe was not fused: {problem}.")
        cloud = labelled_points.decode(points, self._map.classes)
        self._waiting.append((cloud, decode_pose(pose.pose)))
        self._fuse_waiting()

    def _fuse_waiting(self) -> None:
        while self._map is not None and self._waiting:
            if len(self._waiting) < MAX_WAITING and not self._poses.is_current(
                self._waiting[0][0].stamp_ns
            ):
                return
            cloud, pose = self._waiting.popleft()
            with self.meter.timing("fuse"):
                self._map.correct(self._poses.corrections)
                self._map.fuse(cloud, pose)
            self._unpublished_ns = cloud.stamp_ns
            self.meter.counts["keyframes"] += 1

    def _publish(self) -> None:
        if self._map is not None and self._map.correct(self._poses.corrections):
            self._unpublished_ns = self._unpublished_ns or self._poses.odometry.stamps_ns[-1]
        if self._map is None or self._unpublished_ns is None:
            return
        self.meter.counts["voxels"] = len(self._map)
        voxels, header = self._map.voxels(), messages.header(self._unpublished_ns, topics.MAP_FRAME)
        class_colours = self._map.classes.palette[voxels.labels]
        labels = {"label": voxels.labels.astype("u4"), "confidence": voxels.confidence}  # as in PCL
        self._by_label.publish(messages.cloud(header, voxels.centres, class_colours, **labels))
        self._by_colour.publish(messages.cloud(header, voxels.centres, voxels.colours))
        self._unpublished_ns = None

    def _on_save(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.message = "The map is still empty."
        if self._map:
            try:
                response.message, response.success = self._save(self._map), True
            except OSError as error:
                response.message = f"Cannot write to {self._out}: {error.strerror}."
        return response

    def _save(self, semantic_map: SemanticMap) -> str:
        semantic_map.correct(self._poses.corrections)
        outputs.save_map(self._out, semantic_map)
        return f"Saved {len(semantic_map)} voxels in {self._out}."


def main() -> None:
    run(MapperNode)
