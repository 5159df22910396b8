"""Forwards keyframes to the segmenter, one at a time."""

import time

from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header, String

from pvmap.geometry.frame import Frame
from pvmap.keyframes.selector import KeyframeSelector
from pvmap.recordings.image_messages import decode_depth, decode_frame
from pvmap.recordings.messages import decode_pose, decode_stamp
from pvmap.ros import messages, topics
from pvmap.ros.base.gate import Gate
from pvmap.ros.base.node import StageNode, run
from pvmap.ros.map_state import MapState
from pvmap.sensors.self_filter import SelfFilter
from pvmap.settings import KeyframeSettings, SensorSettings

SLOW_ANSWER_S, ANSWER_TIMEOUT_S = 4.0, 10.0  # after this, the keyframe is taken as lost
ON_ITS_WAY_S = 1.0  # from the segmenter to the mapper
GLANCE_PERIOD_S = 0.1


class KeyframeSelectorNode(StageNode):
    """Selects keyframes. None is taken while the segmenter works, so none is stale.

    Then, and while the camera is parked, it reads only the few frames that show new obstacles.
    """

    def __init__(self) -> None:
        super().__init__("keyframe_selector")
        self_filter = SelfFilter(self.declare_settings(SensorSettings))
        self._selector = KeyframeSelector(self.declare_settings(KeyframeSettings), self_filter)
        self._sent_ns: int | None = None  # the stamp of the keyframe that the segmenter has
        self._sent_s, self._segmenter_has_run, self._request = 0.0, False, ""
        self._mapper, self._glance_is_due = MapState(), True
        self._unjudged: tuple[Frame, Odometry] | None = None  # read while the segmenter was busy
        self._sparse = self.advertise(topics.SPARSE_POINTS)
        self._rgb = self.advertise(topics.KEYFRAME_RGB)
        self._points = self.advertise(topics.KEYFRAME_POINTS)
        self._info = self.advertise(topics.KEYFRAME_INFO)
        self._pose = self.advertise(topics.KEYFRAME_POSE)
        odom = topics.ODOM._replace(qos=topics.NEWEST)
        self.subscribe_joined(
            (topics.CAMERA_RGB, topics.CAMERA_DEPTH, topics.CAMERA_INFO, odom),
            self._on_frame,
            gate=Gate(self._wants_frame),
            by_last=True,
        )
        self.subscribe(topics.KEYFRAME_DONE, self._on_done)
        self.subscribe(topics.CLASSES, self._on_segmenter_start, optional=True)
        self.subscribe(topics.KEYFRAME_WANTED, self._on_request, optional=True)
        self.subscribe(topics.MAP_STATE, self._on_map_state, optional=True)
        self.every(GLANCE_PERIOD_S, self._tick)

    def warning(self) -> str:
        if self._sent_ns is not None and time.monotonic() > self._sent_s + SLOW_ANSWER_S:
            return "The segmenter does not answer. Check its load, and the network between us."
        return super().warning()

    def activity(self) -> str:
        return self._mapper.idleness or super().activity()

    def _on_map_state(self, message: String) -> None:
        self._mapper = MapState.of(message)
        if self._mapper.idleness:
            self._unjudged = None

    def _tick(self) -> None:
        self._glance_is_due = True
        self._give_up_waiting()
        if self._unjudged and self._segmenter_is_free():  # a slow camera has sent no newer frame
            self._judge(*self._unjudged)

    def _wants_frame(self) -> bool:
        if self._mapper.idleness:
            return False
        return self._glance_is_due or (not self._selector.is_parked and self._segmenter_is_free())

    def _segmenter_is_free(self) -> bool:
        return self._sent_ns is None and self._points.get_subscription_count() > 0

    def _on_frame(self, rgb: Image, depth: Image, info: CameraInfo, odom: Odometry) -> None:
        self._judge(decode_frame(rgb, decode_depth(depth), info), odom)

    def _judge(self, frame: Frame, odom: Odometry) -> None:
        pose = decode_pose(odom.pose.pose)
        is_free, keyframe = self._segmenter_is_free(), None
        self._unjudged = None if is_free else (frame, odom)
        if is_free:
            self.meter.counts["frames"] += 1
            keyframe = self._selector.select(frame, pose)
        if keyframe or (self._glance_is_due and not (is_free and self._selector.is_parked)):
            points, ranges_m = self._selector.sparse_points(frame, pose)
            self._sparse.publish(messages.cloud(odom.header, points, range=ranges_m))
        self._glance_is_due = False
        if keyframe:
            self._publish(keyframe, odom)

    def _on_done(self, header: Header) -> None:
        if decode_stamp(header) == self._sent_ns:
            self._await_answer(None)

    def _on_request(self, request: String) -> None:
        """Makes the next frame a keyframe, unless one is already under way for this request.

        A mapper repeats its request until it has a keyframe, and changes the text for a new one.
        """
        is_idle = self._sent_ns is None and time.monotonic() > self._sent_s + ON_ITS_WAY_S
        if is_idle or request.data != self._request:
            self._selector.forget()
        self._request = request.data

    def _on_segmenter_start(self, _: String) -> None:
        if self._segmenter_has_run:  # the previous segmenter died with the keyframe
            self._sent_s -= ANSWER_TIMEOUT_S
        self._segmenter_has_run = True
        self._give_up_waiting()

    def _give_up_waiting(self) -> None:
        if self._sent_ns is not None and time.monotonic() > self._sent_s + ANSWER_TIMEOUT_S:
            self.meter.dropped["keyframe: no answer from the segmenter"] += 1
            self._selector.forget()
            self._await_answer(None)

    def _publish(self, keyframe: Frame, odom: Odometry) -> None:
        header = messages.header(keyframe.stamp_ns, odom.child_frame_id)
        self._pose.publish(PoseStamped(header=odom.header, pose=odom.pose.pose))
        self._rgb.publish(messages.image(header, keyframe.rgb))
        self._points.publish(messages.organised_cloud(header, keyframe))
        self._info.publish(messages.camera_info(header, keyframe.camera))
        self._await_answer(keyframe.stamp_ns)
        self.meter.counts["keyframes"] += 1

    def _await_answer(self, stamp_ns: int | None) -> None:
        self._sent_ns, self._sent_s = stamp_ns, time.monotonic()
        self.meter.counts["unanswered"] = int(stamp_ns is not None)


def main() -> None:
    run(KeyframeSelectorNode)
