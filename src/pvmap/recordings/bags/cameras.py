"""Working out which of a bag's topics belong together as one camera."""

import re
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.recordings.bags.storage import Bag
from pvmap.recordings.bags.streams import TRIES, Kind, Stream
from pvmap.recordings.image_messages import UNORDERED_ENCODINGS
from pvmap.recordings.messages import Message, decode_camera, decode_driver_camera, frame_name
from pvmap.recordings.topic_names import camera_namespace, names_rectified_images, shared_names
from pvmap.settings import RigSettings

INFO_TYPE = "sensor_msgs/msg/CameraInfo"
COMMON_WORDS = {
    "image", "raw", "rect", "rectified", "compressed", "compresseddepth", "color", "colour", "rgb",
    "mono", "depth", "aligned", "registered", "to", "points", "cloud", "camera", "info",
}  # fmt: skip


class Pair(NamedTuple):
    """The colour and depth topics of one camera. It prints as the options that choose them."""

    colour: Stream | None  # None for a cloud that is used alone
    depth: Stream

    def __str__(self) -> str:
        colour = f"--colour-topic {self.colour.topic} " if self.colour else ""
        return f"{colour}--depth-topic {self.depth.topic}"


def choose_camera(bag: Bag, streams: list[Stream], settings: RigSettings) -> Pair:
    """Returns the bag's only camera, or the one that the settings name. Otherwise it refuses."""
    if any(re.match(r"/device_\d+/sensor_\d+/", stream.topic) for stream in streams):
        raise InputError(
            f"{bag.name} was recorded by the RealSense SDK, which keeps calibration and depth "
            "units in a form of its own. Play it with realsense2_camera (rosbag_filename:=), and "
            "map or record what that publishes."
        )
    photos = _candidates(bag, streams, settings.colour_topic, "colour", Kind.COLOUR, Kind.GREY)
    kinds = Kind.DEPTH, Kind.CLOUD, Kind.COLOURED_CLOUD
    depths = _candidates(bag, streams, settings.depth_topic, "depth", *kinds)
    pairs = [Pair(colour, depth) for depth in depths for colour in _partners(depth, photos)]
    pairs = [pair for pair in pairs if pair.colour or pair.depth.kind is Kind.COLOURED_CLOUD]
    if not pairs:
        lacking = [name for name, found in (("colour", photos), ("depth", depths)) if not found]
        hint = "; passed over for its name, unless --colour-topic or --depth-topic gives it"
        holds = "".join(f"\n  {s.topic}: {s}{hint * s.is_misleading}" for s in streams)
        usable = " that can be used" * any(s.kind is Kind.OTHER or s.is_misleading for s in streams)
        raise InputError(
            f"{bag.name} has no {' and no '.join(lacking)} images{usable}, and no organised cloud "
            f"with colours. It holds:{holds or ' ' + ', '.join(bag.topics) + '.'}"
        )
    # Colour belongs to the depth that is nearest in name. Depth further off is another sensor's.
    pairs = [
        pair
        for pair in pairs
        if not any(o.colour == pair.colour and _closeness(o) > _closeness(pair) for o in pairs)
    ]
    cameras: list[Pair] = []
    for pair in sorted(pairs, key=lambda pair: _preference(bag, pair), reverse=True):
        if not any(_is_same_camera(bag, pair, other) for other in cameras):
            cameras.append(pair)
    if len(cameras) > 1:
        choices = "".join(f"\n  {pair}" for pair in sorted(cameras, key=str))
        raise InputError(f"{bag.name} has {len(cameras)} cameras. Choose one:{choices}")
    return cameras[0]


def find_calibration(bag: Bag, stream: Stream) -> tuple[str, Camera] | None:
    """Returns the CameraInfo topic that belongs to a stream, and its camera, or None.

    The topic must lie in the stream's namespace, or else match its frame and, for depth, its size.
    """

    def fit(topic: str) -> tuple[int, ...]:
        in_frame = any(_describes(info, stream) for *_, info in islice(bag.messages([topic]), 1))
        shared_words = len(_words(topic) & _words(stream.topic))
        return shared_names(topic, stream.topic), in_frame, shared_words

    for topic in sorted(bag.topics_of(INFO_TYPE), key=fit, reverse=True):
        is_beside = topic.rpartition("/")[0] == camera_namespace(stream.topic)
        fault = None
        for *_, info in islice(bag.messages([topic]), TRIES):
            if not (is_beside or _describes(info, stream)):
                break
            try:
                return topic, decode_driver_camera(info, names_rectified_images(stream.topic))
            except InputError as error:
                fault = error
        if fault:
            raise InputError(f"In the CameraInfo on {topic}, {fault} Or give --camera a file.")
    return None


def _describes(info: Message, stream: Stream) -> bool:
    if frame_name(info.header.frame_id) != stream.frame_id:
        return False
    with suppress(InputError):
        camera = decode_camera(info)
        return (camera.width, camera.height) == stream.size or stream.kind is not Kind.DEPTH
    return False


def _candidates(
    bag: Bag, streams: list[Stream], topic: str, role: str, *kinds: Kind
) -> list[Stream]:
    """Returns the streams of these kinds, narrowed to `topic` if the user has named one."""
    fitting = [stream for stream in streams if stream.kind in kinds]
    if not topic:
        return [stream for stream in fitting if not stream.is_misleading]
    for names in {}, bag.combined_in:  # an RGB-D topic stands for its parts
        named = [s for s in fitting if names.get(s.topic, s.topic).strip("/") == topic.strip("/")]
        if named:
            return named
    choices = "".join(f"\n  {stream.topic}: {stream}" for stream in streams)
    raise InputError(
        f"{topic} is not one of the bag's {role} topics that can be used. It holds:{choices}"
    )


def _partners(depth: Stream, photos: list[Stream]) -> list[Stream | None]:
    """Returns the colour streams that fit a depth stream best, one per TF frame, or [None]."""

    def fit(photo: Stream) -> tuple[int, ...]:
        in_frame = photo.frame_id == depth.frame_id
        extra = _words(photo.topic) - _words(depth.topic)
        is_colour, is_ordered = photo.kind is Kind.COLOUR, photo.form not in UNORDERED_ENCODINGS
        return *_closeness(Pair(photo, depth)), is_colour, in_frame, -len(extra), is_ordered

    def form(photo: Stream) -> tuple[bool, ...]:
        alike = names_rectified_images(photo.topic) == names_rectified_images(depth.topic)
        return alike, not photo.is_compressed, photo.form[:3] in ("rgb", "bgr")

    best = max(map(fit, photos), default=None)
    by_frame = {photo.frame_id: photo for photo in sorted(photos, key=form) if fit(photo) == best}
    return [*by_frame.values()] or [None]


def _words(topic: str) -> set[str]:
    """Returns the words of a topic's name that may tell one camera from another."""
    return set(re.findall(r"[a-z]+|\d+", topic.lower())) - COMMON_WORDS


def _closeness(pair: Pair) -> tuple[int, int]:
    """Returns how many leading names, and how many words, the pair's two topics share."""
    colour, depth = pair.colour.topic if pair.colour else "", pair.depth.topic
    return shared_names(colour, depth), len(_words(colour) & _words(depth))


def _preference(bag: Bag, pair: Pair) -> tuple[int, ...]:
    """Returns a sort key that is highest for the best of a camera's alternative topics."""
    colour, depth = pair
    return (
        not depth.is_cloud,
        colour is not None and colour.frame_id == depth.frame_id,
        depth.topic not in bag.combined_in,
        not depth.is_compressed,
        bag.topics[depth.topic].count,
    )


def _is_same_camera(bag: Bag, pair: Pair, better: Pair) -> bool:
    if pair.colour is None or better.colour is None:
        return pair.depth.frame_id == better.depth.frame_id
    if pair.colour == better.colour:
        in_one_frame = better.depth.frame_id in (pair.depth.frame_id, pair.colour.frame_id)
        return in_one_frame or pair.depth.is_cloud
    one_frame = pair.colour.frame_id == better.colour.frame_id
    if (pair.depth.topic in bag.combined_in) != (better.depth.topic in bag.combined_in):
        return one_frame  # an RGB-D topic that repeats the camera's own, under whatever name
    shared = shared_names(pair.colour.topic, better.colour.topic)
    return one_frame and shared >= max(_closeness(better)[0], 1)
