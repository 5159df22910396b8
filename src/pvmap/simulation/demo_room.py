"""The demo room as a recording: a simulated RGB-D camera walks one loop through it."""

from pvmap.simulation.layout import LIGHTS, furnished_room
from pvmap.simulation.path import camera_pose, demo_walk
from pvmap.simulation.room import Room


class DemoRoom(Room):
    """A recording of `frames` views, spread evenly over one loop through a furnished room."""

    def __init__(self, frames: int = 200) -> None:
        path = [camera_pose(index / frames) for index in range(frames)]
        super().__init__("demo room", furnished_room(), LIGHTS, path)


def demo_recording() -> Room:
    """Returns the walk through that room which `pvmap demo` maps."""
    return Room("demo walk", furnished_room(), LIGHTS, demo_walk())
