"""Decoding ROS messages other than images. Only their fields are read, so this needs no ROS."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.geometry.cloud import Cloud, point_colours
from pvmap.geometry.poses import Pose, make_pose
from pvmap.io.calibration import PLAINLY_OFF_CENTRE, ros_camera
from pvmap.io.images import MAX_PIXELS

Message = Any

# By PointField's datatype, from 1.
POINT_FIELD_TYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8")
LOST_VARIANCE = 9999.0  # how RTAB-Map marks lost odometry


def decode_stamp(header: Message) -> int:
    """Returns a header's stamp in nanoseconds."""
    return header.stamp.sec * 10**9 + header.stamp.nanosec


def frame_name(frame_id: str) -> str:
    return frame_id.lstrip("/")  # ROS 1's first TF wrote a slash, which means nothing


def decode_camera(info: Message, rectified: bool = True) -> Camera:
    """Returns the camera of a CameraInfo, for its rectified images (P) or raw ones (K and D).

    The matrices describe the full sensor, so binning and cropping are applied to them.
    """
    k, d, p = (getattr(info, name if hasattr(info, "k") else name.upper()) for name in "kdp")
    projection = np.reshape(p, (3, 4))[:, :3].ravel()  # some publishers leave it at zero
    whole = (
        ros_camera(info.width, info.height, list(projection if projection.any() else k))
        if rectified
        else ros_camera(info.width, info.height, list(k), info.distortion_model or "plumb_bob", d)
    )
    roi, x, y = info.roi, max(info.binning_x, 1), max(info.binning_y, 1)
    return replace(
        whole,
        width=min(roi.width or whole.width, whole.width) // x,
        height=min(roi.height or whole.height, whole.height) // y,
        fx=whole.fx / x,
        fy=whole.fy / y,
        cx=(whole.cx - roi.x_offset) / x,
        cy=(whole.cy - roi.y_offset) / y,
        skew=whole.skew / x,
    )


def decode_driver_camera(info: Message, rectified: bool) -> Camera:
    """Does as `decode_camera` does, but refuses a matrix that is for another image size.

    Drivers send such a matrix after their resolution was changed.
    """
    camera, roi = decode_camera(info, rectified), info.roi
    x = (camera.cx * max(info.binning_x, 1) + roi.x_offset) / info.width
    y = (camera.cy * max(info.binning_y, 1) + roi.y_offset) / info.height
    if max(abs(x - 0.5), abs(y - 0.5)) > PLAINLY_OFF_CENTRE:
        raise InputError(
            f"the calibration seems to be for another image size: its principal point, "
            f"({x * info.width:g}, {y * info.height:g}), is far from the middle of "
            f"{info.width}x{info.height}. Calibrate at this size."
        )
    return camera


def decode_points(cloud: Message, *needed: str) -> np.ndarray:
    """Returns a PointCloud2 as a structured array (height, width) with the cloud's own fields.

    Raises InputError if x, y, z or a field in `needed` is missing.
    """
    fields = {f.name: f for f in cloud.fields if 0 < f.datatype <= len(POINT_FIELD_TYPES)}
    if missing := {"x", "y", "z", *needed} - set(fields):
        raise InputError(f"A point cloud lacks the field '{min(missing)}'.")
    formats = [
        (POINT_FIELD_TYPES[field.datatype - 1], (field.count,) if field.count > 1 else ())
        for field in fields.values()
    ]
    offsets = [field.offset for field in fields.values()]
    layout = {"names": list(fields), "formats": formats, "offsets": offsets}
    try:
        point = np.dtype(layout | {"itemsize": cloud.point_step})  # type: ignore[call-overload]
    except (ValueError, OverflowError) as error:
        raise InputError("A point cloud's fields do not fit into its point_step.") from error
    if any(point[axis].shape for axis in "xyz"):
        raise InputError("A point cloud's x, y and z must be single numbers.")
    return decode_grid(cloud, point, cloud.row_step or cloud.width * cloud.point_step)


def decode_cloud(message: Message) -> Cloud:
    """Returns a PointCloud2 as a flat list of points, with their colours if it has any."""
    records = decode_points(message).ravel()
    points = np.column_stack([records[axis] for axis in "xyz"]).astype(np.float32)
    return Cloud(points, point_colours(records))


def decode_grid(message: Message, item: np.dtype, row_bytes: int, rows: int = 0) -> np.ndarray:
    """Returns a 2D view of an image's or a cloud's data, without the padding of its rows."""
    shape = (rows or message.height, message.width)
    if max(math.prod(shape), *shape) > MAX_PIXELS:
        raise InputError(f"A message of {shape[1]}x{shape[0]} is past the limit, {MAX_PIXELS:,}.")
    if row_bytes < message.width * item.itemsize or len(message.data) < shape[0] * row_bytes:
        raise InputError("A message has less data than its width and height need.")
    ordered = item.newbyteorder(">" if message.is_bigendian else "<")
    return np.ndarray(shape, ordered, message.data, strides=(row_bytes, item.itemsize))


def pose_numbers(pose: Message) -> list[float]:
    """Returns x, y, z, qx, qy, qz, qw of a Pose or a Transform, and refuses an invalid one."""
    is_pose = hasattr(pose, "position")
    t, q = (pose.position, pose.orientation) if is_pose else (pose.translation, pose.rotation)
    numbers = [t.x, t.y, t.z, q.x, q.y, q.z, q.w]
    if not (all(map(math.isfinite, numbers)) and 0.5 < math.hypot(*numbers[3:]) < 2):
        raise InputError("A pose is not finite, or has no orientation.")
    return numbers


def decode_pose(pose: Message) -> Pose:
    """Returns a Pose or a Transform message as a 4x4 matrix."""
    numbers = pose_numbers(pose)
    return make_pose(numbers[:3], Rotation.from_quat(numbers[3:]))


def is_lost(odometry: Message) -> bool:
    """Returns whether an Odometry message marks lost tracking, as RTAB-Map's do."""
    q = odometry.pose.pose.orientation
    return odometry.pose.covariance[0] == LOST_VARIANCE or not any((q.x, q.y, q.z, q.w))
