"""What the names of a camera's topics say, by the conventions of image_transport and image_proc."""

import re
from collections.abc import Iterable
from itertools import takewhile

TRANSPORTS = ("compressedDepth", "compressed")
# These have the encodings of depth or of colour, and only their names tell.
INFRARED = re.compile(r"(?<![a-z])(ir|infra|infrared|amplitude|confidence|thermal)(?![a-z])")
NOT_A_PHOTO = re.compile(
    r"depth(?!_?(ai|cam|sensor))|disparity|label|segment|semantic|mask|debug|overlay"
)


def names_rectified_images(topic: str) -> bool:
    """Returns whether a topic is named like image_rect, image_color_rect or image_rect_raw."""
    return bool(re.search(r"(?<![a-z])rect(ified)?(?![a-z])", topic))


def camera_namespace(image_topic: str) -> str:
    """Returns the namespace in which an image topic's CameraInfo is published."""
    *names, last = image_topic.split("/")
    return "/".join(names[:-1] if last in TRANSPORTS else names)


def shared_names(topic: str, other: str) -> int:
    """Returns how many leading path components two topics have in common."""
    names = zip(topic.strip("/").split("/"), other.strip("/").split("/"), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], names)))


def names_infrared(topic: str) -> bool:
    """Returns whether a topic is named as infrared or the like, ignoring all before /depth/."""
    return bool(INFRARED.search(topic.lower().rpartition("/depth/")[2]))


def names_no_photo(topic: str, depth_topics: Iterable[str]) -> bool:
    """Returns whether a topic is named as depth, labels or the like, its sensor's name aside."""
    names = [topic, *(_without_sensor(topic, depth) for depth in depth_topics)]
    return all(NOT_A_PHOTO.search(name.lower()) for name in names)


def _without_sensor(topic: str, depth_topic: str) -> str:
    """Strips the prefix shared with a depth topic, if the rest still tells colour from depth."""
    shared = shared_names(topic, depth_topic)
    names, others = (each.lower().strip("/").split("/") for each in (topic, depth_topic))
    own, other = "/".join(names[shared:]), "/".join(others[shared:])
    names_depth = re.search("depth|points", other.replace("compresseddepth", ""))
    is_told = names_depth or re.match("(colou?r|rgb)/", own)
    return own if is_told and "depth" not in names[:shared] else topic
