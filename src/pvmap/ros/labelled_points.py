"""Encodes a labelled keyframe or scan as a cloud under 2 MB, with each point's top-k classes."""

import cv2
import numpy as np
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.geometry.cloud import Cloud, point_colours
from pvmap.geometry.frame import Frame, depth_in_metres
from pvmap.recordings.messages import decode_cloud, decode_points, decode_stamp
from pvmap.ros import messages
from pvmap.semantics.classes import ClassTable
from pvmap.semantics.labelled_frame import LabelledFrame, LabelledScan
from pvmap.semantics.top_k import TopK

GRID = (128, 128)  # as fine as the shipped networks' output
MAX_SCAN_POINTS = 80_000
GREY = 128  # for a scan without colour
FIELDS = ("labels", "probabilities")


def encode(header: Header, labelled: LabelledFrame, classes: ClassTable) -> PointCloud2:
    size, top_k = labelled.frame.depth.shape[::-1], TopK.of(labelled.probabilities, classes)
    labels, shares = (_resized(layers, size) for layers in top_k)
    return messages.organised_cloud(header, labelled.frame, labels=labels, probabilities=shares)


def decode(message: PointCloud2, camera: Camera, classes: ClassTable) -> LabelledFrame:
    records = decode_points(message, "rgb", *FIELDS)
    if min(records.shape) < 2:
        raise InputError("A labelled cloud must be organised, with a point for each pixel.")
    top_k = TopK(*(_resized(records[field], GRID) for field in FIELDS))
    if (colours := point_colours(records)) is None:
        raise InputError("A labelled cloud's field 'rgb' must have four bytes.")
    depth, camera = depth_in_metres(records["z"]), camera.subsampled(message.width, message.height)
    frame = Frame(decode_stamp(message.header), colours, depth, camera)
    return LabelledFrame(frame, top_k.probabilities(classes))


def encode_scan(header: Header, scan: Cloud, top_k: TopK) -> PointCloud2:
    """Returns a scan's labelled points, thinned at random: a fixed step could drop whole rings."""
    known = np.flatnonzero(top_k.labels[:, 0])
    rows = np.sort(np.random.default_rng(0).permutation(known)[:MAX_SCAN_POINTS])
    colours = np.full((len(rows), 3), GREY) if scan.colours is None else scan.colours[rows]
    labels, shares = top_k.at(rows)
    return messages.cloud(header, scan.points[rows], colours, labels=labels, probabilities=shares)


def decode_scan(message: PointCloud2, classes: ClassTable) -> LabelledScan:
    records, scan = decode_points(message, *FIELDS).ravel(), decode_cloud(message)
    if scan.colours is None:
        raise InputError("A labelled scan needs a field 'rgb' of four bytes.")
    top_k = TopK(*(np.atleast_2d(records[field].T).T for field in FIELDS))
    stamp_ns = decode_stamp(message.header)
    return LabelledScan(stamp_ns, scan.points, scan.colours, top_k.probabilities(classes))


def _resized(layers: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    resized = cv2.resize(np.ascontiguousarray(layers), size, interpolation=cv2.INTER_NEAREST_EXACT)
    return np.atleast_3d(resized)
