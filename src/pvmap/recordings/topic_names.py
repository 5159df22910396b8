"""What the names of a camera's topics say, by the conventions of image_transport and image_proc."""

import re

TRANSPORTS = ("compressedDepth", "compressed")


def names_rectified_images(topic: str) -> bool:
    """Such as image_rect, image_color_rect and image_rect_raw."""
    return bool(re.search(r"(?<![a-z])rect(ified)?(?![a-z])", topic))


def camera_namespace(image_topic: str) -> str:
    """Where its CameraInfo is."""
    *names, last = image_topic.split("/")
    return "/".join(names[:-1] if last in TRANSPORTS else names)
