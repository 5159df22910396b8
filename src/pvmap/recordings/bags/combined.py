"""Splitting RGB-D messages, which hold colour, depth and calibration, into virtual topics."""

from dataclasses import replace

from pvmap.recordings.image_messages import FLOATS_AS_BGRA
from pvmap.recordings.messages import Message

REALSENSE = "realsense2_camera_msgs/msg/RGBD"
RTABMAP = ("rtabmap_msgs/msg/RGBDImage", "rtabmap_ros/msg/RGBDImage")
IMAGE, INFO = "sensor_msgs/msg/Image", "sensor_msgs/msg/CameraInfo"
PNG_TYPE, RGBA8 = slice(24, 26), bytes([8, 6])  # in a PNG's header: bit depth and colour type
RAW_FIELDS = """std_msgs/Header header
sensor_msgs/CameraInfo rgb_camera_info
sensor_msgs/CameraInfo depth_camera_info
sensor_msgs/Image rgb
sensor_msgs/Image depth
"""
COMPRESSED_FIELDS = """sensor_msgs/CompressedImage rgb_compressed
sensor_msgs/CompressedImage depth_compressed
"""
# RTAB-Map's goes on with features, whose fields differ between its versions.
COMBINED_TYPES = {REALSENSE: RAW_FIELDS, **dict.fromkeys(RTABMAP, RAW_FIELDS + COMPRESSED_FIELDS)}


def part_topics(topic: str, type: str) -> dict[str, str]:
    """Returns the topic name and message type of each part, in the order of `split`."""
    image = "image_rect" if type in RTABMAP else "image"  # RTAB-Map works on rectified images
    return {
        f"{topic}/rgb/{image}": IMAGE,
        f"{topic}/depth/{image}": IMAGE,
        f"{topic}/rgb/camera_info": INFO,
    }


def split(message: Message) -> list[Message]:
    """Returns the colour image, the depth image and the CameraInfo, all with one header.

    That is the colour's, as depth is paired and registered already. RealSense's driver labels its
    aligned depth with the frame and the lens of the unaligned one, and names a frame in the outer
    header that is not in TF.
    """
    rgb, depth = (
        raw if len(raw.data) else getattr(message, f"{side}_compressed", raw)
        for side, raw in (("rgb", message.rgb), ("depth", message.depth))
    )
    if getattr(depth, "format", "") == "png" and bytes(depth.data[PNG_TYPE]) == RGBA8:
        depth = replace(depth, format=FLOATS_AS_BGRA)
    header = rgb.header if rgb.header.frame_id else message.header
    return [replace(part, header=header) for part in (rgb, depth, message.rgb_camera_info)]
