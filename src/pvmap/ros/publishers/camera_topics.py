"""Publishes frames as the other nodes expect them: registered, rectified and with one stamp."""

from pvmap.geometry.frame import Frame
from pvmap.ros import messages, topics
from pvmap.ros.base.node import StageNode


class CameraTopics:
    """The publishers of `camera/*`."""

    def __init__(self, node: StageNode) -> None:
        self._meter = node.meter
        self._rgb, self._depth, self._info, self._points = map(
            node.advertise,
            (topics.CAMERA_RGB, topics.CAMERA_DEPTH, topics.CAMERA_INFO, topics.CAMERA_POINTS),
        )

    def publish(self, frame: Frame, optical_frame: str) -> None:
        header = messages.header(frame.stamp_ns, optical_frame)
        self._rgb.publish(messages.image(header, frame.rgb))
        self._depth.publish(messages.depth_image(header, frame.depth))
        self._info.publish(messages.camera_info(header, frame.camera))
        if self._points.get_subscription_count():
            self._points.publish(messages.organised_cloud(header, frame))
        self._meter.counts["frames"] += 1
