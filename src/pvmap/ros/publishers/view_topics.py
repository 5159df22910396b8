"""The topics of RViz's default view, which are made only while one of them has a subscriber."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from rclpy.publisher import Publisher
from scipy.spatial.transform import Rotation
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from pvmap.export.surfels import Surfels
from pvmap.export.view.cutaway import (
    cut_away,
    evenly_spaced,
    indoor_floor,
    lit,
    unroofed,
    with_sunken_floor,
)
from pvmap.export.view.legend import draw_legend
from pvmap.export.view.perspective import Perspective, best_azimuth, must_see, window_height_m
from pvmap.export.view.signs import Signs
from pvmap.geometry.poses import make_pose, transform
from pvmap.geometry.up import Z
from pvmap.mapping.layers.grid_layer import storey_under
from pvmap.mapping.layers.objects.records import MapObject
from pvmap.mapping.layers.rooms.records import Room
from pvmap.mapping.voxels.arrays import Voxels
from pvmap.recordings.messages import decode_pose
from pvmap.ros import messages, topics
from pvmap.ros.base.node import StageNode
from pvmap.ros.publishers.markers import sign_markers
from pvmap.ros.publishers.robot_marker import RobotMarker
from pvmap.ros.publishers.shapes import Drawing
from pvmap.semantics.classes import ClassTable

HAS_TF = bool(find_spec("tf2_msgs"))  # PyPI's ROS lacks it
VIEW_FRAME = "pvmap_view"
# A cloud cannot tell RViz the size of its points, so each size has a topic and a display.
SIZES_MM = (10, 25, 50, 100, 200, 400)
IDLE_FOR_EACH_BUSY_S = 8
ROBOT_SHARE = 0.05  # of the window's height
NO_POINTS = np.zeros((0, 3))


class Scene(NamedTuple):
    """A map at one moment."""

    header: Header
    parts: list[Voxels]
    cube_m: float  # the voxels' spacing
    classes: ClassTable
    things: tuple[MapObject, ...]
    rooms: tuple[Room, ...]
    floors_m: list[float]
    last_camera: np.ndarray  # the last keyframe's position


class ViewTopics:
    """Draws the latest `scene` on a thread of its own, so that the map's topics never wait."""

    def __init__(self, node: StageNode, frame: str) -> None:
        self.scene: Scene | None = None
        self._node, self._robot = node, RobotMarker(node, frame)
        self._clouds = {mm: node.advertise(voxels_topic(mm)) for mm in SIZES_MM}
        self._signs = node.advertise(topics.VIEW_SIGNS)
        self._legend = node.advertise(topics.VIEW_LEGEND)
        self._cloud: Publisher | None = None  # the one that is in use
        self._tf: Publisher | None = None
        self._view: Perspective | None = None
        self._drawn: Scene | None = None
        self._storey, self._answer, self._draw_at_s = 0, dict[str, Marker](), 0.0
        self._thread = ThreadPoolExecutor(1, "view topics")
        self._drawing: Future[None] | None = None
        node.create_subscription(MarkerArray, topics.ANSWER.name, self._on_answer, topics.LATCHED)

    def begin(self) -> None:
        """Starts on a map, which may be another than before."""
        if self._drawing:
            self._drawing.result()
        self.scene = self._view = None
        self._robot.forget()

    def update(self) -> None:
        """Starts to draw, if somebody watches a view that is out of date."""
        self._robot.update()
        if self._drawing and not self._drawing.done():
            return
        if self._drawing:
            self._drawing.result()  # raises what went wrong
        publishers = *self._clouds.values(), self._signs, self._legend
        is_watched = any(each.get_subscription_count() for each in publishers)
        if is_watched and (scene := self.scene) and time.monotonic() >= self._draw_at_s:
            z = self._robot.height_m
            storey = int(storey_under(scene.floors_m, scene.last_camera[2] if z is None else z))
            if scene is not self._drawn or storey != self._storey:
                self._drawn, self._storey = scene, storey
                self._drawing = self._thread.submit(self._draw, scene)

    def close(self) -> None:
        self._thread.shutdown()

    def _draw(self, scene: Scene) -> None:
        start_s, voxels = time.thread_time(), Voxels.joined(scene.parts)
        if len(voxels):
            labels = self._draw_map(scene, evenly_spaced(voxels, scene.cube_m)).labels
        else:
            labels = voxels.labels
            self._show(scene, NO_POINTS, NO_POINTS)
            self._signs.publish(Drawing(scene.header).message())
        self._legend.publish(messages.image(scene.header, draw_legend(labels, scene.classes)))
        self._draw_at_s = time.monotonic() + IDLE_FOR_EACH_BUSY_S * (time.thread_time() - start_s)

    def _draw_map(self, scene: Scene, surfels: Surfels) -> Surfels:
        """Publishes the opened map and its signs, and returns what is shown."""
        floor_m = indoor_floor(scene.floors_m, self._storey, scene.classes)
        surfels, before = unroofed(surfels, floor_m), self._view.azimuth if self._view else None
        azimuth = best_azimuth(surfels.sample(), before) if HAS_TF else 0.0
        shown = cut_away(surfels, scene.classes, azimuth, floor_m)
        view = self._look_at(scene.header, sample := must_see(shown, scene.last_camera), azimuth)
        self._robot.length_m = ROBOT_SHARE * window_height_m(view.project(sample)[:, 2]).mean()
        colours = lit(shown, scene.classes, view, scene.cube_m)
        self._show(scene, with_sunken_floor(shown, floor_m, scene.cube_m), colours)
        self._hang_signs(scene, Signs(shown, view))
        return shown

    def _hang_signs(self, scene: Scene, signs: Signs) -> None:
        """Publishes the last question and the names, which make way for the answer."""
        answer, question, things = self._answer, None, scene.things
        for shape in filter(None, map(answer.get, ("best", "goal"))):
            points = np.array([(point.x, point.y, point.z) for point in shape.points])
            signs.keep_clear_of(transform(decode_pose(shape.pose), points))
        if text := answer.get("question"):
            question = signs.of_question(text.id, text.text, decode_pose(text.pose)[:3, 3])
            things = tuple(thing for thing in things if thing.id != text.id)
        rooms = [room for room in scene.rooms if room.storey == self._storey]
        room_names, names = signs.of_rooms(rooms), signs.of_objects(things)
        self._signs.publish(sign_markers(scene.header, names, room_names, rooms, question))

    def _look_at(self, header: Header, points: np.ndarray, azimuth: float) -> Perspective:
        """Moves the frame that RViz's camera follows, and returns that camera's perspective."""
        if not HAS_TF:
            return Perspective.following(np.zeros(3))
        from tf2_msgs.msg import TFMessage

        before = self._view
        self._view = view = (
            before.updated(points, azimuth) if before else Perspective.fitted(points, azimuth)
        )
        if view is not before:
            self._tf = self._tf or self._node.create_publisher(
                TFMessage, "/tf_static", topics.LATCHED
            )
            pose = make_pose(view.target, Rotation.from_rotvec(azimuth * Z))
            self._tf.publish(TFMessage(transforms=[messages.transform(header, VIEW_FRAME, pose)]))
        return view

    def _show(self, scene: Scene, points: np.ndarray, colours: np.ndarray) -> None:
        size_mm = next((mm for mm in SIZES_MM if mm >= round(1000 * scene.cube_m)), SIZES_MM[-1])
        before, self._cloud = self._cloud, self._clouds[size_mm]
        self._cloud.publish(messages.cloud(scene.header, points, colours))
        if before and before is not self._cloud:
            before.publish(messages.cloud(scene.header, NO_POINTS, NO_POINTS))

    def _on_answer(self, answer: MarkerArray) -> None:
        self._answer = {marker.ns: marker for marker in answer.markers}
        self._drawn = None  # so that the question is shown


def voxels_topic(size_mm: int) -> topics.Topic:
    return topics.VIEW_VOXELS._replace(name=topics.VIEW_VOXELS.name.replace("N", str(size_mm)))
