"""Where the camera's poses come from: our own SLAM, or a file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from pvmap.geometry.corrections import Corrections
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose
from pvmap.geometry.trajectory import Trajectory
from pvmap.meter import Meter
from pvmap.recordings.stamped_lists import read_trajectory
from pvmap.settings import SensorSettings, SlamSettings
from pvmap.slam.blinkers import Blinkers
from pvmap.slam.fix import Fix, State
from pvmap.slam.system import Slam
from pvmap.slam.wheels import Wheels


class PoseSource(Protocol):
    wheels: Wheels | None

    @property
    def corrections(self) -> Corrections: ...

    @property
    def counts(self) -> dict[str, int]: ...

    def remember(self, keyframes: Iterable[tuple[Frame, Pose]]) -> None:
        """Those of a stored map, in whose frame the poses are to be."""

    def track(self, frame: Frame) -> Fix | None:
        """None if the pose is not known."""

    def finish(self) -> None:
        """Makes `corrections` final."""


class GivenPoses:
    def __init__(self, trajectory: Trajectory) -> None:
        self._trajectory, self.corrections = trajectory, Corrections()
        self.counts: dict[str, int] = {}
        self.wheels: Wheels | None = None

    def remember(self, keyframes: Iterable[tuple[Frame, Pose]]) -> None:
        pass

    def track(self, frame: Frame) -> Fix | None:
        pose = self._trajectory.at(frame.stamp_ns)
        return None if pose is None else Fix(pose)

    def finish(self) -> None:
        pass


def pose_source(settings: SlamSettings, sensor: SensorSettings, live: bool = False) -> PoseSource:
    if settings.poses != "slam":
        return GivenPoses(read_trajectory(Path(settings.poses)))
    log = read_trajectory(Path(settings.wheel_odometry)) if settings.wheel_odometry else None
    wheels = Wheels(settings.mount_values, log) if settings.mount else None
    return Slam(Blinkers(sensor), wheels, live)


def track(source: PoseSource, frame: Frame, meter: Meter) -> Fix | None:
    """With the counts that a report gives."""
    meter.counts["frames"] += 1
    with meter.timing("track"):
        fix = source.track(frame)
    if fix is None:
        meter.dropped["no pose"] += 1
    else:
        meter.counts["tracked"] += 1
        if fix.state is State.CARRIED:
            meter.counts["carried"] += 1
    return fix
