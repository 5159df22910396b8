"""A robot in a generated flat, stepped through simulated time."""

import numpy as np

from pvmap.geometry.frame import Frame
from pvmap.simulation.flat import Flat
from pvmap.simulation.renderer import Renderer
from pvmap.simulation.robot import Obstacles, Robot
from pvmap.simulation.sensor import CAMERA, measured
from pvmap.simulation.tour import Commands, look_around, tour

STEP_NS, STEPS_A_FRAME = 50_000_000, 2
COMMAND_TIMEOUT_NS = 500_000_000  # as in a real base, which stops when its commands do
REST = 0.0, 0.0


class World:
    """The robot first drives by itself: a tour of the flat, or else one turn on the spot.

    The first command from outside ends that.
    """

    def __init__(self, seed: int, start: str, with_tour: bool, stamp_ns: int) -> None:
        self.flat, self.stamp_ns = Flat(seed), stamp_ns
        self.robot = Robot(Obstacles(self.flat.parts), self.flat.start(start), seed)
        self._script: Commands | None = (
            tour(self.robot, self.flat, start) if with_tour else look_around(self.robot)
        )
        self._command, self._command_ends_ns, self._steps = REST, 0, 0
        self._renderer = Renderer(self.flat.parts, self.flat.lights, CAMERA)
        self._view = self.robot.pose, self._renderer.render(self.robot.T_flat_camera)

    @property
    def drives_itself(self) -> bool:
        return self._script is not None

    def command(self, forward: float, turning: float) -> None:
        """Sets the velocity for the next moments, in metres and radians a second."""
        self._script, self._command = None, (forward, turning)
        self._command_ends_ns = self.stamp_ns + COMMAND_TIMEOUT_NS

    def step(self, is_held: bool = False) -> bool:
        """Advances the time, and returns whether a frame is due. `is_held` pauses the tour."""
        command = self._command if self.stamp_ns < self._command_ends_ns else REST
        if self._script and not is_held and (command := next(self._script, REST)) is REST:
            self._script = None
        self.robot.drive(command, STEP_NS / 1e9)
        self.stamp_ns, self._steps = self.stamp_ns + STEP_NS, self._steps + 1
        return self._steps % STEPS_A_FRAME == 0

    def frame(self) -> Frame:
        """Returns what the camera sees now. At rest, only the noise is drawn anew."""
        if not np.array_equal(self._view[0], self.robot.pose):
            self._view = self.robot.pose, self._renderer.render(self.robot.T_flat_camera)
        return measured(self._view[1], self.stamp_ns)
