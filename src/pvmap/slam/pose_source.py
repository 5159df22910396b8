"""Where the camera's poses come from: our own SLAM, or the recording."""

from pathlib import Path
from typing import Protocol

from scipy.spatial.transform import Rotation

from pvmap.common.meter import NO_POSE, Meter
from pvmap.geometry.corrections import Corrections
from pvmap.geometry.frame import Frame
from pvmap.geometry.pose_graph import KnownMap
from pvmap.geometry.poses import make_pose
from pvmap.geometry.up import BY_CONVENTION, Up, Z
from pvmap.io.stamped_lists import read_trajectory
from pvmap.sensors.self_filter import SelfFilter
from pvmap.settings import RobotSettings, SensorSettings
from pvmap.slam.estimate import PoseEstimate, State
from pvmap.slam.frontend.wheel_odometry import WheelOdometry
from pvmap.slam.system import Slam


class PoseSource(Protocol):
    """Something that gives each frame a pose: `Slam` or `GivenPoses`."""

    @property
    def corrections(self) -> Corrections: ...

    @property
    def latest_corrections(self) -> Corrections: ...

    @property
    def counts(self) -> dict[str, int]: ...

    @property
    def up(self) -> Up:
        """The up direction in the odom frame, as far as the source knows it."""

    def set_up(self, up: Up) -> None:
        """Takes in the up direction that the scene has shown, in the odom frame."""

    def track(self, frame: Frame) -> PoseEstimate | None:
        """Returns the camera's pose at this frame, or None if it is not known."""

    def finish(self) -> None:
        """Makes `corrections` final."""


class GivenPoses:
    """A pose source that passes on the poses which come with the frames."""

    def __init__(self) -> None:
        self.corrections = self.latest_corrections = Corrections()
        self.counts: dict[str, int] = {}
        self.up = Up(Z, BY_CONVENTION)

    def set_up(self, up: Up) -> None:
        pass

    def track(self, frame: Frame) -> PoseEstimate | None:
        self.up = frame.given_up or self.up
        return None if frame.given_pose is None else PoseEstimate(frame.given_pose)

    def finish(self) -> None:
        pass


def slam_for(
    robot: RobotSettings, sensor: SensorSettings, known: KnownMap | None, live: bool = False
) -> Slam:
    """Builds SLAM from the settings, and reads the wheel odometry file if they name one."""
    log = read_trajectory(Path(robot.wheel_odometry)) if robot.wheel_odometry else None
    slam = Slam(SelfFilter(sensor), WheelOdometry(robot.mount_values, log), live)
    if known:
        slam.remember(known)
    if robot.initial_pose:
        x, y, yaw = robot.initial_values
        slam.set_initial_pose(make_pose((x, y, 0), Rotation.from_euler("z", yaw)))
    return slam


def track(source: PoseSource, frame: Frame, meter: Meter) -> PoseEstimate | None:
    """Tracks a frame, and records the time and the outcome for the report."""
    meter.counts["frames"] += 1
    with meter.timing("track"):
        estimate = source.track(frame)
    if estimate is None:
        meter.dropped[NO_POSE] += 1
    else:
        meter.counts["tracked"] += 1
        if estimate.state is State.CARRIED:
            meter.counts["carried"] += 1
    return estimate
