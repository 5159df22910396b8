"""The demo room as a recording: a simulated RGB-D camera walks one loop through it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose
from pvmap.geometry.trajectory import Trajectory
from pvmap.simulation.layout import LIGHTS, furnished_room
from pvmap.simulation.path import camera_pose
from pvmap.simulation.renderer import Renderer
from pvmap.simulation.sensor import CAMERA, measured_colour, measured_depth

FIRST_STAMP_NS = 1_000_000_000
FRAME_PERIOD_NS = 100_000_000


@dataclass(frozen=True, eq=False)
class View:
    """A simulated frame with its ground truth."""

    frame: Frame
    labels: np.ndarray  # uint8 NYU-40 ids, at the depth image's size
    exact_depth: np.ndarray  # float32 metres
    pose: Pose  # T_room_camera


class DemoRoom:
    """A recording of `frames` views, spread evenly over one loop through a furnished room.

    The room has z up and its floor at z = 0.
    """

    def __init__(self, frames: int = 200) -> None:
        self.dropped: Counter[str] = Counter()
        self.notes: list[str] = []
        self.camera, self.lost, self.fingerprint = CAMERA, 0.0, f"demo room {frames}"
        self.trajectory = Trajectory(
            [FIRST_STAMP_NS + index * FRAME_PERIOD_NS for index in range(frames)],
            [camera_pose(index / frames) for index in range(frames)],
        )
        self._renderer = Renderer(furnished_room(), LIGHTS, CAMERA)

    def __len__(self) -> int:
        return len(self.trajectory)

    def __iter__(self) -> Iterator[Frame]:
        return (self.view(index).frame for index in range(len(self)))

    def view(self, index: int) -> View:
        """Renders one view. Its noise is seeded by its stamp, so it is always the same."""
        stamp_ns, pose = self.trajectory.stamps_ns[index], self.trajectory.poses[index]
        exact, random = self._renderer.render(pose), np.random.default_rng(stamp_ns)
        rgb = measured_colour(exact.colour, random)
        depth = measured_depth(exact.depth, exact.incidence, random)
        return View(Frame(stamp_ns, rgb, depth, self.camera), exact.labels, exact.depth, pose)
