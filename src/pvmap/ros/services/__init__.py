"""The parts of the query node. The launch files import this file, so it needs no library."""

from importlib.util import find_spec

NO_SERVICES = (
    "The services that ask, teach and edit the map need pvmap_interfaces, which is not built. "
    "Run 'make services', or in a ROS 2 workspace, 'colcon build' and source its setup.bash."
)


def has_interfaces() -> bool:
    return find_spec("pvmap_interfaces") is not None
