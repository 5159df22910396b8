"""Selects pvmap's Fast DDS profile, without which large messages are lost or late."""

import os
from pathlib import Path


def profile_variables(config: Path) -> dict[str, str]:
    """Returns the environment variable that loads the profile, unless the user has set one.

    Jazzy's Fast DDS reads the first of the two names, and later releases the second.
    """
    names = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
    if any(name in os.environ for name in names):
        return {}
    name = names[os.environ.get("ROS_DISTRO", "jazzy") != "jazzy"]
    return {name: str(config / "dds/fastdds.xml")}
