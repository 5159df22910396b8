"""Turns the topics of a camera's own driver into registered, rectified frames."""

from collections import deque
from functools import partial
from typing import Any

import numpy as np
from cv_bridge import CvBridge, CvBridgeError
from message_filters import ApproximateTimeSynchronizer, SimpleFilter
from rclpy.duration import Duration
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from sensor_msgs_py.point_cloud2 import read_points

from pvmap.errors import InputError
from pvmap.geometry.trajectory import CLOCK_RESET_NS
from pvmap.io.images import POSSIBLE_DEPTH_M, check_depth_scale, depth_from
from pvmap.keyframes.selector import MAX_COLOUR_PIXELS
from pvmap.recordings.image_messages import (
    DEPTH_ENCODINGS,
    UNORDERED_ENCODINGS,
    colour_notes,
    decode_colour,
    decode_depth,
)
from pvmap.recordings.messages import decode_driver_camera, decode_stamp, frame_name
from pvmap.recordings.rig import Rig, SensorImage
from pvmap.recordings.topic_names import TRANSPORTS, camera_namespace, names_rectified_images
from pvmap.ros.base.foreign_topic import ForeignTopic
from pvmap.ros.base.node import StageNode, run
from pvmap.ros.parameters import AdapterSettings
from pvmap.ros.publishers.camera_topics import CameraTopics
from pvmap.ros.robot.optical_frame import OpticalFrame
from pvmap.ros.robot.robot_tree import RobotTree
from pvmap.sensors.pairing import UNPAIRED, PairGap
from pvmap.settings import RigSettings

KEPT_BY_DDS, KEPT_FOR_PAIRING = 3, 10
NO_INFO_YET, MAX_PAIRS_BEFORE_INFO = "waiting for CameraInfo", 10


class AdapterNode(StageNode):
    """Pairs a driver's colour and depth images by time, and republishes them on `camera/*`."""

    def __init__(self) -> None:
        super().__init__("adapter")
        self._settings = self.declare_settings(RigSettings)
        own = self.declare_settings(AdapterSettings)
        if not (self._settings.colour_topic and self._settings.depth_topic):
            raise InputError("The adapter needs the parameters colour_topic and depth_topic.")
        self._tree, self._bridge = RobotTree(self), CvBridge()
        self._rig, self._camera = Rig(self._settings, self._tree.pose), CameraTopics(self)
        self._infos: list[ForeignTopic] = []
        self._info_problem = ""
        self._optical = OpticalFrame(self, self._tree)
        self._scale_is_checked, self._is_listening = False, True
        colour, depth = self._settings.colour_topic, self._settings.depth_topic
        self._pictures = {
            "colour": self._follow("colour", colour, own.colour_info_topic, own.compressed),
            "depth": self._follow("depth", depth, own.depth_info_topic, own.compressed),
        }
        self._start_pairing()

    def problem(self) -> str:
        absences = (topic.absence(f"{kind}_topic") for kind, topic in self._pictures.items())
        return next(filter(None, absences), "") or self._info_problem or super().problem()

    def warning(self) -> str:
        warning = super().warning()
        return warning + self._tree.where_else() if "TF" in warning else warning

    def _follow(self, kind: str, topic: str, info_topic: str, compressed: bool) -> ForeignTopic:
        info_topic = info_topic or f"{camera_namespace(self.robot_topic(topic))}/camera_info"
        on_info = partial(self._on_info, kind, names_rectified_images(topic))
        info = ForeignTopic(self, [info_topic], [CameraInfo], on_info, depth=1, is_steady=False)
        self._infos.append(info)
        packed = [f"{topic}/{name}" for name in (TRANSPORTS if kind == "depth" else ["compressed"])]
        names = [*packed, topic] if compressed else [topic, *packed]
        types = [Image, CompressedImage, *([PointCloud2] if kind == "depth" else [])]
        return ForeignTopic(self, names, types, partial(self._on_picture, kind), KEPT_BY_DDS)

    def _start_pairing(self) -> None:
        self._filters = {"colour": SimpleFilter(), "depth": SimpleFilter()}
        self._latest_ns = dict.fromkeys(self._filters, -1)
        self._unpaired_ns: deque[int] = deque()
        # Pairs are dealt with after its callback, as an error in there would leave it locked.
        self._pairs: deque[tuple[Any, Any]] = deque()
        self._gap = PairGap(self._settings.max_pair_gap_s)
        filters = list(self._filters.values())
        self._pairing = ApproximateTimeSynchronizer(filters, KEPT_FOR_PAIRING, self._gap.seconds)
        self._pairing.registerCallback(lambda *pair: self._pairs.append(pair))

    def _on_info(self, kind: str, rectified: bool, info: CameraInfo) -> None:
        has_file = self._settings.camera if kind == "colour" else self._settings.depth_camera
        if not has_file and (any(info.k) or any(info.p)):  # zeros mean that it is not calibrated
            try:
                self._rig.calibrations[kind] = decode_driver_camera(info, rectified)
            except InputError as error:
                if kind == "colour":  # registered depth needs none, and the rig says if it does
                    self._info_problem = f"In the CameraInfo, {error} Or give the parameter camera."
            else:
                self._info_problem = "" if kind == "colour" else self._info_problem

    def _on_picture(self, kind: str, message: Any) -> None:
        stamp_ns = decode_stamp(message.header)
        if stamp_ns < self._latest_ns[kind] - CLOCK_RESET_NS:
            self._start_pairing()  # it keeps the latest stamps, and so would drop all new ones
        if stamp_ns <= self._latest_ns[kind]:
            self.refuse("repeated or backward stamp", f"The driver's {kind} stamps do not rise.")
            return
        self._latest_ns[kind] = stamp_ns
        if kind == "colour":
            self._unpaired_ns.append(stamp_ns)
        self._gap.add(stamp_ns, kind == "colour")
        self._pairing.slop = Duration(seconds=self._gap.seconds + 1e-6)
        self._filters[kind].signalMessage(message)
        if len(self._unpaired_ns) > KEPT_FOR_PAIRING:
            self._unpaired_ns.popleft()
            self.refuse(
                UNPAIRED,
                f"No depth comes within {self._gap.seconds:.2g} s of colour. Check that "
                "it arrives and has the same clock, or raise the parameter max_pair_gap_s.",
            )
        while self._pairs:
            self._on_pair(*self._pairs.popleft())

    def _on_pair(self, colour: Any, depth: Any) -> None:
        stamp_ns, named_frame = decode_stamp(colour.header), frame_name(colour.header.frame_id)
        if stamp_ns not in self._unpaired_ns:  # overtaken by a later pair
            return
        while self._unpaired_ns.popleft() != stamp_ns:
            self.meter.dropped[UNPAIRED] += 1
        # A CameraInfo may follow its first image. Without its own, depth gets colour's distortion.
        is_early = any(info.input and not info.input.received for info in self._infos)
        if is_early and self.meter.dropped[NO_INFO_YET] < MAX_PAIRS_BEFORE_INFO:
            self.meter.dropped[NO_INFO_YET] += 1
            return
        with self.meter.timing("adapt"):
            try:
                photo, readings = self._colours(colour), self._readings(depth)
            except (AssertionError, CvBridgeError, KeyError, TypeError, ValueError) as error:
                raise InputError(f"A picture cannot be decoded: {error}") from error
            frame = self._rig.frame(
                stamp_ns,
                SensorImage(named_frame, photo),
                SensorImage(frame_name(depth.header.frame_id), readings),
            ).shrunk(MAX_COLOUR_PIXELS, MAX_COLOUR_PIXELS)
        if not self._scale_is_checked and frame.depth.any():
            check_depth_scale([frame], POSSIBLE_DEPTH_M)
            self._scale_is_checked = True
        if (optical_frame := self._optical.of(named_frame, frame)) is None:
            self.meter.dropped["waiting for TF"] += 1
        elif self._rig.has_body_axes != self._optical.is_body:  # the lenses are to be placed anew
            self._rig.has_body_axes = self._optical.is_body
        else:
            if self._is_listening and self._optical.is_decided:
                self._is_listening = False
                self._tree.listener.unregister()  # the lenses stay where they are, and /tf is busy
            self._camera.publish(frame, optical_frame)

    def _colours(self, image: Image | CompressedImage) -> np.ndarray:
        if isinstance(image, Image) and image.encoding in UNORDERED_ENCODINGS:
            self.get_logger().info(" ".join(colour_notes(image.encoding)), once=True)
        elif isinstance(image, Image):
            return self._bridge.imgmsg_to_cv2(image, "rgb8")
        return decode_colour(image)  # cv_bridge passes over the order that the format gives

    def _readings(self, depth: Image | CompressedImage | PointCloud2) -> np.ndarray:
        if isinstance(depth, PointCloud2):
            return read_points(depth, ["x", "y", "z"]).reshape(depth.height, depth.width)
        if isinstance(depth, Image) and depth.encoding in DEPTH_ENCODINGS:
            return depth_from(self._bridge.imgmsg_to_cv2(depth), self._settings.depth_scale)
        return decode_depth(depth, self._settings.depth_scale)


def main() -> None:
    run(AdapterNode)
