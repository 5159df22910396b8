"""Recognising compressed video, which is refused by the name of its codec."""

import re

CODECS = {
    r"[hx]\.?264|(?<![a-z])avc": "H.264",
    r"[hx]\.?265|hevc": "H.265",
    "av1": "AV1",
    "vp8": "VP8",
    "vp9": "VP9",
    "theora": "Theora",
}
START_CODES = (b"\0\0\0\1", b"\0\0\1")
# Their first fields, up to the one that names the codec.
VIDEO_TYPES = {
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": (
        "std_msgs/Header header\nint32 width\nint32 height\nstring format"
    ),
    "foxglove_msgs/msg/CompressedVideo": (
        "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"
    ),
    "theora_image_transport/msg/Packet": "std_msgs/Header header",
}


def codec_of(format: str, data: bytes = b"") -> str:
    """Returns the video codec that a message's format or data shows, or an empty string."""
    named = (name for pattern, name in CODECS.items() if re.search(pattern, format.lower()))
    return next(named, "H.264 or H.265" if data.startswith(START_CODES) else "")


def video_refusal(codec: str) -> str:
    """Returns the error message for images that are compressed as video."""
    return (
        f"The images are {codec} video, which pvmap does not decode. Use the camera's raw or JPEG "
        "topic, or make one with 'ros2 run image_transport republish'."
    )
