"""Decoding ROS messages. Only their fields are read, so this needs no ROS."""

from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame, depth_in_metres
from pvmap.geometry.poses import Pose, make_pose
from pvmap.recordings.calibration import ros_camera

Message = Any

# Encoding: channels, and OpenCV's conversion to RGB.
COLOUR_ENCODINGS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
}
# Encoding: type, and units per metre (REP 118).
DEPTH_ENCODINGS = {"32FC1": ("f4", 1.0), "16UC1": ("u2", 1000.0)}
# By PointField's datatype, from 1.
POINT_FIELD_TYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8")


def decode_stamp(header: Message) -> int:
    return header.stamp.sec * 10**9 + header.stamp.nanosec


def decode_frame(rgb: Message, depth: np.ndarray, camera_info: Message) -> Frame:
    """From rectified images."""
    return Frame(decode_stamp(rgb.header), decode_colour(rgb), depth, decode_camera(camera_info))


def decode_camera(info: Message) -> Camera:
    # K and D describe the raw image, and P the rectified one; some publishers leave P at zero.
    projection = np.reshape(info.p, (3, 4))[:, :3].ravel()
    matrix = projection if projection.any() else info.k
    return ros_camera(info.width, info.height, list(matrix), "plumb_bob", ())


def decode_colour(image: Message) -> np.ndarray:
    channels, conversion = _looked_up(image.encoding, COLOUR_ENCODINGS)
    pixels = _grid(image, np.dtype(("u1", (channels,))), image.step)
    return np.ascontiguousarray(pixels) if conversion is None else cv2.cvtColor(pixels, conversion)


def decode_depth(image: Message) -> np.ndarray:
    kind, units_per_metre = _looked_up(image.encoding, DEPTH_ENCODINGS)
    return depth_in_metres(_grid(image, np.dtype(kind), image.step), units_per_metre)


def decode_points(cloud: Message, *needed: str) -> np.ndarray:
    """A structured array (height, width) with the cloud's own fields."""
    fields = {
        field.name: (
            (POINT_FIELD_TYPES[field.datatype - 1], (field.count,) if field.count > 1 else ()),
            field.offset,
        )
        for field in cloud.fields
    }
    if missing := {"x", "y", "z", *needed} - set(fields):
        raise InputError(f"A point cloud lacks the field '{min(missing)}'.")
    formats, offsets = zip(*fields.values(), strict=True)
    layout = {"names": list(fields), "formats": formats, "offsets": offsets}
    return _grid(cloud, np.dtype(layout | {"itemsize": cloud.point_step}), cloud.row_step)  # type: ignore[call-overload]


def decode_pose(pose: Message) -> Pose:
    at, turn = pose.position, pose.orientation
    values = np.array([at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w])
    if not (np.isfinite(values).all() and values[3:].any()):
        raise InputError("A pose is not finite, or has no orientation.")
    return make_pose(values[:3], Rotation.from_quat(values[3:]))


def _looked_up(encoding: str, table: dict[str, Any]) -> Any:
    if encoding not in table:
        raise InputError(f"An image has encoding '{encoding}'; expected {' or '.join(table)}.")
    return table[encoding]


def _grid(message: Message, item: np.dtype, row_bytes: int) -> np.ndarray:
    size = message.height * row_bytes
    if row_bytes < message.width * item.itemsize or len(message.data) < size:
        raise InputError("A message has less data than its width and height need.")
    ordered = item.newbyteorder(">" if message.is_bigendian else "<")
    shape, strides = (message.height, message.width), (row_bytes, item.itemsize)
    return np.ndarray(shape, ordered, message.data, strides=strides)
