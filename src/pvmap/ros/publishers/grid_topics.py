"""The latched occupancy grids and keepout masks, which follow each keyframe."""

import time
from dataclasses import replace

import numpy as np
from rclpy.publisher import Publisher
from std_msgs.msg import Header

from pvmap.mapping.layers.follower import Follower
from pvmap.mapping.layers.grid import UNKNOWN, Grid
from pvmap.mapping.layers.grid_layer import GridLayer, storey_under
from pvmap.mapping.layers.obstacles import NewObstacles
from pvmap.mapping.layers.storeys import NoGridError
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.voxels.chunk import SIDE, keys_between
from pvmap.ros import messages, topics
from pvmap.ros.base.node import StageNode
from pvmap.settings import GridSettings

ROBOTS = -1  # in place of a storey's index: the one that the robot is on


class GridTopics:
    """Publishes the grid of the robot's storey and, if there are several, that of each storey."""

    def __init__(self, node: StageNode, settings: GridSettings) -> None:
        self.problem, self._node, self._settings = "", node, settings
        self._publishers = {ROBOTS: (node.advertise(topics.GRID), node.advertise(topics.KEEPOUT))}
        self._shown: dict[int, Grid] = {}
        self._header = Header()  # of those
        self._masks: dict[int, object] = {}  # the place and cells of each that was last sent

    def begin(self, semantic_map: SemanticMap) -> None:
        """Starts on a map, which may be another than before."""
        self._map, self._layer = semantic_map, GridLayer(semantic_map.file.header, self._settings)
        self.follower = Follower(self._layer, semantic_map.surface)
        self._robot: np.ndarray | None = None
        self._obstacles = NewObstacles()
        self._heights_m, self._storey = [0.0], 0
        self._names = self._settings.keepout_names
        self.is_due, self._has_begun = True, False

    def configure(self, settings: GridSettings) -> None:
        """Takes new heights and a new margin. `keep_out_of` takes the new names."""
        self._settings, self.is_due = settings, True
        self._layer.configure(settings)

    @property
    def storeys(self) -> list[Grid]:
        """The grids as they were last published, from the lowest storey."""
        each = [grid for storey, grid in self._shown.items() if storey != ROBOTS]
        return each or list(self._shown.values())

    def keep_out_of(self, names: list[str], ids: frozenset[int]) -> None:
        """Puts these classes and objects in the keep-out mask, in place of earlier ones."""
        if names != self._names and self._layer.bar_classes(names):
            self.follower.notify((), self._map.volume.chunks.sizes)
        self._names = names
        changed, side_m = self._layer.bar(ids), SIDE * self._map.file.header.voxel_size_m
        for thing in (thing for thing in self._map.objects.all if changed and thing.id in changed):
            self.follower.notify(keys_between(*(thing.corners // side_m).astype(int)), ())

    def follow_keyframes(self) -> None:
        """Notes a new keyframe. Even if it changes no chunk, the robot or up may have changed."""
        self._robot, self.is_due = None, True

    def locate(self, position: np.ndarray) -> None:
        """Notes where the robot is in the map, if its keyframes do not tell that."""
        self._robot, storey = position, storey_under(self._heights_m, position[2])
        self.is_due |= self._layer.include(position) or storey != self._storey

    def watch(self, points: np.ndarray, ranges_m: np.ndarray) -> None:
        """Publishes the robot's grid at once if points in the map show a new obstacle on it."""
        if self._layer.is_drawn and self._has_begun and (grid := self._shown.get(ROBOTS)):
            heights_m = self._layer.heights_over_ground(self._storey, points)
            now_s = time.monotonic()
            if self._obstacles.add(points, heights_m, ranges_m, grid, self._settings, now_s):
                self._publish(self._header, ROBOTS, grid)

    def update(self, header: Header, seconds: float) -> bool:
        """Redraws and publishes what has changed, and returns whether anything has.

        A rebuilt map is read for so long at a time.
        """
        self.is_due |= self.follower.work(seconds)
        self._has_begun |= self.follower.is_whole  # a part of a stored map would mislead a planner
        if not self._has_begun:
            self._show(header, {})  # and so would the grids of the map before it
        has_expired = self._obstacles.expire(time.monotonic())
        if not (self.is_due and self._has_begun):
            if has_expired and ROBOTS in self._shown:
                self._publish(header, ROBOTS, self._shown[ROBOTS])
            return False
        grids = self._grids()
        self.is_due = bool(grids) and not self._layer.is_current
        self._show(header, grids)
        return True

    def _show(self, header: Header, grids: dict[int, Grid]) -> None:
        # A latched grid that is no longer kept up would show new obstacles as free.
        for storey in self._shown.keys() - grids.keys():
            unknown = np.full_like((old := self._shown[storey]).occupancy, UNKNOWN)
            self._publish(header, storey, replace(old, occupancy=unknown, keepout=unknown))
        for storey, grid in grids.items():
            self._publish(header, storey, grid)
        self._shown, self._header = grids, header

    def _grids(self) -> dict[int, Grid]:
        keyframes = self._map.edits.uncropped()
        # As they were fused: the path then fits the walls, and a slight correction redraws nothing.
        poses = [pose for k in keyframes if (pose := k.T_volume_camera) is not None]
        path = np.reshape(poses, (-1, 4, 4))[:, :3, 3]
        try:
            grids, self.problem = self._layer.grids(self._map.up(), path, in_steps=True), ""
        except NoGridError as error:
            self.problem = str(error) if len(path) else ""
            return {}
        self._heights_m = [grid.origin[2] for grid in grids]
        robot_z = path[-1:, 2].sum() if self._robot is None else self._robot[2]
        self._storey = int(storey_under(self._heights_m, robot_z))
        return {ROBOTS: grids[self._storey]} | (dict(enumerate(grids)) if len(grids) > 1 else {})

    def _publish(self, header: Header, storey: int, grid: Grid) -> None:
        grids, masks = self._publishers_of(storey)
        place = grid.resolution_m, grid.origin
        # Nav2 warns of each mask that it gets, and may apply it only with the next grid.
        if (mask := (place, grid.keepout.shape, grid.keepout.tobytes())) != self._masks.get(storey):
            self._masks[storey] = mask
            masks.publish(messages.occupancy_grid(header, grid.keepout, *place))
        cells = (self._obstacles.drawn_on(grid) if storey == ROBOTS else grid).occupancy
        grids.publish(messages.occupancy_grid(header, cells, *place))

    def _publishers_of(self, storey: int) -> tuple[Publisher, Publisher]:
        if storey not in self._publishers:
            grid, keepout = (
                self._node.advertise(each._replace(name=f"{each.name}_storey_{storey}"))
                for each in (topics.GRID, topics.KEEPOUT)
            )
            self._publishers[storey] = grid, keepout
        return self._publishers[storey]
