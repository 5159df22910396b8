"""The mapper's inputs: labelled keyframes and scans, and which of them may enter the map."""

from collections import deque
from dataclasses import replace

import numpy as np
from geometry_msgs.msg import PoseStamped, Vector3Stamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, PointCloud2
from std_msgs.msg import String

from pvmap.errors import InputError
from pvmap.geometry.poses import Pose, transform
from pvmap.geometry.up import Up
from pvmap.mapping.scan_views import views_of
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.store.mapped_frames import ALREADY_MAPPED, MappedFrames
from pvmap.recordings.messages import (
    decode_camera,
    decode_cloud,
    decode_points,
    decode_pose,
    decode_stamp,
)
from pvmap.ros import keyframe_extras, labelled_points, messages, topics
from pvmap.ros.base.gate import Gate
from pvmap.ros.base.node import StageNode
from pvmap.ros.map_state import MapState
from pvmap.ros.mapper.keeper import MapKeeper
from pvmap.ros.mapper.placer import Placer, Views
from pvmap.ros.mapper.requests import KeyframeRequest
from pvmap.semantics.classes import ClassTable

UNWANTED = "keyframe: under way at a pause or a load"


class Intake:
    """Decodes keyframes and scans, and has them fused while the mapper is mapping."""

    def __init__(self, node: StageNode, keeper: MapKeeper) -> None:
        self._node, self._keeper, self._state = node, keeper, MapState()
        self.classes: ClassTable | None = None  # the segmenter's
        self.up: Up | None = None  # likewise, in the odom frame
        self._map: SemanticMap | None = None
        self._recording, self._unmarked_ns = "", deque[int]()  # of a player
        self._posed_ns = self._unwanted_until_ns = -1
        self._extras, self.request = keyframe_extras.Receiver(), KeyframeRequest(node)
        node.subscribe(topics.CLASSES, self._on_classes)
        self.placer = Placer(node, self._fuse, self._ask_anew)
        node.subscribe(topics.LABELLED_UP, self._on_up, optional=True)
        # These come first, so that they are heard before a keyframe that was sent after them.
        node.subscribe(topics.LABELLED_RGB, self._extras.hear_rgb, optional=True)
        node.subscribe(topics.LABELLED_ROOM_KINDS, self._extras.hear_room_kinds, optional=True)
        self._from_camera = node.subscribe_joined(
            (topics.LABELLED_POINTS, topics.KEYFRAME_INFO, topics.KEYFRAME_POSE), self._on_keyframe
        )
        scans = (topics.LABELLED_SCAN, topics.SCAN_POSE)
        self._from_lidar = node.subscribe_joined(scans, self._on_scan, optional=True)
        # It is read in batches, as waking for each pose would be most of a parked mapper's work.
        odom, if_awaited = topics.ODOM._replace(qos=topics.BACKLOG), Gate(self.placer.is_waiting)
        self.odometry = node.subscribe(odom, self._on_odom, optional=True, gate=if_awaited)
        node.subscribe(topics.SPARSE_POINTS, self._on_sparse_points, optional=True)
        node.subscribe(topics.RECORDING, self._on_recording, optional=True)

    def follow(self, state: MapState) -> None:
        """Takes up a new state of the mapper, and the map that it has open."""
        self.odometry.drain()
        before, self._state = self._state, state
        is_new_map = self._keeper.mapper is not None and self._keeper.map is not self._map
        if is_new_map:
            self._map = self._keeper.map
            self._mapped_frames = MappedFrames(self._map.file, self._recording)
            self.placer.begin(self._map, state.load_id)
        if state.load_id != before.load_id:
            self.up = None
        if is_cut := (state.idleness, state.load_id) != (before.idleness, before.load_id):
            self._unwanted_until_ns = self._posed_ns
            self.placer.waiting.clear()
        if is_new_map or is_cut:
            self._unmarked_ns.clear()
            self._ask_anew()

    def excuse_camera(self) -> None:
        """Makes a missing camera no fault while a LiDAR's scans come."""
        for each in self._from_camera:
            each.optional = any(scans.has_publisher for scans in self._from_lidar)

    def class_problem(self) -> str:
        if self._map is None or self.classes is None:
            return "waiting for the class table"
        if not self.classes.means_the_same_as(self._map.classes):
            return "the segmenter has other classes than this map; use the map's model"
        return ""

    def _ask_anew(self) -> None:
        if self._state.idleness:
            self.request.withdraw()
        else:
            self.request.renew()

    def _on_classes(self, message: String) -> None:
        try:
            self.classes = ClassTable.model_validate_json(message.data)
        except ValueError as error:
            raise InputError("The classes topic does not hold a class table.") from error

    def _on_up(self, up: Vector3Stamped) -> None:
        self.up = messages.decode_up(up)

    def _on_recording(self, fingerprint: String) -> None:
        self._recording = fingerprint.data
        if self._map is not None:
            self._mapped_frames = MappedFrames(self._map.file, self._recording)

    def _on_odom(self, odom: Odometry) -> None:
        if (stamp_ns := decode_stamp(odom.header)) < self._posed_ns:  # the clock was set back
            self._unwanted_until_ns = -1
        self._posed_ns = stamp_ns
        self.request.note_pose()
        if self._recording and not self._state.idleness:
            self._unmarked_ns.append(stamp_ns)
        self.placer.hear_odometry(odom)

    def _on_keyframe(self, points: PointCloud2, info: CameraInfo, pose: PoseStamped) -> None:
        if not self._is_wanted(stamp_ns := decode_stamp(pose.header)):
            return
        classes = self._map_for(T_odom_camera := decode_pose(pose.pose)).classes
        camera = decode_camera(info)
        labelled = self._extras.added_to(labelled_points.decode(points, camera, classes), camera)
        if self.up:
            frame = replace(labelled.frame, up=self.up.turned(T_odom_camera.T))
            labelled = replace(labelled, frame=frame)
        self.placer.add(stamp_ns, [(labelled, T_odom_camera)])

    def _on_sparse_points(self, cloud: PointCloud2) -> None:
        T_map_odom = self.placer.T_map_odom(decode_stamp(cloud.header))
        if self._map is None or T_map_odom is None or self._state.idleness:
            return
        ranges_m, points = (
            decode_points(cloud, "range")["range"].ravel(),
            decode_cloud(cloud).points,
        )
        is_finite = np.isfinite(points).all(axis=1)
        in_map = transform(T_map_odom, points[is_finite])
        self._keeper.topics.grids.watch(in_map, ranges_m[is_finite])

    def _on_scan(self, points: PointCloud2, pose: PoseStamped) -> None:
        if not self._is_wanted(stamp_ns := decode_stamp(pose.header)):
            return
        semantic_map = self._map_for(T_odom_sensor := decode_pose(pose.pose))
        views = views_of(
            labelled_points.decode_scan(points, semantic_map.classes), semantic_map.settings
        )
        self.placer.add(stamp_ns, [(view, T_odom_sensor @ turn) for view, turn in views])

    def _is_wanted(self, stamp_ns: int) -> bool:
        """Returns whether a keyframe was taken since mapping last began, and counts it if not."""
        self.odometry.drain()
        if self._state.idleness or stamp_ns <= self._unwanted_until_ns:
            self._node.meter.dropped[UNWANTED] += 1
            self._ask_anew()
            return False
        return True

    def _map_for(self, pose: Pose) -> SemanticMap:
        """Returns the map, or raises if a keyframe at this pose cannot be fused."""
        if (problem := self.class_problem()) or self._map is None:
            raise InputError(f"A keyframe was not fused: {problem}.")
        self._map.check_reach(pose)
        return self._map

    def _fuse(self, stamp_ns: int, views: Views, jump_m: float) -> None:
        self.request.withdraw()
        if self._recording and stamp_ns in self._mapped_frames:
            self._node.meter.dropped[ALREADY_MAPPED] += 1
            return
        self._keeper.map.log.session.recording = self._node.playback.name
        for index, view in enumerate(views):
            self._keeper.fuse(*view, 0.0 if index else jump_m)
        if self._recording:
            self._mark_until(stamp_ns)

    def _mark_until(self, stamp_ns: int) -> None:
        """Records in the map that the recording's frames up to this stamp have been mapped."""
        passed_ns = [stamp_ns]
        while self._unmarked_ns and self._unmarked_ns[0] <= stamp_ns:
            passed_ns.append(self._unmarked_ns.popleft())
        self._mapped_frames.add(passed_ns)
