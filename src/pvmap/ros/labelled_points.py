"""A labelled keyframe as an organised cloud under 2 MB, however many classes there are.

Each point carries its likeliest classes; the others share what probability is left.
"""

import cv2
import numpy as np
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from pvmap.classes import ClassTable
from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame, depth_in_metres
from pvmap.geometry.labelled_frame import LabelledFrame
from pvmap.recordings.messages import decode_points, decode_stamp, point_colours
from pvmap.ros import messages

LIKELIEST = 4
CERTAIN = 255
GRID = (128, 128)  # as fine as the shipped networks' answers


def encode(header: Header, labelled: LabelledFrame, classes: ClassTable) -> PointCloud2:
    remaining, ids, shares = labelled.probabilities.copy(), [], []
    for _ in range(min(LIKELIEST, len(classes))):
        best = remaining.argmax(axis=-1, keepdims=True)
        ids.append(classes.ids[best])
        shares.append((CERTAIN * np.take_along_axis(remaining, best, -1)).round().astype(np.uint8))
        np.put_along_axis(remaining, best, -1, -1)
    size = labelled.frame.depth.shape[::-1]
    labels, probabilities = (_resized(np.dstack(layers), size) for layers in (ids, shares))
    return messages.organised_cloud(
        header, labelled.frame, labels=labels, probabilities=probabilities
    )


def decode(message: PointCloud2, camera: Camera, classes: ClassTable) -> LabelledFrame:
    records = decode_points(message, "rgb", "labels", "probabilities")
    if min(records.shape) < 2:
        raise InputError("A labelled cloud must be organised, with a point for each pixel.")
    channels = classes.channel_of_id[_resized(records["labels"], GRID)]
    if (channels < 0).any():
        raise InputError("A labelled cloud has a class id that is not in the class table.")
    shares = _resized(records["probabilities"], GRID) / np.float32(CERTAIN)
    left = np.maximum(1 - shares.sum(axis=-1, keepdims=True), 0)
    probabilities = np.repeat(left / max(len(classes) - LIKELIEST, 1), len(classes), axis=-1)
    np.put_along_axis(probabilities, channels, shares, axis=-1)
    if (colours := point_colours(records)) is None:
        raise InputError("A labelled cloud's field 'rgb' must have four bytes.")
    depth, camera = depth_in_metres(records["z"]), camera.subsampled(message.width, message.height)
    return LabelledFrame(Frame(decode_stamp(message.header), colours, depth, camera), probabilities)


def _resized(layers: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(np.ascontiguousarray(layers), size, interpolation=cv2.INTER_NEAREST_EXACT)
