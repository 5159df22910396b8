"""Labels keyframes with the Pixel-Voxel network."""

import os
from dataclasses import replace
from typing import cast

import cv2
from geometry_msgs.msg import PoseStamped, Vector3Stamped
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import String

from pvmap.errors import InputError
from pvmap.geometry.frame import Frame, depth_in_metres
from pvmap.geometry.poses import Pose
from pvmap.geometry.up import BY_CONVENTION, Up, Z
from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.segmenter import Segmentation, Segmenter
from pvmap.pipeline.labelling import Labeller
from pvmap.recordings.image_messages import decode_frame
from pvmap.recordings.messages import decode_points, decode_pose, decode_stamp
from pvmap.ros import keyframe_extras, labelled_points, messages, topics
from pvmap.ros.base.node import StageNode, run
from pvmap.ros.parameters import MoverSettings
from pvmap.ros.publishers.mask_topics import MaskTopics
from pvmap.semantics.classes import USUAL_MOVERS
from pvmap.settings import SegmenterSettings


class SegmenterNode(StageNode):
    """Labels each keyframe, estimates up from it, and tells the selector when it is done."""

    def __init__(self) -> None:
        super().__init__("segmenter")
        settings = self.declare_settings(SegmenterSettings)
        self._segmenter = Segmenter(read_model(settings.model), settings)
        self._labeller = Labeller(self._segmenter, settings, self.meter)
        self.meter.about["device"] = str(self._segmenter.device)
        self._points, self._overlay, self._done, classes = map(
            self.advertise,
            (topics.LABELLED_POINTS, topics.LABELLED_IMAGE, topics.KEYFRAME_DONE, topics.CLASSES),
        )
        self._rgb = self.advertise(topics.LABELLED_RGB)
        self._masks = MaskTopics(self)
        self._room_kinds = self.advertise(topics.LABELLED_ROOM_KINDS)
        moving_classes = self.declare_settings(MoverSettings).moving_classes
        self._moving = self._segmenter.classes.channels_named(moving_classes, USUAL_MOVERS)
        self._movers = self.advertise(topics.LABELLED_MOVERS)
        self._finder, self._up = self._segmenter.up_finder(), self.advertise(topics.LABELLED_UP)
        self._prior_up = Up(Z, BY_CONVENTION)  # until the source of the poses says more
        self._pose: PoseStamped | None = None
        self._last_up: Up | None = None  # in the optical frame
        # These come first, so that they are heard before a keyframe that was sent after them.
        self.subscribe(topics.UP, self._on_prior_up, optional=True)
        self.subscribe(topics.KEYFRAME_POSE, self._on_pose, optional=True)
        self.subscribe_joined(
            (topics.KEYFRAME_RGB, topics.KEYFRAME_POINTS, topics.KEYFRAME_INFO), self._label
        )
        classes.publish(String(data=self._segmenter.classes.model_dump_json()))

    def _on_prior_up(self, up: Vector3Stamped) -> None:
        self._prior_up = messages.decode_up(up)

    def _on_pose(self, pose: PoseStamped) -> None:
        self._pose = pose

    def close(self) -> None:
        self._labeller.close()

    def _posed(self, frame: Frame) -> tuple[Frame, Pose | None]:
        """Returns the frame with its up, and its pose. Without one, up is the last keyframe's."""
        pose = None
        if self._pose and decode_stamp(self._pose.header) == frame.stamp_ns:
            up = self._finder.update(frame, pose := decode_pose(self._pose.pose), self._prior_up)
            self._up.publish(messages.up(self._pose.header, up))
            self._last_up = up.turned(pose.T)
        return replace(frame, up=self._last_up), pose

    def _label(self, rgb: Image, points: PointCloud2, info: CameraInfo) -> None:
        try:
            frame = decode_frame(rgb, depth_in_metres(decode_points(points)["z"]), info)
            segmentation = cast(Segmentation, self._labeller.start(*self._posed(frame))())
            movers = segmentation.probability_of(self._moving)
            self._movers.publish(messages.image(rgb.header, movers))  # first, as it is urgent
            labelled = labelled_points.encode(rgb.header, segmentation, segmentation.classes)
        except InputError:
            self._done.publish(rgb.header)  # or the selector would wait for it in vain
            raise
        self._rgb.publish(keyframe_extras.encode_rgb(rgb.header, frame.rgb))
        if (kinds := segmentation.room_kinds) is not None:
            self._room_kinds.publish(keyframe_extras.encode_room_kinds(rgb.header, kinds))
        self._points.publish(labelled)
        self._done.publish(rgb.header)
        self._masks.send(rgb.header, segmentation, segmentation.classes)
        self.meter.about["device"] = str(self._segmenter.device)
        if self._overlay.get_subscription_count():
            colours = segmentation.classes.palette[segmentation.label_image()[0]]
            overlay = cv2.addWeighted(frame.rgb, 0.5, colours, 0.5, 0)
            self._overlay.publish(messages.image(rgb.header, overlay))
        self.meter.counts["keyframes"] += 1


def main() -> None:
    os.nice(5)  # a new obstacle's way to the grid does not lead through the network
    run(SegmenterNode)
