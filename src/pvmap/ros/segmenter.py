"""Labels keyframes with the Pixel-Voxel network."""

import cv2
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import String

from pvmap.errors import InputError
from pvmap.geometry.frame import depth_in_metres
from pvmap.networks.model_file import read_model
from pvmap.networks.segmenter import Segmenter
from pvmap.recordings.image_messages import decode_frame
from pvmap.recordings.messages import decode_points
from pvmap.ros import labelled_points, messages, topics
from pvmap.ros.node import StageNode, run
from pvmap.settings import SegmenterSettings


class SegmenterNode(StageNode):
    def __init__(self) -> None:
        super().__init__("segmenter")
        settings = self.declare_settings(SegmenterSettings)
        self._segmenter = Segmenter(read_model(settings.model), settings)
        self.meter.about["device"] = str(self._segmenter.device)
        self._points, self._overlay, self._done, classes = map(
            self.advertise,
            (topics.LABELLED_POINTS, topics.LABELLED_IMAGE, topics.KEYFRAME_DONE, topics.CLASSES),
        )
        self.subscribe_joined(
            (topics.KEYFRAME_RGB, topics.KEYFRAME_POINTS, topics.KEYFRAME_INFO), self._label
        )
        classes.publish(String(data=self._segmenter.classes.model_dump_json()))

    def _label(self, rgb: Image, points: PointCloud2, info: CameraInfo) -> None:
        try:
            frame = decode_frame(rgb, depth_in_metres(decode_points(points)["z"]), info)
            with self.meter.timing("segment"):
                segmentation = self._segmenter.segment(frame)
            labelled = labelled_points.encode(rgb.header, segmentation, segmentation.classes)
        except InputError:
            self._done.publish(rgb.header)  # or the selector would wait for it in vain
            raise
        self._points.publish(labelled)
        self._done.publish(rgb.header)
        self.meter.about["device"] = str(self._segmenter.device)
        if self._overlay.get_subscription_count():
            colours = segmentation.classes.palette[segmentation.label_image()[0]]
            overlay = cv2.addWeighted(frame.rgb, 0.5, colours, 0.5, 0)
            self._overlay.publish(messages.image(rgb.header, overlay))
        self.meter.counts["keyframes"] += 1


def main() -> None:
    run(SegmenterNode)
