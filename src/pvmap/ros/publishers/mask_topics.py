"""A labelled keyframe as Nav2's semantic segmentation layer reads it."""

import cv2
from std_msgs.msg import Header

from pvmap.ros import messages, topics
from pvmap.ros.base.node import StageNode
from pvmap.semantics.classes import ClassTable
from pvmap.semantics.labelled_frame import LabelledFrame
from pvmap.semantics.top_k import TopK

MAX_PIXELS = 160 * 120  # the layer listens at best effort, which loses larger clouds


class MaskTopics:
    """Publishes class ids, their confidence and their points, all with one size and header."""

    def __init__(self, node: StageNode) -> None:
        self._publishers = [
            node.advertise(topic)
            for topic in (topics.MASK, topics.MASK_CONFIDENCE, topics.MASK_POINTS)
        ]

    def send(self, header: Header, labelled: LabelledFrame, classes: ClassTable) -> None:
        """Does nothing unless one of the topics has a subscriber."""
        if not any(each.get_subscription_count() for each in self._publishers):
            return
        frame = labelled.frame.shrunk(labelled.frame.rgb.size, MAX_PIXELS)
        best = TopK.of(cv2.resize(labelled.probabilities, frame.depth.shape[::-1]), classes)
        mask, confidence, points = self._publishers
        mask.publish(messages.image(header, best.labels[..., 0]))
        confidence.publish(messages.image(header, best.shares[..., 0]))
        points.publish(messages.organised_cloud(header, frame))
