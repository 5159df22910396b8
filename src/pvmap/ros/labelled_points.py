"""A labelled cloud as a message under 2 MB, however many classes there are.

Each point carries its likeliest classes; the others share what probability is left.
"""

import numpy as np
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from pvmap.classes import ClassTable
from pvmap.errors import InputError
from pvmap.geometry.labelled_cloud import LabelledCloud
from pvmap.recordings.messages import decode_points, decode_stamp
from pvmap.ros import messages

LIKELIEST = 4
CERTAIN = 255


def encode(header: Header, cloud: LabelledCloud, classes: ClassTable) -> PointCloud2:
    remaining, rows = cloud.probabilities.copy(), np.arange(len(cloud.points))
    ids, shares = [], []
    for _ in range(min(LIKELIEST, len(classes))):
        best = remaining.argmax(axis=1)
        ids.append(classes.ids[best])
        shares.append((CERTAIN * remaining[rows, best]).round().astype(np.uint8))
        remaining[rows, best] = -1
    labels, probabilities = np.column_stack(ids), np.column_stack(shares)
    return messages.cloud(
        header, cloud.points, cloud.colours, labels=labels, probabilities=probabilities
    )


def decode(message: PointCloud2, classes: ClassTable) -> LabelledCloud:
    records = decode_points(message, "rgb", "labels", "probabilities").ravel()
    channels = classes.channel_of_id[records["labels"]]
    if (channels < 0).any():
        raise InputError("A labelled cloud has a class id that is not in the class table.")
    shares = records["probabilities"] / np.float32(CERTAIN)
    left = np.maximum(1 - shares.sum(axis=1, keepdims=True), 0)
    probabilities = np.repeat(left / max(len(classes) - LIKELIEST, 1), len(classes), axis=1)
    np.put_along_axis(probabilities, channels, shares, axis=1)
    points = np.column_stack([records[axis] for axis in "xyz"])
    colours = records["rgb"].copy().view(np.uint8).reshape(-1, 4)[:, 2::-1]
    return LabelledCloud(decode_stamp(message.header), points, colours, probabilities)
