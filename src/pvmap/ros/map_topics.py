"""The latched topics that show the whole map. They are made from its file, on another thread."""

import time
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Path
from std_msgs.msg import Header, String

from pvmap.errors import InputError
from pvmap.mapping.objects import Objects
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.stored_map import StoredMap
from pvmap.ros import messages, topics
from pvmap.ros.markers import markers
from pvmap.ros.node import StageNode
from pvmap.settings import GridSettings

MAX_POINTS = 330_000  # of 24 bytes: under 8 MB
MAX_POSES = 1000
MIN_PERIOD_S, IDLE_FOR_EACH_BUSY_S = 1.0, 4


class MapTopics:
    def __init__(self, node: StageNode, settings: GridSettings, frame: str) -> None:
        self.outdated, self.problem, self._frame = True, "", frame
        self._path = node.advertise(topics.MAP_PATH)
        self._settings, self._thread = settings, ThreadPoolExecutor(1)
        self._running: tuple[Future[Objects], Objects] | None = None  # with the objects before
        self._due_s = 0.0
        self._labels, self._colours, self._objects, self._markers, self._grid, self._keepout = map(
            node.advertise,
            (
                topics.MAP,
                topics.MAP_COLOUR,
                topics.OBJECTS,
                topics.MARKERS,
                topics.GRID,
                topics.KEEPOUT,
            ),
        )

    @property
    def busy(self) -> bool:
        return self.outdated or self._running is not None

    def go_on(self, semantic_map: SemanticMap) -> None:
        if self._running and self._running[0].done():
            self.finish(semantic_map)
        if self.outdated and not self._running and time.monotonic() >= self._due_s:
            latest, before = semantic_map.log.latest, semantic_map.objects
            header = messages.header(latest.stamp_ns if latest else 0, self._frame)
            stored, fixed = semantic_map.stored(), semantic_map.read_only
            self._running = (
                self._thread.submit(self._publish, stored, header, before, fixed),
                before,
            )
            self.outdated = False

    def finish(self, semantic_map: SemanticMap) -> None:
        """Waits for the thread, and keeps its objects unless a correction has moved them since."""
        if self._running:
            (publishing, before), self._running = self._running, None
            found = publishing.result()
            moved = semantic_map.objects.model_copy(update={"next_id": found.next_id})
            semantic_map.objects = found if semantic_map.objects is before else moved

    def _publish(self, stored: StoredMap, header: Header, before: Objects, fixed: bool) -> Objects:
        start_s = time.monotonic()
        with stored, stored.snapshot():
            voxels, _ = stored.overview(MAX_POINTS)
            # As in PCL.
            labels = {"label": voxels.labels.astype("u4"), "confidence": voxels.confidence}
            class_colours = stored.classes.palette[voxels.labels]
            self._labels.publish(messages.cloud(header, voxels.centres, class_colours, **labels))
            published_s = time.monotonic()
            self._colours.publish(messages.cloud(header, voxels.centres, voxels.colours))
            objects = before if fixed else stored.find_objects(before)
            self._objects.publish(String(data=objects.model_dump_json()))
            self._markers.publish(markers(header, objects, voxels, stored.classes))
            self._publish_grid(stored, header)
            self._publish_path(stored, header)
        rest_s = IDLE_FOR_EACH_BUSY_S * (time.monotonic() - start_s)
        self._due_s = max(published_s + MIN_PERIOD_S, time.monotonic() + rest_s)
        return objects

    def _publish_path(self, stored: StoredMap, header: Header) -> None:
        cameras = stored.camera_poses()
        shown = (
            messages.poses(np.array(cameras[:: len(cameras) // MAX_POSES + 1])) if cameras else []
        )
        path = Path(header=header, poses=[PoseStamped(header=header, pose=pose) for pose in shown])
        self._path.publish(path)

    def _publish_grid(self, stored: StoredMap, header: Header) -> None:
        try:
            plan, self.problem = stored.floor_plan(self._settings), ""
        except InputError as error:
            self.problem = str(error)
            return
        for publisher, cells in (self._grid, plan.occupancy), (self._keepout, plan.keepout):
            publisher.publish(
                messages.occupancy_grid(header, cells, plan.resolution_m, plan.origin)
            )
