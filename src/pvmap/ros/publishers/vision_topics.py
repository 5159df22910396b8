"""The objects and the classes as vision_msgs, which only a ROS 2 distribution has."""

import numpy as np
from std_msgs.msg import Header
from vision_msgs.msg import (
    BoundingBox3D,
    Detection3D,
    Detection3DArray,
    LabelInfo,
    ObjectHypothesis,
    ObjectHypothesisWithPose,
    VisionClass,
)

from pvmap.mapping.layers.objects.records import MapObject, Objects
from pvmap.ros import messages, topics
from pvmap.ros.base.node import StageNode
from pvmap.semantics.classes import ClassTable

DETECTIONS = topics.Topic("map/detections", Detection3DArray, topics.NEWEST, topics.MAPPER)
LABEL_INFO = topics.Topic("label_info", LabelInfo, topics.LATCHED, topics.MAPPER)
PERIOD_S = 1.0


class VisionTopics:
    """Latches the classes, and repeats the objects for as long as they have a subscriber."""

    def __init__(self, node: StageNode) -> None:
        self._detections, self._label_info = node.advertise(DETECTIONS), node.advertise(LABEL_INFO)
        self._classes: ClassTable | None = None
        self._latest: tuple[Header, Objects] | None = None
        self._built: tuple[object, Detection3DArray] = None, Detection3DArray()
        node.every(PERIOD_S, self._send_detections)

    def show(self, header: Header, objects: Objects, classes: ClassTable) -> None:
        """Takes the map as it is now. Another thread than the node's may call it."""
        self._latest = header, objects
        if classes is not self._classes:
            names = [VisionClass(class_id=id, class_name=n) for id, n in classes.names.items()]
            self._label_info.publish(LabelInfo(header=header, class_map=names))
            self._classes = classes

    def _send_detections(self) -> None:
        if (latest := self._latest) and self._detections.get_subscription_count():
            if latest is not self._built[0]:
                header, objects = latest
                found = [_detection(header, thing) for thing in objects.objects]
                self._built = latest, Detection3DArray(header=header, detections=found)
            self._detections.publish(self._built[1])


def _detection(header: Header, thing: MapObject) -> Detection3D:
    size = messages.vector(np.array(thing.box.size))
    box = BoundingBox3D(center=messages.box_pose(thing.box), size=size)
    result = ObjectHypothesisWithPose(
        hypothesis=ObjectHypothesis(class_id=thing.name, score=thing.confidence)
    )
    result.pose.pose = box.center
    return Detection3D(header=header, id=str(thing.id), bbox=box, results=[result])
