"""What a labelled keyframe may bring besides its points: its picture, room kinds and movers."""

import array
from dataclasses import replace

import cv2
import numpy as np
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.recordings.image_messages import decode_colour
from pvmap.recordings.messages import decode_grid, decode_stamp
from pvmap.ros import messages, topics
from pvmap.semantics.labelled_frame import LabelledFrame
from pvmap.semantics.room_kinds import ROOM_KINDS

JPEG_QUALITY = 95  # high, as the map compresses it again
MAX_WAITING = topics.LABELLED_POINTS.qos.depth + 1


def encode_rgb(header: Header, rgb: np.ndarray) -> CompressedImage:
    _, jpeg = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
    data = array.array("B", jpeg.tobytes())
    return CompressedImage(header=header, format="rgb8; jpeg compressed bgr8", data=data)


def encode_room_kinds(header: Header, room_kinds: np.ndarray) -> Image:
    return messages.image(header, room_kinds[None])


def decode_movers(message: Image) -> np.ndarray:
    if message.encoding == "32FC1" and message.width and message.height:
        probability = decode_grid(message, np.dtype("f4"), message.step).astype(np.float32)
        if probability.min() >= 0 and probability.max() < 1.01:
            return probability
    raise InputError("Movers must be a 32FC1 image of probabilities.")


class Receiver:
    """Keeps the extras, which are sent first, until their keyframe comes. None is waited for."""

    def __init__(self) -> None:
        self._rgb: dict[int, np.ndarray] = {}  # by stamp, in order of arrival
        self._room_kinds: dict[int, np.ndarray] = {}

    def hear_rgb(self, message: CompressedImage) -> None:
        _keep(self._rgb, message.header, decode_colour(message))

    def hear_room_kinds(self, message: Image) -> None:
        if (message.encoding, message.height, message.width) == ("32FC1", 1, len(ROOM_KINDS)):
            kinds = decode_grid(message, np.dtype("f4"), message.step)[0].astype(np.float32)
            if kinds.min() >= 0 and abs(kinds.sum() - 1) < 0.01:
                return _keep(self._room_kinds, message.header, kinds)
        raise InputError(
            f"Room kinds must be one 32FC1 row of {len(ROOM_KINDS)} probabilities that sum to 1."
        )

    def added_to(self, labelled: LabelledFrame, camera: Camera) -> LabelledFrame:
        """Returns the keyframe with the extras that have come. `camera` is its picture's."""
        frame = labelled.frame
        rgb = self._rgb.pop(frame.stamp_ns, None)
        if rgb is not None and rgb.shape[:2] == (camera.height, camera.width):
            frame = replace(frame, rgb=rgb, camera=camera)
        return replace(labelled, frame=frame, room_kinds=self._room_kinds.pop(frame.stamp_ns, None))


def _keep(waiting: dict[int, np.ndarray], header: Header, values: np.ndarray) -> None:
    waiting[decode_stamp(header)] = values
    if len(waiting) > MAX_WAITING:
        del waiting[next(iter(waiting))]
