"""Builds ROS messages from arrays."""

import array

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import (
    Point,
    Quaternion,
    Transform,
    TransformStamped,
    Vector3,
    Vector3Stamped,
)
from geometry_msgs.msg import Pose as PoseMessage
from nav_msgs.msg import OccupancyGrid, Odometry
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField
from std_msgs.msg import Header

from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose
from pvmap.geometry.up import Up
from pvmap.mapping.layers.objects.records import OrientedBox
from pvmap.recordings.messages import POINT_FIELD_TYPES

UNKNOWN_VELOCITY = 1e3 * np.eye(6).ravel()  # zeros would tell a filter that we stand still


def time(stamp_ns: int) -> Time:
    seconds, nanoseconds = divmod(stamp_ns, 10**9)
    return Time(sec=seconds, nanosec=nanoseconds)


def header(stamp_ns: int, frame_id: str) -> Header:
    return Header(stamp=time(stamp_ns), frame_id=frame_id)


def vector(values: np.ndarray) -> Vector3:
    return Vector3(**dict(zip("xyz", values.tolist(), strict=True)))


def image(header: Header, pixels: np.ndarray) -> Image:
    """Returns an Image from uint8 RGB or single values, or float32 depth in metres."""
    height, width = pixels.shape[:2]
    encoding = "rgb8" if pixels.ndim == 3 else "mono8" if pixels.dtype == np.uint8 else "32FC1"
    message = Image(header=header, height=height, width=width, encoding=encoding)
    message.step = pixels[0].nbytes
    _fill(message, pixels)
    return message


def depth_image(header: Header, depth: np.ndarray) -> Image:
    marked = depth.copy()
    marked[depth <= 0] = np.nan  # REP 117
    return image(header, marked)


def camera_info(header: Header, rectified: Camera) -> CameraInfo:
    return CameraInfo(
        header=header,
        width=rectified.width,
        height=rectified.height,
        distortion_model="plumb_bob",
        d=[0.0] * 5,
        k=rectified.matrix.ravel(),
        r=np.eye(3).ravel(),
        p=(rectified.matrix @ np.eye(3, 4)).ravel(),
    )


def pose(T_parent_child: Pose) -> PoseMessage:
    return poses(T_parent_child[None])[0]


def poses(matrices: np.ndarray) -> list[PoseMessage]:
    """Returns a Pose message for each matrix, which is much faster than one call for each."""
    turns = Rotation.from_matrix(matrices[:, :3, :3]).as_quat().tolist()
    return [
        PoseMessage(
            position=Point(**dict(zip("xyz", position, strict=True))),
            orientation=Quaternion(**dict(zip("xyzw", turn, strict=True))),
        )
        for position, turn in zip(matrices[:, :3, 3].tolist(), turns, strict=True)
    ]


def box_pose(box: OrientedBox) -> PoseMessage:
    position = Point(**dict(zip("xyz", box.centre, strict=True)))
    turn = Quaternion(**dict(zip("xyzw", box.orientation, strict=True)))
    return PoseMessage(position=position, orientation=turn)


def up(header: Header, up: Up) -> Vector3Stamped:
    """Returns the up direction as a vector whose length is the odds that it is right."""
    return Vector3Stamped(header=header, vector=vector(up.direction * max(up.odds, 1e-6)))


def decode_up(message: Vector3Stamped) -> Up:
    up = Up.of_vector(np.array([message.vector.x, message.vector.y, message.vector.z]))
    return up._replace(odds=round(up.odds, 6))


def odometry(header: Header, child: str, T_parent_child: Pose) -> Odometry:
    message = Odometry(header=header, child_frame_id=child)
    message.pose.pose, message.twist.covariance = pose(T_parent_child), UNKNOWN_VELOCITY
    return message


def transform(header: Header, child: str, T_parent_child: Pose) -> TransformStamped:
    shift = vector(T_parent_child[:3, 3])
    motion = Transform(translation=shift, rotation=pose(T_parent_child).orientation)
    return TransformStamped(header=header, child_frame_id=child, transform=motion)


def organised_cloud(header: Header, frame: Frame, **more: np.ndarray) -> PointCloud2:
    """Returns a cloud with a point for each pixel, which is NaN where depth is missing."""
    points = np.where(frame.depth[..., None] > 0, frame.points, np.float32(np.nan))
    return cloud(header, points, frame.colours, **more)


def cloud(
    header: Header, points: np.ndarray, colours: np.ndarray | None = None, **more: np.ndarray
) -> PointCloud2:
    """Returns a cloud of points (n, 3) or (height, width, 3), with `more` as extra fields.

    Colour is packed into one float, as RViz expects.
    """
    columns = dict(zip("xyz", np.moveaxis(points.astype(np.float32), -1, 0), strict=True))
    if colours is not None:
        red, green, blue = np.moveaxis(colours, -1, 0).astype(np.uint32)
        columns["rgb"] = (red << 16 | green << 8 | blue).view(np.float32)
    columns |= more
    layout = np.dtype([(name, c.dtype, c.shape[points.ndim - 1 :]) for name, c in columns.items()])
    records = np.empty(np.atleast_2d(columns["x"]).shape, layout)
    fields, offset = [], 0
    for name, column in columns.items():
        records[name] = column
        datatype = POINT_FIELD_TYPES.index(column.dtype.str[1:]) + 1
        count = layout[name].itemsize // column.itemsize
        fields.append(PointField(name=name, offset=offset, datatype=datatype, count=count))
        offset += layout[name].itemsize
    width = points.shape[-2]
    message = PointCloud2(header=header, height=len(records), width=width, fields=fields)
    message.point_step, message.row_step = layout.itemsize, layout.itemsize * width
    message.is_dense = bool(np.isfinite(points).all())
    _fill(message, records)
    return message


def occupancy_grid(
    header: Header, cells: np.ndarray, resolution_m: float, origin: tuple[float, float, float]
) -> OccupancyGrid:
    grid = OccupancyGrid(header=header, data=array.array("b", cells.tobytes()))
    grid.info.map_load_time, grid.info.resolution = header.stamp, resolution_m
    grid.info.height, grid.info.width = cells.shape
    grid.info.origin.position = Point(**dict(zip("xyz", origin, strict=True)))
    return grid


def _fill(message: Image | PointCloud2, values: np.ndarray) -> None:
    message.data.frombytes(values.ravel().view(np.uint8).data)  # assigning would copy it twice
