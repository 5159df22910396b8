"""Decoding Image and CompressedImage messages, in the encodings that cameras use."""

import re
import struct

import cv2
import numpy as np

from pvmap.errors import InputError
from pvmap.geometry.frame import Frame, depth_in_metres
from pvmap.io.images import AS_TAKEN, check_size, decode_image, depth_from
from pvmap.recordings.messages import Message, decode_camera, decode_grid, decode_stamp
from pvmap.recordings.rvl import decode_rvl
from pvmap.recordings.video_codecs import codec_of, video_refusal

# OpenCV names a Bayer pattern by its second row and column.
BAYER = {
    "bayer_rggb": cv2.COLOR_BayerBG2RGB,
    "bayer_bggr": cv2.COLOR_BayerRG2RGB,
    "bayer_gbrg": cv2.COLOR_BayerGR2RGB,
    "bayer_grbg": cv2.COLOR_BayerGB2RGB,
}
# cv_bridge's generic encodings give no channel order. OpenCV's own is the most likely.
UNORDERED_ENCODINGS = {"8UC3": ("3u1", cv2.COLOR_BGR2RGB), "8UC4": ("4u1", cv2.COLOR_BGRA2RGB)}
# For each encoding: the dtype of a pixel, and OpenCV's conversion to RGB.
COLOUR_ENCODINGS: dict[str, tuple[str, int | None]] = {
    **{
        f"{name}{bits}": (f"{channels}u{bits // 8}", conversion)
        for bits in (8, 16)
        for name, channels, conversion in (
            ("rgb", 3, None),
            ("bgr", 3, cv2.COLOR_BGR2RGB),
            ("rgba", 4, cv2.COLOR_RGBA2RGB),
            ("bgra", 4, cv2.COLOR_BGRA2RGB),
            *((name, "", conversion) for name, conversion in BAYER.items()),
        )
    },
    **UNORDERED_ENCODINGS,
    "mono8": ("u1", cv2.COLOR_GRAY2RGB),
    "8UC1": ("u1", cv2.COLOR_GRAY2RGB),
    **dict.fromkeys(("yuv422", "uyvy"), ("2u1", cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("2u1", cv2.COLOR_YUV2RGB_YUY2)),
    "nv12": ("u1", cv2.COLOR_YUV2RGB_NV12),
    "nv21": ("u1", cv2.COLOR_YUV2RGB_NV21),
}
DEPTH_ENCODINGS = {"32FC1": "f4", "16UC1": "u2", "mono16": "u2"}
DEPTH_HEADER = struct.Struct("<iff")  # of compressedDepth: 0, and two numbers that scale it
RTABMAP_RVL = b"DEPTHRVL"
FLOATS_AS_BGRA = "32FC1; png as bgra8"  # how RTAB-Map packs float depth: a byte in each channel


def is_compressed(image: Message) -> bool:
    return hasattr(image, "format")


def colour_notes(encoding: str) -> list[str]:
    """Returns a note for the user if `decode_colour` has to assume the channel order."""
    note = (
        f"The colour images' encoding, {encoding}, gives no order of colours, so OpenCV's is "
        "taken: blue, green, red. If red and blue are swapped in the map, publish them as rgb8."
    )
    return [note] if encoding in UNORDERED_ENCODINGS else []


def decode_frame(rgb: Message, depth: np.ndarray, camera_info: Message) -> Frame:
    """Returns the frame of a rectified colour message, decoded depth and their CameraInfo."""
    return Frame(decode_stamp(rgb.header), decode_colour(rgb), depth, decode_camera(camera_info))


def decode_colour(image: Message) -> np.ndarray:
    """Returns a raw or compressed colour image as 8-bit RGB."""
    pixels, conversion = _unpacked_colour(image) if is_compressed(image) else _raw_colour(image)
    if pixels.itemsize == 2:
        pixels = (pixels >> 8).astype(np.uint8)
    if conversion is None:
        return np.require(pixels, "u1", "C")
    try:
        return cv2.cvtColor(pixels, conversion)
    except cv2.error as error:
        raise InputError("An image has a size that its encoding does not allow.") from error


def decode_depth(image: Message, units_per_metre: float = 0.0) -> np.ndarray:
    """Returns a raw or compressed depth image in metres. A scale of 0 means the encoding's own."""
    if is_compressed(image):
        return _unpacked_depth(image, units_per_metre)
    if image.encoding not in DEPTH_ENCODINGS:
        raise InputError(
            f"A depth image has encoding '{image.encoding}', not {' or '.join(DEPTH_ENCODINGS)}."
        )
    check_size(image.width, image.height, "A depth image")
    raw = decode_grid(image, np.dtype(DEPTH_ENCODINGS[image.encoding]), image.step)
    return depth_from(raw, units_per_metre)


def _raw_colour(image: Message) -> tuple[np.ndarray, int | None]:
    """Returns the pixels, and OpenCV's code that converts them to RGB, if they need one."""
    if image.encoding not in COLOUR_ENCODINGS:
        raise InputError(
            f"A colour image has encoding '{image.encoding}', which gives no known order of "
            "colours. Expected one such as rgb8, bgr8, mono8, bayer_rggb8 or yuv422."
        )
    check_size(image.width, image.height, "A colour image")
    pixel, conversion = COLOUR_ENCODINGS[image.encoding]
    rows = image.height * 3 // 2 if image.encoding.startswith("nv") else image.height
    return decode_grid(image, np.dtype(pixel), image.step, rows), conversion


def _unpacked_colour(image: Message) -> tuple[np.ndarray, int | None]:
    """Does as `_raw_colour` does, for a compressed image.

    A format such as 'rgb8; jpeg compressed bgr8' names the source's encoding, then the packed one.
    """
    data = bytes(image.data)
    try:
        pixels = decode_image(data, "A colour image", cv2.IMREAD_ANYCOLOR | AS_TAKEN)
    except InputError as error:
        if re.search("jpe?g|png|tif", image.format.lower()):
            raise
        if codec := codec_of(image.format, data):
            raise InputError(video_refusal(codec)) from error
        raise InputError(
            f"An image in the format '{image.format}' cannot be decoded. Use JPEG, PNG or raw ones."
        ) from error
    if pixels.ndim == 2:
        return pixels, BAYER.get(image.format[: len("bayer_rggb")], cv2.COLOR_GRAY2RGB)
    return pixels, None if "compressed rgb" in image.format else cv2.COLOR_BGR2RGB


def _unpacked_depth(image: Message, units_per_metre: float) -> np.ndarray:
    data = bytes(image.data)
    if image.format == FLOATS_AS_BGRA:
        return depth_from(decode_image(data, "A depth image").view("<f4")[..., 0], units_per_metre)
    if data.startswith(RTABMAP_RVL):
        return depth_from(decode_rvl(data.removeprefix(RTABMAP_RVL)), units_per_metre)
    if image.format.startswith(("png:", "rvl:")):
        raise InputError(
            "Depth is in RTAB-Map's own quantised format, which pvmap does not decode. Publish it "
            "as compressedDepth, as rgbd_split does."
        )
    # Without the header it is a plain PNG or TIFF, whatever kinect2_bridge writes as its format.
    if not (data.startswith(bytes(4)) and len(data) > DEPTH_HEADER.size):
        return depth_from(_single_channel(data), units_per_metre)
    (_, a, b), payload = DEPTH_HEADER.unpack_from(data), data[DEPTH_HEADER.size :]
    raw = decode_rvl(payload) if "rvl" in image.format else _single_channel(payload)
    if not image.format.startswith("32FC1"):
        return depth_from(raw, units_per_metre)
    with np.errstate(all="ignore"):
        return depth_in_metres(np.where(raw > 0, a / (raw - b), 0), units_per_metre or 1.0)


def _single_channel(data: bytes) -> np.ndarray:
    raw = decode_image(data, "A depth image")
    if raw.ndim != 2 or raw.dtype not in (np.uint16, np.float32):
        raise InputError("A compressed depth image must have one channel of 16 bits.")
    return raw
