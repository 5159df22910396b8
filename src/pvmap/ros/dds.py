"""Selects pvmap's Fast DDS profile, without which large messages are lost or late."""

import os
from pathlib import Path

# Fast DDS fills a whole segment of shared memory at the start, and these nodes send little.
SMALL = ("slam", "keyframe_selector", "segmenter", "query", "pose_relay", "tf_publisher")


def profile_variables(config: Path, node: str) -> dict[str, str]:
    """Returns the environment variable that loads a node's profile, unless the user has set one.

    Jazzy's Fast DDS reads the first of the two names, and later releases the second.
    """
    names = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
    if any(name in os.environ for name in names):
        return {}
    name = names[os.environ.get("ROS_DISTRO", "jazzy") != "jazzy"]
    return {name: str(config / "dds" / ("fastdds_small.xml" if node in SMALL else "fastdds.xml"))}
