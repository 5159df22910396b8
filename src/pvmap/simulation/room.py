"""A room as a recording: a simulated RGB-D camera follows a path through it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose
from pvmap.geometry.trajectory import Trajectory
from pvmap.simulation.lighting import Light
from pvmap.simulation.materials import Part
from pvmap.simulation.renderer import Renderer
from pvmap.simulation.sensor import CAMERA, measured

FIRST_STAMP_NS = 1_000_000_000
FRAME_PERIOD_NS = 100_000_000


@dataclass(frozen=True, eq=False)
class View:
    """A simulated frame with its ground truth."""

    frame: Frame
    labels: np.ndarray  # uint8 NYU-40 ids, at the depth image's size
    instances: np.ndarray  # uint16: a number for each thing; 0 on walls, floor and ceiling
    exact_depth: np.ndarray  # float32 metres
    pose: Pose  # T_room_camera


class Room:
    """A recording of a furnished room, with one view for each pose (T_room_camera) of a path.

    The room has z up and its floor at z = 0.
    """

    def __init__(
        self, name: str, parts: Sequence[Part], lights: Sequence[Light], path: Sequence[Pose]
    ) -> None:
        self.dropped: Counter[str] = Counter()
        self.notes: list[str] = []
        self.camera, self.lost, self.fingerprint = CAMERA, 0.0, f"{name} {len(path)}"
        self.trajectory = Trajectory(
            [FIRST_STAMP_NS + index * FRAME_PERIOD_NS for index in range(len(path))], list(path)
        )
        self._renderer = Renderer(parts, lights, CAMERA)

    def __len__(self) -> int:
        return len(self.trajectory)

    def __iter__(self) -> Iterator[Frame]:
        return (self.view(index).frame for index in range(len(self)))

    def view(self, index: int) -> View:
        """Renders one view, which is always the same."""
        stamp_ns, pose = self.trajectory.stamps_ns[index], self.trajectory.poses[index]
        exact = self._renderer.render(pose)
        return View(measured(exact, stamp_ns), exact.labels, exact.instances, exact.depth, pose)
