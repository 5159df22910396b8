"""Fuses labelled keyframes into a map on disk, follows corrections, and publishes it."""

import os
import time
from collections import deque
from contextlib import ExitStack
from pathlib import Path

from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from nav_msgs.msg import Path as PathMessage
from sensor_msgs.msg import CameraInfo, PointCloud2
from std_msgs.msg import String

from pvmap import outputs
from pvmap.classes import ClassTable
from pvmap.errors import InputError
from pvmap.geometry.labelled_frame import LabelledFrame
from pvmap.geometry.poses import Pose
from pvmap.mapping import semantic_map
from pvmap.mapping.epoch import Epoch
from pvmap.mapping.map_file import MapFile
from pvmap.mapping.opening import set_aside
from pvmap.mapping.scan_views import views_of
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.stored_map import StoredMap
from pvmap.recordings.messages import decode_camera, decode_pose
from pvmap.ros import keyframe_poses, labelled_points, topics
from pvmap.ros.inputs import Input
from pvmap.ros.map_topics import MapTopics
from pvmap.ros.map_updates import MapUpdates
from pvmap.ros.node import StageNode, run
from pvmap.ros.parameters import FrameSettings
from pvmap.settings import FileSettings, GridSettings, MapSettings

TICK_S, WORK_S = 0.05, 0.025  # so a keyframe never waits long behind a correction
NEXT_KEYFRAME_S = 0.6  # within which one is likely to follow the last
REST_S = 2.0  # without a keyframe; then even small corrections are followed
MAX_WAITING = 3  # keyframes, for the odometry that they overtook


class MapperNode(StageNode):
    def __init__(self) -> None:
        super().__init__("mapper")
        self._settings = self.declare_settings(MapSettings)
        self._file = self.declare_settings(FileSettings)
        self._out = Path(self._file.out or outputs.dated_folder()).resolve()
        self._grid = self.declare_settings(GridSettings)
        self._frame = self.declare_settings(FrameSettings).map_frame
        self._topics = MapTopics(self, self._grid, self._frame)
        self._feed = self.advertise(topics.MAP_UPDATES)
        self._held, self._poses = ExitStack(), keyframe_poses.Listener()
        self._waiting: deque[tuple[LabelledFrame, Pose]] = deque()
        self._classes: ClassTable | None = None  # the segmenter's
        self._map: SemanticMap | None = None  # made once its classes are known
        self._interrupted: Epoch | None = None  # the stored map's, until the first Path is heard
        self._epoch, self._fused_s, self._correction_problem = 0, 0.0, ""
        self._chores_at_s = self._save_at_s = 0.0
        self._from_camera: list[Input] = []
        self._from_lidar: list[Input] = []
        if not self._file.localise_only:
            outputs.check_map_folder(self._out, self._file.overwrite, self._file.resume)
            semantic_map.load_kernels()
            self.get_logger().info(f"The map is kept in {self._out}.")
            self._subscribe()
        if self._file.goes_on:
            with StoredMap(self._out / outputs.DATABASE) as stored:
                classes = stored.classes
            self._interrupted = self._open(classes).log.stored_epoch()
            if self._file.localise_only:  # no segmenter need be running
                self.advertise(topics.CLASSES).publish(String(data=classes.model_dump_json()))
        self.every(TICK_S, self._tick)
        self.serve(topics.RESEND, self._on_resend)
        self.serve("save_map", self._on_save)
        self.serve("reset_map", self._on_reset)

    def problem(self) -> str:
        for each in self._from_camera:
            each.optional = any(scans.has_publisher for scans in self._from_lidar)
        return super().problem() or self._class_problem()

    def warning(self) -> str:
        return self._correction_problem or super().warning() or self._topics.problem

    def finish(self) -> None:
        with self._held:
            if self._map is not None and not self._map.read_only:
                self._fuse_waiting(at_most=0)
                self._map.save()
                self._topics.finish(self._map)
                self._correct(self._map)
                self._map.settle()
                outputs.export_map(self._out, self._map)

    def _subscribe(self) -> None:
        self.subscribe(topics.CLASSES, self._on_classes)
        self._from_camera = self.subscribe_joined(
            (topics.LABELLED_POINTS, topics.KEYFRAME_INFO, topics.KEYFRAME_POSE), self._on_keyframe
        )
        scans = (topics.LABELLED_SCAN, topics.SCAN_POSE)
        self._from_lidar = self.subscribe_joined(scans, self._on_scan, optional=True)
        self.subscribe(topics.ODOM._replace(qos=topics.BACKLOG), self._on_odom, optional=True)
        self.subscribe(topics.KEYFRAME_POSES, self._on_path, optional=True)

    def _open(self, classes: ClassTable, overwrite: bool = False) -> SemanticMap:
        classes.channels_named(self._grid.keepout_classes)  # a wrong name stops the node
        self._map = self._held.enter_context(
            SemanticMap(classes, self._settings, self._out / outputs.DATABASE, read_only=True)
            if self._file.localise_only
            else outputs.map_in(self._out, classes, self._settings, overwrite)
        )
        self._updates, self._topics.outdated = MapUpdates(self._feed, self._map, self._frame), True
        return self._map

    def _class_problem(self) -> str:
        if self._file.localise_only:
            return ""
        if self._map is None or self._classes is None:
            return "waiting for the class table"
        if not self._classes.means_the_same_as(self._map.classes):
            return "the segmenter has other classes than this map; use the map's model"
        return ""

    def _on_classes(self, message: String) -> None:
        try:
            self._classes = ClassTable.model_validate_json(message.data)
        except ValueError as error:
            raise InputError("The classes topic does not hold a class table.") from error

    def _on_odom(self, odom: Odometry) -> None:
        self._poses.hear_odometry(odom)
        self._fuse_waiting()

    def _on_path(self, path: PathMessage) -> None:
        self._poses.hear_path(path)
        epoch, self._interrupted = self._interrupted, None
        if epoch and self._map is not None and self._poses.take_up(epoch.corrections):
            self._map.log.rejoin(epoch)
            self._correct(self._map)

    def _on_keyframe(self, points: PointCloud2, info: CameraInfo, pose: PoseStamped) -> None:
        fused = self._ready_for(T_odom_camera := decode_pose(pose.pose))
        labelled = labelled_points.decode(points, decode_camera(info), fused.classes)
        self._waiting.append((labelled, T_odom_camera))
        self._fuse_waiting()

    def _on_scan(self, points: PointCloud2, pose: PoseStamped) -> None:
        fused = self._ready_for(T_odom_sensor := decode_pose(pose.pose))
        scan = labelled_points.decode_scan(points, fused.classes)
        for view, T_sensor_camera in views_of(scan, self._settings):
            self._waiting.append((view, T_odom_sensor @ T_sensor_camera))
            self._fuse_waiting()

    def _ready_for(self, pose: Pose) -> SemanticMap:
        if (problem := self._class_problem()) or self._map is None:
            raise InputError(f"A keyframe was not fused: {problem}.")
        self._map.check_reach(pose)
        return self._map

    def _fuse_waiting(self, at_most: int = MAX_WAITING) -> None:
        while self._map is not None and self._waiting:
            stamp_ns = self._waiting[0][0].frame.stamp_ns
            if len(self._waiting) <= at_most and not self._poses.is_current(stamp_ns):
                return
            with self.meter.timing("fuse"):
                self._correct(self._map)
                changes = self._map.fuse(*self._waiting.popleft(), self._poses.jumps.take(stamp_ns))
            self._updates.send(changes)
            self.meter.counts["keyframes"] += 1
            self._topics.outdated, self._fused_s = True, time.monotonic()

    def _correct(self, fused: SemanticMap) -> None:
        if self._epoch != self._poses.epoch:
            self._epoch = self._poses.epoch
            fused.log.start_epoch()
        try:
            fused.correct(self._poses.corrections)
            self._correction_problem = ""
        except InputError as error:
            self._correction_problem = f"a correction is ignored: {error}"

    def _tick(self) -> None:
        if self._map is None and self._classes:
            self._open(self._classes, self._file.overwrite)
        if self._map is None:
            return
        start_s, grid, working = time.monotonic(), self._map.grid, True
        at_rest = start_s > self._fused_s + REST_S
        self._correct(self._map)
        while working and time.monotonic() < start_s + WORK_S:
            working = self._map.follow_corrections(at_rest)
        self._topics.outdated |= self._map.grid is not grid
        self._updates.go_on()
        if self._chores_at_s < self._fused_s or start_s > self._fused_s + NEXT_KEYFRAME_S:
            self._do_chores(self._map)
        self.meter.counts["voxels"] = len(self._map)
        self.meter.counts["unsettled"] = int(working or self._topics.busy or not at_rest)

    def _do_chores(self, fused: SemanticMap) -> None:
        """They would hold up a keyframe, so their time is just after one, or in a pause."""
        self._chores_at_s = time.monotonic()
        self._topics.go_on(fused)
        if self._chores_at_s > self._save_at_s:
            self._save_at_s = self._chores_at_s + semantic_map.SAVE_PERIOD_S
            fused.save()
            self._updates.mark()

    def _on_resend(self) -> str:
        self._existing_map()
        self._updates.resend()
        return "The whole map follows."

    def _on_save(self) -> str:
        fused = self._existing_map(to_change=True)
        outputs.export_map(self._out, fused)
        return f"Saved {len(fused)} voxels in {self._out}."

    def _on_reset(self) -> str:
        fused = self._existing_map(to_change=True)
        self._topics.finish(fused)
        fused.save()
        self._held.close()
        self._waiting.clear()
        self._interrupted = None
        kept = f" The old one is now {set_aside(fused.path)}." if fused.path.exists() else ""
        outputs.remove_exports(self._out)
        MapFile.create(fused.path, fused.file.header)
        self._open(fused.classes)
        return f"Started a new map.{kept}"

    def _existing_map(self, to_change: bool = False) -> SemanticMap:
        if self._map is None or (to_change and not self._map.log.keyframes):
            raise InputError("The map is still empty.")
        if to_change and self._map.read_only:
            raise InputError("The mapper only localises, and leaves the map as it is.")
        return self._map


def main() -> None:
    os.nice(5)  # tracking must keep up with the camera, while the map can wait
    run(MapperNode)
