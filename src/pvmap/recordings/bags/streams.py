"""Classifying a bag's image and cloud topics by their first messages."""

from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import islice

import numpy as np

from pvmap.errors import InputError
from pvmap.geometry.cloud import point_colours
from pvmap.recordings.bags.storage import Bag
from pvmap.recordings.image_messages import decode_colour, decode_depth, is_compressed
from pvmap.recordings.messages import Message, decode_points, decode_stamp, frame_name
from pvmap.recordings.topic_names import names_infrared, names_no_photo
from pvmap.recordings.video_codecs import VIDEO_TYPES, codec_of, video_refusal
from pvmap.sensors.cloud_lens import find_lens

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
CLOUD_TYPE = "sensor_msgs/msg/PointCloud2"
TRIES = 30


class Kind(StrEnum):
    """The kind of data on an image or cloud topic."""

    COLOUR, GREY, DEPTH = "colour", "grey", "depth"
    CLOUD, COLOURED_CLOUD, OTHER = "organised cloud", "organised, coloured cloud", "not usable"


@dataclass(frozen=True)
class Stream:
    """An image or cloud topic, described by its first message that decodes."""

    topic: str
    kind: Kind
    form: str  # the encoding, or the reason why the topic is not usable
    frame_id: str = ""
    size: tuple[int, int] = (0, 0)
    is_compressed: bool = False
    is_stamped: bool = True
    is_misleading: bool = False  # its name says that it is not what its encoding suggests

    @property
    def is_cloud(self) -> bool:
        return self.kind in (Kind.CLOUD, Kind.COLOURED_CLOUD)

    def __str__(self) -> str:
        if self.kind is Kind.OTHER:
            return f"{self.kind}: {self.form}"
        return f"{self.kind}, {self.size[0]}x{self.size[1]}, {self.form}, frame '{self.frame_id}'"


def find_streams(bag: Bag) -> list[Stream]:
    """Returns a description of each image, cloud and video topic, usable or not."""
    streams = [_stream(bag, topic) for topic in bag.topics_of(*IMAGE_TYPES, CLOUD_TYPE)]
    depths = [stream.topic for stream in streams if stream.kind is Kind.DEPTH or stream.is_cloud]

    def misleads(stream: Stream) -> bool:
        if stream.kind is Kind.DEPTH:
            return names_infrared(stream.topic)
        return stream.kind in (Kind.COLOUR, Kind.GREY) and names_no_photo(stream.topic, depths)

    videos = [_video(bag, topic) for topic in bag.topics_of(*VIDEO_TYPES)]
    return [replace(stream, is_misleading=misleads(stream)) for stream in streams] + videos


def _video(bag: Bag, topic: str) -> Stream:
    format = next((getattr(message, "format", "") for *_, message in bag.messages([topic])), "")
    codec = codec_of(f"{format} {bag.topics[topic].type}") or format or "compressed"
    return Stream(topic, Kind.OTHER, video_refusal(codec))


def _stream(bag: Bag, topic: str) -> Stream:
    fault = "Its messages are damaged."
    stamps = [decode_stamp(message.header) for *_, message in islice(bag.messages([topic]), 3)]
    for *_, message in islice(bag.messages([topic]), TRIES):
        try:
            kind, pixels = _cloud(message) if hasattr(message, "fields") else _image(message)
        except InputError as error:
            fault = str(error)
            continue
        form = getattr(message, "encoding", getattr(message, "format", "points")).strip()
        frame_id, size = frame_name(message.header.frame_id), (pixels.shape[1], pixels.shape[0])
        return Stream(topic, kind, form, frame_id, size, is_compressed(message), any(stamps))
    return Stream(topic, Kind.OTHER, fault)


def _cloud(message: Message) -> tuple[Kind, np.ndarray]:
    find_lens(records := decode_points(message))  # a spinning LiDAR's is organised too
    return Kind.CLOUD if point_colours(records) is None else Kind.COLOURED_CLOUD, records


def _image(message: Message) -> tuple[Kind, np.ndarray]:
    form = message.format if is_compressed(message) else message.encoding
    with suppress(InputError):
        return Kind.DEPTH, decode_depth(message)
    if form.startswith(("16UC1", "32FC1", "mono16", "png:", "rvl")):
        decode_depth(message)  # raises what is wrong with it
    return Kind.GREY if form.startswith(("mono", "8UC1")) else Kind.COLOUR, decode_colour(message)
