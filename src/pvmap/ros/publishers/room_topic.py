"""The latched topic of the rooms, which are found anew only every few seconds."""

import time

from std_msgs.msg import String

from pvmap.mapping.edits.records import RoomEdit
from pvmap.mapping.layers.grid import Grid
from pvmap.mapping.layers.objects.records import Objects
from pvmap.mapping.layers.rooms.finding import find_rooms
from pvmap.mapping.layers.rooms.records import Rooms
from pvmap.mapping.layers.rooms.user_names import user_names, with_names
from pvmap.mapping.layers.rooms.views import Views
from pvmap.mapping.store.map_file import MapFile
from pvmap.ros import topics
from pvmap.ros.base.node import StageNode

IDLE_FOR_EACH_BUSY_S = 10


class RoomTopic:
    """Decides on the mapper's thread when rooms are due, and finds them on another."""

    def __init__(self, node: StageNode, radius_m: float, period_s: float) -> None:
        self._publisher = node.advertise(topics.ROOMS)
        self.radius_m, self._period_s = radius_m, period_s
        self.found, self._names = Rooms(), dict[str, RoomEdit]()

    def begin(self, file: MapFile) -> None:
        """Starts on a map, which may be another than before."""
        self._file, self.is_stale, self._look_at_s = file, True, 0.0

    def take_turn(self) -> bool:
        """Returns whether `update` is due now, as the map or the user's names have changed."""
        if time.monotonic() < self._look_at_s:
            return False
        names = user_names(self._file)  # which another process writes
        is_due = self.is_stale or names != self._names
        self.is_stale, self._names = False, names
        self._look_at_s = time.monotonic() + self._period_s
        return is_due

    def update(self, grids: list[Grid], views: Views, objects: Objects) -> None:
        """Finds and publishes the rooms. The larger the map, the longer until the next turn."""
        start_s = time.monotonic()
        found = find_rooms(grids, views, objects.objects, self.radius_m)
        self.found = with_names(found, self._names, views)
        self._publisher.publish(String(data=self.found.model_dump_json()))
        self._look_at_s += IDLE_FOR_EACH_BUSY_S * (time.monotonic() - start_s)
