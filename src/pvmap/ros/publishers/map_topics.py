"""The latched topics that show the whole map."""

import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Path
from std_msgs.msg import Header, String

from pvmap.geometry.poses import Pose
from pvmap.mapping.layers.follower import Follower
from pvmap.mapping.layers.grid import Grid
from pvmap.mapping.layers.objects.goals import with_goals
from pvmap.mapping.layers.objects.records import Objects
from pvmap.mapping.layers.overview import Overview
from pvmap.mapping.layers.rooms.relations import with_relations
from pvmap.mapping.layers.rooms.views import Views
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.store.keyframe_kinds import room_kinds_of
from pvmap.mapping.voxels.arrays import Voxels
from pvmap.ros import messages, topics
from pvmap.ros.base.node import StageNode
from pvmap.ros.publishers.grid_topics import GridTopics
from pvmap.ros.publishers.markers import markers
from pvmap.ros.publishers.room_topic import RoomTopic
from pvmap.ros.publishers.view_topics import Scene, ViewTopics
from pvmap.settings import GridSettings

MAX_POINTS = 285_000  # of 28 bytes: under 8 MB
MAX_POSES = 1000
CLOUD_PERIOD_S = 1.0
IDLE_FOR_EACH_BUSY_S, MAX_IDLE_S = 8, 5.0  # a large map is published less often
ROOM_PERIODS = 3  # of those, at least, from one search for rooms to the next


class Snapshot(NamedTuple):
    """What the topics show of a map at one moment, for another thread to publish."""

    parts: list[Voxels]
    cube_m: float
    cameras: list[Pose]
    objects: Objects
    grids: list[Grid]
    views: Views
    up: np.ndarray


class MapTopics:
    """The publishers of the map's grids, clouds, path, objects, rooms, markers and view."""

    def __init__(self, node: StageNode, settings: GridSettings, frame: str) -> None:
        self.grids, self._frame = GridTopics(node, settings), frame
        self._radius_m = settings.robot_radius_m
        self._path = node.advertise(topics.MAP_PATH)
        self._labels, self._colours = node.advertise(topics.MAP), node.advertise(topics.MAP_COLOUR)
        self._objects = node.advertise(topics.OBJECTS)
        self._rooms = RoomTopic(node, self._radius_m, ROOM_PERIODS * CLOUD_PERIOD_S)
        self._markers = node.advertise(topics.MARKERS)
        self._view, self._vision = ViewTopics(node, frame), None
        if find_spec("vision_msgs"):  # which PyPI lacks
            from pvmap.ros.publishers.vision_topics import VisionTopics

            self._vision = VisionTopics(node)
        self._thread = ThreadPoolExecutor(1, "map topics")  # large clouds would hold up keyframes
        self._sending: Future[None] = self._thread.submit(lambda: None)

    def begin(self, semantic_map: SemanticMap) -> None:
        """Starts on a map, which may be another than before."""
        self._map = semantic_map
        self._overview = Overview(semantic_map.file.header, MAX_POINTS, len(semantic_map))
        self._follower = Follower(self._overview, semantic_map.surface)
        self._is_due, self._send_at_s = True, 0.0
        self._shown = semantic_map.objects
        self._kinds = room_kinds_of(semantic_map.file)
        self.grids.begin(semantic_map)
        wait([self._sending])  # which has the last map's rooms
        self._rooms.begin(semantic_map.file)
        self._view.begin()

    def configure(self, settings: GridSettings) -> None:
        """Takes new settings for the grids, and for the goals and rooms on them."""
        self._radius_m = self._rooms.radius_m = settings.robot_radius_m
        self.grids.configure(settings)

    @property
    def is_busy(self) -> bool:
        """Whether a topic is yet to show the map as it is."""
        is_reading = self._follower.is_busy or self.grids.follower.is_busy
        is_due = self._is_due or self.grids.is_due or self._shown is not self._map.objects
        return is_due or is_reading or self._rooms.is_stale or not self._sending.done()

    def update(self, seconds: float) -> None:
        """Publishes what has changed: the grids at once, and all else once a second."""
        latest, changes = self._map.log.latest, self._map.take_changes()
        header = messages.header(latest.stamp_ns if latest else 0, self._frame)
        for follower in self.grids.follower, self._follower:
            follower.notify(*changes)
        self._is_due |= self.grids.update(header, seconds)  # the goals follow the grids
        is_time = time.monotonic() >= self._send_at_s and self._sending.done()
        if is_time and self.grids.follower.is_whole:
            self._update_clouds(header, seconds)
        self._view.update()

    def close(self) -> None:
        self._thread.shutdown()
        self._view.close()

    def _update_clouds(self, header: Header, seconds: float) -> None:
        self._sending.result()  # raises what went wrong
        if self._follower.work(seconds) or self._shown is not self._map.objects:
            self._is_due = True
        if self._follower.is_whole and self._overview.coarsen():
            self._follower.notify((), self._overview.parts)
        if not self._follower.is_whole:
            return
        self._rooms.is_stale |= self._is_due
        if (with_rooms := self._rooms.take_turn()) or self._is_due:
            with_clouds, self._is_due = self._is_due, False
            if with_clouds:
                self._send_at_s = time.monotonic() + CLOUD_PERIOD_S
            self._shown, keyframes = self._map.objects, self._map.log.keyframes.values()
            snapshot = Snapshot(
                list(self._overview.parts.values()),
                self._overview.cube_m,
                [keyframe.T_map_camera for keyframe in keyframes if keyframe.in_map],
                self._shown,
                self.grids.storeys,
                Views(keyframes, self._kinds),
                self._map.up().direction,
            )
            self._sending = self._thread.submit(
                self._send, header, snapshot, with_rooms, with_clouds
            )

    def _send(
        self, header: Header, snapshot: Snapshot, with_rooms: bool, with_clouds: bool
    ) -> None:
        parts, cube_m, cameras, objects, grids, views, up = snapshot
        voxels, classes = Voxels.joined(parts), self._map.classes
        if with_clouds:
            self._send_clouds(header, voxels, cameras)
        if with_rooms:
            self._rooms.update(grids, views, objects)
        start_s = time.thread_time()
        found, floors_m = self._rooms.found, [grid.origin[2] for grid in grids]
        objects = with_relations(with_goals(objects, grids, views, self._radius_m), found, views)
        self._objects.publish(String(data=objects.model_dump_json()))
        if self._vision:
            self._vision.show(header, objects, classes)
        self._markers.publish(markers(header, objects, voxels, classes, up, floors_m, found.rooms))
        camera = cameras[-1][:3, 3] if cameras else np.zeros(3)
        self._view.scene = Scene(
            header, parts, cube_m, classes, objects.objects, found.rooms, floors_m, camera
        )
        idle_s = min(IDLE_FOR_EACH_BUSY_S * (time.thread_time() - start_s), MAX_IDLE_S)
        self._send_at_s = max(self._send_at_s, time.monotonic() + idle_s)

    def _send_clouds(self, header: Header, voxels: Voxels, cameras: list[Pose]) -> None:
        classes = self._map.classes
        labels, colours = voxels.labels.astype("u4"), classes.palette[voxels.labels]  # u4 as in PCL
        fields = {"label": labels, "confidence": voxels.confidence, "object": voxels.objects}
        self._labels.publish(messages.cloud(header, voxels.centres, colours, **fields))
        self._colours.publish(messages.cloud(header, voxels.centres, voxels.colours))
        step = len(cameras) // MAX_POSES + 1
        poses = messages.poses(np.array(cameras[::step])) if cameras else []
        path = Path(header=header, poses=[PoseStamped(header=header, pose=pose) for pose in poses])
        self._path.publish(path)
