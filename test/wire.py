"""Frames as drivers put them into messages, for bags and for DDS alike.

A message is its type's name and its fields, with dictionaries for the nested ones.
"""

import struct

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

OPTICAL = "camera_optical"
# The colour channels of the top left 2x2 pixels, row by row.
BAYER = {name: ["rgb".index(c) for c in name] for name in ("rggb", "bggr", "gbrg", "grbg")}
LOSSLESS_COLOUR = ("rgb8", "bgr8", "rgba8", "bgra8", "rgb16", "png")
LOSSY_COLOUR = ("jpeg", *(f"bayer_{name}8" for name in BAYER), "yuv422", "yuv422_yuy2", "nv21")
LOSSLESS_DEPTH = ("16UC1", "mono16", "32FC1", "png", "rvl", "tiff", "cloud")
LOSSY_DEPTH = ("32FC1 png", "32FC1 rvl")


def header(stamp_ns, frame_id=OPTICAL):
    return {"stamp": {"sec": stamp_ns // 10**9, "nanosec": stamp_ns % 10**9}, "frame_id": frame_id}


def image(header, pixels, encoding, padding=0, big_endian=False, height=None):
    ordered = pixels.astype(pixels.dtype.newbyteorder(">" if big_endian else "<"), order="C")
    rows = np.pad(ordered.reshape(len(pixels), -1).view("u1"), ((0, 0), (0, padding)), "edge")
    return "sensor_msgs/msg/Image", {
        "header": header,
        "height": height or len(pixels),
        "width": pixels.shape[1],
        "encoding": encoding,
        "is_bigendian": int(big_endian),
        "step": rows.shape[1],
        "data": rows.ravel(),
    }


def compressed(header, format, data):
    fields = {"header": header, "format": format, "data": np.frombuffer(data, "u1")}
    return "sensor_msgs/msg/CompressedImage", fields


def colour(header, rgb, form="rgb8", **layout):
    if form in ("jpeg", "png"):
        packed = cv2.imencode(f".{form}", rgb[..., ::-1])[1]
        return compressed(header, f"rgb8; {form} compressed bgr8", packed)
    if form.startswith("bayer"):
        channels = np.resize(
            np.tile(np.reshape(BAYER[form[6:10]], (2, 2)), rgb.shape[1] // 2), rgb.shape[:2]
        )
        return image(
            header, np.take_along_axis(rgb, channels[..., None], 2)[..., 0], form, **layout
        )
    if form.startswith(("yuv", "nv")):
        return image(header, _yuv(rgb, form), form, height=len(rgb), **layout)
    pixels = {
        "rgb8": lambda: rgb,
        "bgr8": lambda: rgb[..., ::-1],
        "rgba8": lambda: cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA),
        "bgra8": lambda: cv2.cvtColor(rgb, cv2.COLOR_RGB2BGRA),
        "rgb16": lambda: rgb * np.uint16(257),
        "mono8": lambda: cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY),
    }[form]()
    return image(header, pixels, form, **layout)


def _yuv(rgb, form):
    """Converts RGB to a YUV layout, by BT.601 in video range."""
    to_yuv = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]])
    y, u, v = np.moveaxis(np.rint(rgb @ to_yuv.T / 255 + (16, 128, 128)).astype("u1"), -1, 0)
    if form == "nv21":
        return np.vstack([y, np.dstack([v, u])[::2, ::2].reshape(len(y) // 2, -1)])
    chroma = np.dstack([u, v])[:, ::2].reshape(y.shape)
    return np.dstack([chroma, y] if form == "yuv422" else [y, chroma])


def depth(header, frame, form="16UC1", **layout):
    if form == "cloud":
        return cloud(header, frame.points, frame.colours, **layout)
    if form == "32FC1":
        return image(
            header, np.where(frame.depth > 0, frame.depth, np.float32("nan")), form, **layout
        )
    raw, scaling, source = np.rint(frame.depth * 1000).astype("u2"), (7.0, 7.0), "16UC1"
    if form in ("16UC1", "mono16"):
        return image(header, raw, form, **layout)
    if form == "tiff":
        return compressed(header, "16UC1; jpeg compressed", cv2.imencode(".tiff", raw)[1])
    if form.startswith("32FC1"):  # with the plugin's defaults: up to 10 m, quantised at 100 m
        (source, form), scaling = form.split(), (10100.0, -1009.0)
        inverse = scaling[0] / np.maximum(frame.depth, 0.16) + scaling[1]
        raw = np.where((frame.depth > 0) & (frame.depth < 10), inverse, 0).astype("u2")
    payload = rvl(raw) if form == "rvl" else cv2.imencode(".png", raw)[1].tobytes()
    data = struct.pack("<iff", 0, *scaling) + payload
    return compressed(header, f"{source}; compressedDepth {form}", data)


def rvl(raw):
    """Compresses depth by RVL: run lengths and variable-length differences."""
    pixels = raw.ravel().astype(int)
    steps = np.diff(pixels[pixels > 0], prepend=0)
    edges = np.flatnonzero(np.diff(pixels > 0, prepend=False, append=False))
    runs = np.diff([0, *edges, *([len(pixels)] * 2 if pixels[-1] == 0 else [])])
    starts = np.repeat(np.cumsum([0, *runs[1::2]])[:-1], 2)
    numbers = np.insert(np.where(steps < 0, -2 * steps - 1, 2 * steps), starts, runs)
    groups = numbers[:, None] >> 3 * np.arange(9)
    nibbles = (groups & 7 | 8 * (groups > 7))[(groups > 0) | (np.arange(9) == 0)]
    words = np.pad(nibbles, (0, -len(nibbles) % 8)).reshape(-1, 8) @ (1 << np.arange(28, -1, -4))
    return struct.pack("<II", *raw.shape[::-1]) + words.astype("<u4").tobytes()


def cloud(header, points, colours=None, padding=0, big_endian=False):
    offsets = {"x": 0, "y": 4, "z": 8} | ({} if colours is None else {"rgb": 16})
    words = np.zeros((*points.shape[:2], 8), "f4")
    words[..., :3] = np.where(points.any(axis=-1, keepdims=True), points, np.nan)
    if colours is not None:
        words[..., 4:5] = cv2.cvtColor(colours, cv2.COLOR_RGB2BGRA).view("f4")
    _, grid = image(header, words.view("u4"), "", padding, big_endian)
    return "sensor_msgs/msg/PointCloud2", {
        **{name: grid[name] for name in ("header", "height", "width", "data")},
        "fields": [
            {"name": n, "offset": at, "datatype": 7, "count": 1} for n, at in offsets.items()
        ],
        "is_bigendian": big_endian,
        "point_step": 32,
        "row_step": grid["step"],
        "is_dense": False,
    }


def info(header, camera, binning=0, roi=(0, 0, 0, 0)):
    region = dict(zip(("x_offset", "y_offset", "width", "height"), roi, strict=True))
    return "sensor_msgs/msg/CameraInfo", {
        "header": header,
        "height": camera.height,
        "width": camera.width,
        "distortion_model": "plumb_bob",
        "d": np.array(camera.distortion or 5 * [0], float),
        "k": camera.matrix.ravel().astype(float),
        "r": np.eye(3).ravel(),
        "p": (camera.matrix @ np.eye(3, 4)).ravel(),
        "binning_x": binning,
        "binning_y": binning,
        "roi": region | {"do_rectify": False},
    }


def _numbers(pose):
    turn = Rotation.from_matrix(pose[:3, :3]).as_quat().tolist()
    return dict(zip("xyz", pose[:3, 3].tolist(), strict=True)), dict(zip("xyzw", turn, strict=True))


def tf(stamp_ns, *links):
    """Returns a TFMessage with a transform for each (parent, child, pose)."""
    return "tf2_msgs/msg/TFMessage", {
        "transforms": [
            {
                "header": header(stamp_ns, parent),
                "child_frame_id": child,
                "transform": dict(zip(("translation", "rotation"), _numbers(pose), strict=True)),
            }
            for parent, child, pose in links
        ]
    }


def imu(header, acceleration):
    fields = {
        f"{part}_covariance": np.zeros(9)
        for part in ("orientation", "angular_velocity", "linear_acceleration")
    }
    fields |= {
        "orientation": dict.fromkeys("xyzw", 0.0),
        "angular_velocity": dict.fromkeys("xyz", 0.0),
    }
    felt = dict(zip("xyz", map(float, acceleration), strict=True))
    return "sensor_msgs/msg/Imu", {"header": header, "linear_acceleration": felt, **fields}


def pose_stamped(header, pose):
    fields = dict(zip(("position", "orientation"), _numbers(pose), strict=True))
    return "geometry_msgs/msg/PoseStamped", {"header": header, "pose": fields}


def odometry(header, child, pose):
    """Returns an Odometry message. Without a pose, it is marked as lost, as RTAB-Map does."""
    fields = pose_stamped(header, np.eye(4) if pose is None else pose)[1]["pose"]
    fields["orientation"]["w"] *= pose is not None
    still, covariance = dict.fromkeys("xyz", 0.0), np.eye(6).ravel() * (9999 if pose is None else 0)
    return "nav_msgs/msg/Odometry", {
        "header": header,
        "child_frame_id": child,
        "pose": {"pose": fields, "covariance": covariance},
        "twist": {"twist": {"linear": still, "angular": still}, "covariance": covariance},
    }
