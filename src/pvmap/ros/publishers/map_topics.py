"""The latched topics that show the whole map."""

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Path
from std_msgs.msg import Header, String

from pvmap.errors import InputError
from pvmap.mapping.layers.objects import Objects
from pvmap.mapping.stored_map import StoredMap
from pvmap.ros import messages, topics
from pvmap.ros.base.node import StageNode
from pvmap.ros.publishers.markers import markers
from pvmap.settings import GridSettings

MAX_POINTS = 330_000  # of 24 bytes: under 8 MB
MAX_POSES = 1000


class MapTopics:
    """The publishers of the map's clouds, objects, markers, grids and path."""

    def __init__(self, node: StageNode, settings: GridSettings, frame: str) -> None:
        self.problem, self._settings, self._frame = "", settings, frame
        self._path = node.advertise(topics.MAP_PATH)
        self._labels, self._colours = node.advertise(topics.MAP), node.advertise(topics.MAP_COLOUR)
        self._objects = node.advertise(topics.OBJECTS)
        self._markers = node.advertise(topics.MARKERS)
        self._grid, self._keepout = node.advertise(topics.GRID), node.advertise(topics.KEEPOUT)

    def publish(self, stored: StoredMap, objects: Objects, stamp_ns: int) -> None:
        header, (voxels, _) = messages.header(stamp_ns, self._frame), stored.overview(MAX_POINTS)
        labels = {"label": voxels.labels.astype("u4"), "confidence": voxels.confidence}  # as in PCL
        class_colours = stored.classes.palette[voxels.labels]
        self._labels.publish(messages.cloud(header, voxels.centres, class_colours, **labels))
        self._colours.publish(messages.cloud(header, voxels.centres, voxels.colours))
        self._objects.publish(String(data=objects.model_dump_json()))
        self._markers.publish(
            markers(header, objects, voxels, stored.classes, stored.up().direction)
        )
        self._publish_grid(stored, header)
        self._publish_path(stored, header)

    def _publish_path(self, stored: StoredMap, header: Header) -> None:
        cameras = stored.camera_poses()
        shown = (
            messages.poses(np.array(cameras[:: len(cameras) // MAX_POSES + 1])) if cameras else []
        )
        path = Path(header=header, poses=[PoseStamped(header=header, pose=pose) for pose in shown])
        self._path.publish(path)

    def _publish_grid(self, stored: StoredMap, header: Header) -> None:
        try:
            grid, self.problem = stored.floor_plan(self._settings), ""
        except InputError as error:
            self.problem = str(error)
            return
        for publisher, cells in (self._grid, grid.occupancy), (self._keepout, grid.keepout):
            publisher.publish(
                messages.occupancy_grid(header, cells, grid.resolution_m, grid.origin)
            )
