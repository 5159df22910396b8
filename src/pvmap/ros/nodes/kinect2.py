"""Publishes the frames of a Kinect V2 on this machine's USB."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from tf2_ros import StaticTransformBroadcaster

from pvmap.geometry.poses import Pose, mounted
from pvmap.ros import messages
from pvmap.ros.base.node import StageNode, run
from pvmap.ros.parameters import KinectSettings
from pvmap.ros.publishers.camera_topics import CameraTopics
from pvmap.sensors.kinect.calibration import read_calibration
from pvmap.sensors.kinect.driver import check_driver
from pvmap.sensors.kinect.pipelines import choose_pipeline
from pvmap.sensors.kinect.watchdog import Watchdog

POLL_S = 0.005


class KinectNode(StageNode):
    """Publishes the camera's frames and static transforms, and reopens it when it fails."""

    def __init__(self) -> None:
        super().__init__("kinect2")
        settings = self.declare_settings(KinectSettings)
        calibration = read_calibration(Path(settings.calibration)) if settings.calibration else None
        self._colour_frame = f"{settings.frame_prefix}_color_optical_frame"
        self._infrared_frame = f"{settings.frame_prefix}_ir_optical_frame"
        self._camera = CameraTopics(self)
        self._static = StaticTransformBroadcaster(self) if settings.publish_tf else None
        self._send_static(f"{settings.frame_prefix}_link", self._colour_frame, mounted(6 * [0]))
        self._frames = partial(device_frames, settings.serial, calibration, settings.resolution)
        self._device = Watchdog(self._stream)
        self.every(POLL_S, self._poll)

    def problem(self) -> str:
        return self._device.problem

    def close(self) -> None:
        self._device.close()

    def _stream(self) -> Callable[[], Iterator[Any]]:
        self.meter.about["pipeline"] = pipeline = choose_pipeline()
        return partial(self._frames, pipeline)

    def _poll(self) -> None:
        if news := self._device.poll():
            frame, T_colour_infrared, dropped = news
            if not self.meter.counts["frames"]:  # only a running camera tells its calibration
                self._send_static(self._colour_frame, self._infrared_frame, T_colour_infrared)
            self._camera.publish(frame, self._colour_frame)
            self.meter.dropped += dropped
            age_ns = self.get_clock().now().nanoseconds - frame.stamp_ns
            self.meter.record("since capture", age_ns / 1e9)
        self.meter.counts["reopenings"] = self._device.reopenings

    def _send_static(self, parent: str, child: str, pose: Pose) -> None:
        if self._static:
            header = messages.header(self.get_clock().now().nanoseconds, parent)
            self._static.sendTransform(messages.transform(header, child, pose))


def device_frames(*arguments: Any) -> Iterator[Any]:
    from pvmap.sensors.kinect import device  # so that this module loads without the binding

    return device.device_frames(*arguments)


def _with_driver() -> KinectNode:
    check_driver()
    return KinectNode()


def main() -> None:
    run(_with_driver)
