"""The first stage of the pipeline, which also runs alone."""

from pathlib import Path

from pvmap.common.meter import Meter
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose
from pvmap.geometry.trajectory import Trajectory
from pvmap.mapping.stored_map import StoredMap
from pvmap.settings import Settings
from pvmap.slam.pose_source import pose_source, track


class Tracking:
    def __init__(
        self, settings: Settings, known_map: Path | None = None, meter: Meter | None = None
    ) -> None:
        self.poses = pose_source(settings.slam, settings.sensor)
        if known_map:
            with StoredMap(known_map) as stored:
                self.poses.remember(stored.keyframes(), stored.up().direction)
        self.odometry = Trajectory()
        self.meter = meter or Meter()

    def process(self, frame: Frame) -> Pose | None:
        """T_odom_camera, or None while lost."""
        if (fix := track(self.poses, frame, self.meter)) is None:
            return None
        self.odometry.append(frame.stamp_ns, fix.T_odom_camera)
        return fix.T_odom_camera

    def finish(self) -> dict[int, Trajectory]:
        """The trajectory in each piece of the map, after loop closure."""
        self.poses.finish()
        return self.trajectories()

    def trajectories(self) -> dict[int, Trajectory]:
        """As well as they are known by now."""
        self.meter.counts |= self.poses.counts
        return self.poses.corrections.applied_to(self.odometry)
