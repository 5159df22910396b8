"""Fuses labelled keyframes into a map on disk, follows corrections, and publishes it."""

import os
import secrets
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from geometry_msgs.msg import PoseStamped, Vector3Stamped
from nav_msgs.msg import Odometry
from nav_msgs.msg import Path as PathMessage
from sensor_msgs.msg import CameraInfo, PointCloud2
from std_msgs.msg import String

from pvmap.errors import InputError
from pvmap.geometry.corrections import Corrections
from pvmap.geometry.poses import Pose
from pvmap.geometry.up import Up
from pvmap.mapping.scan_views import views_of
from pvmap.mapping.semantic_map import load_kernels
from pvmap.mapping.store.folder_layout import dated_folder
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.mapping.store.mapped_frames import ALREADY_MAPPED, MappedFrames
from pvmap.mapping.store.session import Checkpoint
from pvmap.mapping.stored_map import StoredMap
from pvmap.mapping.voxels.chunk import Key
from pvmap.mapping.words.lexicon import Lexicon
from pvmap.pipeline.mapper import Mapper
from pvmap.recordings.messages import decode_camera, decode_pose, decode_stamp
from pvmap.ros import corrections, keyframe_extras, labelled_points, messages, topics
from pvmap.ros.base.inputs import Input
from pvmap.ros.base.node import StageNode, run
from pvmap.ros.parameters import FrameSettings, TrunkSettings
from pvmap.ros.publishers.barred_objects import BarredObjects
from pvmap.ros.publishers.map_topics import MapTopics
from pvmap.ros.publishers.map_updates import MapUpdates
from pvmap.semantics.classes import ClassTable
from pvmap.semantics.labelled_frame import LabelledFrame
from pvmap.settings import FileSettings, GridSettings, MapSettings, WordSettings

TICK_S, WORK_S = 0.05, 0.025  # so a keyframe never waits long behind a correction
NEXT_KEYFRAME_S = 0.6  # within which one is likely to follow the last
MAX_WAITING = 3  # keyframes, for the correction or odometry that they overtook
UNCONFIRMED = "keyframe: not confirmed by SLAM"
ASKING_PERIOD_S, PATIENCE_S = 1.0, 10.0  # for the first keyframe


class MapperNode(StageNode):
    """Runs the mapping stage on labelled keyframes and scans."""

    def __init__(self) -> None:
        super().__init__("mapper")
        self._settings = self.declare_settings(MapSettings)
        self._file = file = self.declare_settings(FileSettings)
        out = Path(file.out or dated_folder()).resolve()
        self._folder = MapFolder(out, file.overwrite, file.resume)
        self._grid = self.declare_settings(GridSettings)
        self._words = self.declare_settings(WordSettings)
        self._trunk = self.declare_settings(TrunkSettings).trunk
        self._barred: BarredObjects | None = None
        self._frame = self.declare_settings(FrameSettings).map_frame
        self._topics = MapTopics(self, self._grid, self._frame)
        self._updates_publisher = self.advertise(topics.MAP_UPDATES)
        self._slam = corrections.Receiver()  # once it has heard a session, `_poses` is unused
        self._poses = corrections.Listener()
        self._waiting: deque[tuple[int, list[tuple[LabelledFrame, Pose]]]] = deque()  # stamp, views
        self._extras = keyframe_extras.Receiver()
        self._fused_ns: int | None = None
        self._classes: ClassTable | None = None  # the segmenter's
        self._up: Up | None = None  # likewise, in the odom frame
        self._mapper: Mapper | None = None  # made once its classes are known
        self._interrupted: Checkpoint | None = None  # the stored map's, until a correction is heard
        self._session, self._correction_problem, self._keyframes_at_save = 0, "", 0
        self._recording, self._unmarked_ns = "", deque[int]()  # of a player
        self._request, self._asked_since_s = "", 0.0  # until a keyframe has come
        self._from_camera: list[Input] = []
        self._from_lidar: list[Input] = []
        with ExitStack() as self._held:
            if not file.localise_only:
                load_kernels()
                self._held.enter_context(self._folder)
                self.get_logger().info(f"The map is kept in {self._folder.work}.")
                self._subscribe()
            if file.localise_only or self._folder.database.exists():
                self._open_stored()
            self._held = self._held.pop_all()
        self.every(TICK_S, self._tick)
        self.serve(topics.RESEND, self._on_resend)
        self.serve("save_map", self._on_save)
        self.serve("reset_map", self._on_reset)

    def problem(self) -> str:
        for each in self._from_camera:
            each.optional = any(scans.has_publisher for scans in self._from_lidar)
        return super().problem() or self._class_problem()

    def warning(self) -> str:
        if self._request and 0 < self._asked_since_s < time.monotonic() - PATIENCE_S:
            return "Poses come, but no keyframe. Check the selector's and segmenter's diagnostics."
        of_grid = self._topics.grids.problem or (self._barred.problem if self._barred else "")
        return self._correction_problem or super().warning() or of_grid

    def finish(self) -> None:
        """Completes and commits the map, since being stopped is a mapper's normal end."""
        if (mapper := self._mapper) and not mapper.map.read_only:
            self._stop_embedding()
            self._fuse_waiting(at_most=0)
            self._correct(mapper)
            mapper.finish()
            mapper.close()
            self._folder.commit()

    def close(self) -> None:
        self._stop_embedding()
        self._topics.close()
        self._held.close()

    def _subscribe(self) -> None:
        self.subscribe(topics.CLASSES, self._on_classes)
        queued = topics.CORRECTIONS._replace(qos=topics.LATCHED_QUEUE)  # each confirms a keyframe
        self._from_slam = self.subscribe(queued, self._on_corrections, optional=True)
        self.subscribe(topics.POSE_GRAPH, self._slam.hear_graph, optional=True)
        self.subscribe(topics.LABELLED_UP, self._on_up, optional=True)
        # These come first, so that they are heard before a keyframe that was sent after them.
        self.subscribe(topics.LABELLED_RGB, self._extras.hear_rgb, optional=True)
        self.subscribe(topics.LABELLED_ROOM_KINDS, self._extras.hear_room_kinds, optional=True)
        self._from_camera = self.subscribe_joined(
            (topics.LABELLED_POINTS, topics.KEYFRAME_INFO, topics.KEYFRAME_POSE), self._on_keyframe
        )
        scans = (topics.LABELLED_SCAN, topics.SCAN_POSE)
        self._from_lidar = self.subscribe_joined(scans, self._on_scan, optional=True)
        self.subscribe(topics.ODOM._replace(qos=topics.BACKLOG), self._on_odom, optional=True)
        self.subscribe(topics.KEYFRAME_POSES, self._on_path, optional=True)
        self.subscribe(topics.RECORDING, self._on_recording, optional=True)
        self._requests = self.advertise(topics.KEYFRAME_WANTED)
        self.every(ASKING_PERIOD_S, self._ask_for_keyframe)

    def _open_stored(self) -> None:
        with StoredMap(self._folder.database) as stored:
            classes = stored.classes
        self._interrupted = self._open(classes).map.log.session.checkpoint()
        if self._file.localise_only:  # no segmenter need be running
            self.advertise(topics.CLASSES).publish(String(data=classes.model_dump_json()))
            self.subscribe(topics.POSE, self._on_pose, optional=True)

    def _open(self, classes: ClassTable) -> Mapper:
        read_only, publish = self._file.localise_only, self._refresh
        self._mapper = Mapper(
            self._folder, classes, self._settings, self.meter, publish, read_only, self._grid
        )
        self._held.enter_context(self._mapper)
        self._begin(self._mapper)
        return self._mapper

    def _begin(self, mapper: Mapper) -> None:
        if self._words.taught_from:
            with StoredMap(self._words.taught_from) as other:
                Lexicon(mapper.map.file).take_over(other.lexicon)
        self._stop_embedding()
        # This refuses a misspelt name.
        self._barred = BarredObjects(mapper.map, self._grid, self._words, self._trunk)
        self._updates = MapUpdates(self._updates_publisher, mapper.map, self._frame)
        self._topics.begin(mapper.map)
        self._mapped_frames = MappedFrames(mapper.map.file, self._recording)
        self._unmarked_ns.clear()
        if not mapper.map.read_only:
            self._renew_request()

    def _stop_embedding(self) -> None:
        """Ends the process that writes embeddings, as must be done before the file is moved."""
        if self._barred:
            self._barred.stop()

    def _refresh(self, keys: list[Key]) -> None:
        self._updates.refresh(keys)

    def _renew_request(self) -> None:
        """Tells the selector not to assume that its earlier keyframes are in the map."""
        self._request, self._asked_since_s = secrets.token_hex(8), 0.0
        self._ask_for_keyframe()

    def _ask_for_keyframe(self) -> None:
        if self._request:
            self._requests.publish(String(data=self._request))

    def _class_problem(self) -> str:
        if self._file.localise_only:
            return ""
        if self._mapper is None or self._classes is None:
            return "waiting for the class table"
        if not self._classes.means_the_same_as(self._mapper.map.classes):
            return "the segmenter has other classes than this map; use the map's model"
        return ""

    def _on_classes(self, message: String) -> None:
        try:
            self._classes = ClassTable.model_validate_json(message.data)
        except ValueError as error:
            raise InputError("The classes topic does not hold a class table.") from error

    def _on_up(self, up: Vector3Stamped) -> None:
        self._up = messages.decode_up(up)

    def _on_pose(self, pose: PoseStamped) -> None:
        if self._mapper and pose.header.frame_id == self._frame:
            self._mapper.map.check_reach(T_map_camera := decode_pose(pose.pose))
            self._topics.grids.locate(T_map_camera[:3, 3])

    def _on_recording(self, fingerprint: String) -> None:
        self._recording = fingerprint.data
        if self._mapper:
            self._mapped_frames = MappedFrames(self._mapper.map.file, self._recording)

    def _on_odom(self, odom: Odometry) -> None:
        self._asked_since_s = self._asked_since_s or time.monotonic()
        if self._recording:
            self._unmarked_ns.append(decode_stamp(odom.header))
        if not self._slam.session:
            self._poses.hear_odometry(odom)
            self._fuse_waiting()

    @property
    def _has_own_slam(self) -> bool:
        return bool(self._slam.session) or self._from_slam.has_publisher

    def _on_corrections(self, message: PointCloud2) -> None:
        before = self._slam.session
        self._slam.hear(message)
        if not before:
            self._poses = corrections.Listener()  # frees the odometry
            if self._fused_ns is None or self._fused_ns >= self._slam.corrections.stamps_ns[0]:
                self._session = self._slam.session  # what came before discovery is of this session
            self._rejoin_if(lambda stored: stored.session == self._slam.session)
        elif self._slam.session != before:
            self._renew_request()  # a keyframe that is under way will be dropped
        self._fuse_waiting()

    def _on_path(self, path: PathMessage) -> None:
        if not self._has_own_slam:
            self._poses.hear_path(path)
            self._rejoin_if(self._poses.resume)

    def _rejoin_if(self, continues: Callable[[Corrections], bool]) -> None:
        """Lets the stored map's last session follow corrections again, if its SLAM still runs."""
        session, self._interrupted = self._interrupted, None
        if session and self._mapper and continues(session.corrections):
            self._mapper.map.log.session.rejoin(session)
            self._correct(self._mapper)

    def _on_keyframe(self, points: PointCloud2, info: CameraInfo, pose: PoseStamped) -> None:
        classes = self._classes_for(T_odom_camera := decode_pose(pose.pose))
        camera = decode_camera(info)
        labelled = self._extras.added_to(labelled_points.decode(points, camera, classes), camera)
        if self._up:
            frame = replace(labelled.frame, up=self._up.turned(T_odom_camera.T))
            labelled = replace(labelled, frame=frame)
        self._waiting.append((labelled.frame.stamp_ns, [(labelled, T_odom_camera)]))
        self._fuse_waiting()

    def _on_scan(self, points: PointCloud2, pose: PoseStamped) -> None:
        classes = self._classes_for(T_odom_sensor := decode_pose(pose.pose))
        scan = labelled_points.decode_scan(points, classes)
        views = [(view, T_odom_sensor @ turn) for view, turn in views_of(scan, self._settings)]
        self._waiting.append((scan.stamp_ns, views))
        self._fuse_waiting()

    def _classes_for(self, pose: Pose) -> ClassTable:
        """Returns the map's classes, or raises if a keyframe at this pose cannot be fused."""
        if (problem := self._class_problem()) or self._mapper is None:
            raise InputError(f"A keyframe was not fused: {problem}.")
        self._mapper.map.check_reach(pose)
        return self._mapper.map.classes

    def _fuse_waiting(self, at_most: int = MAX_WAITING) -> None:
        """Fuses the keyframes whose correction is known, and leaves `at_most` waiting."""
        while self._mapper and self._waiting:
            is_own = self._has_own_slam
            is_ready = self._slam.confirmed_ns.__contains__ if is_own else self._poses.is_current
            if len(self._waiting) <= at_most and not any(is_ready(at) for at, _ in self._waiting):
                return
            stamp_ns, views = self._waiting.popleft()
            if is_own and not is_ready(stamp_ns):
                self.refuse(UNCONFIRMED, "A keyframe is dropped: it is not of SLAM's session.")
            else:
                self._fuse(self._mapper, stamp_ns, views)

    def _fuse(self, mapper: Mapper, stamp_ns: int, views: list[tuple[LabelledFrame, Pose]]) -> None:
        self._request, self._fused_ns, jump_m = "", stamp_ns, self._poses.jumps.take(stamp_ns)
        self._slam.forget_before(stamp_ns)
        if self._recording and stamp_ns in self._mapped_frames:
            self.meter.dropped[ALREADY_MAPPED] += 1
            return
        self._correct(mapper)
        self._topics.grids.is_due = True  # even if no chunk changes, the robot or up may have
        self.meter.counts["unsettled"] = 1
        for index, view in enumerate(views):
            self._updates.send(mapper.fuse(*view, 0.0 if index else jump_m))
        if self._recording:
            self._mark_until(stamp_ns)

    def _mark_until(self, stamp_ns: int) -> None:
        """Records in the map that the recording's frames up to this stamp have been mapped."""
        passed_ns = [stamp_ns]
        while self._unmarked_ns and self._unmarked_ns[0] <= stamp_ns:
            passed_ns.append(self._unmarked_ns.popleft())
        self._mapped_frames.add(passed_ns)

    def _correct(self, mapper: Mapper) -> None:
        """Applies the latest corrections, in a new session of the map if theirs has changed."""
        source = self._slam if self._slam.session else self._poses
        if self._session != source.session:
            self._session = source.session
            mapper.map.log.session.start()
        try:
            mapper.map.correct(source.corrections)
            self._correction_problem = ""
        except InputError as error:
            self._correction_problem = f"a correction is ignored: {error}"

    def _tick(self) -> None:
        if self._mapper is None and self._classes:
            self._open(self._classes)
        if (mapper := self._mapper) is None:
            return
        self._correct(mapper)
        mapper.follow_corrections(WORK_S)
        if self._barred:
            self._barred.update()
            self._topics.grids.keep_out_of(self._barred.ids)
        self._topics.update(WORK_S)
        self._updates.resend_next_part()
        # Saving would hold up a keyframe, so its time is just after one, or in a pause.
        keyframes = self.meter.counts["keyframes"]
        if keyframes > self._keyframes_at_save or mapper.idle_s > NEXT_KEYFRAME_S:
            self._keyframes_at_save = keyframes
            if mapper.run_due_tasks():
                self._updates.mark()
        self.meter.counts["voxels"] = len(mapper.map)
        self.meter.counts["unsettled"] = int(mapper.is_busy or self._topics.is_busy)

    def _on_resend(self) -> str:
        self._existing()
        self._updates.resend()
        return "The whole map follows."

    def _on_save(self) -> str:
        mapper = self._existing(to_change=True)
        self._stop_embedding()
        mapper.save_and_commit()
        return f"Saved {len(mapper.map)} voxels in {self._folder.work}."

    def _on_reset(self) -> str:
        mapper = self._existing(to_change=True)
        self._stop_embedding()
        self._waiting.clear()
        self._interrupted = None
        try:
            return f"Started a new map. The old one is now {mapper.reset()}."
        finally:
            self._begin(mapper)

    def _existing(self, to_change: bool = False) -> Mapper:
        if self._mapper is None or (to_change and not self._mapper.map.log.keyframes):
            raise InputError("The map is still empty.")
        if to_change and self._mapper.map.read_only:
            raise InputError("The mapper only localises, and leaves the map as it is.")
        return self._mapper


def main() -> None:
    os.nice(5)  # tracking must keep up with the camera, while the map can wait
    run(MapperNode)
