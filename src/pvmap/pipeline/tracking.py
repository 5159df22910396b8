"""Camera tracking: the first stage of the pipeline, which also runs alone."""

from pathlib import Path

from pvmap.common.meter import Meter
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose
from pvmap.geometry.trajectory import Trajectory
from pvmap.pipeline.known_map import known_map
from pvmap.settings import Settings
from pvmap.slam.pose_source import GivenPoses, PoseSource, slam_for, track


class Tracking:
    """Gets each frame's pose from SLAM or from the recording, and keeps the trajectory."""

    def __init__(
        self,
        settings: Settings,
        map: Path | None = None,
        meter: Meter | None = None,
        localise_only: bool = False,
    ) -> None:
        self.poses: PoseSource = GivenPoses()
        if settings.slam.poses == "slam":
            known = known_map(map, is_frozen=localise_only) if map else None
            self.poses = slam_for(settings.slam, settings.sensor, known)
        self.odometry = Trajectory()
        self.meter = meter or Meter()

    def process(self, frame: Frame) -> Pose | None:
        """Returns the frame's T_odom_camera, or None if it has no pose."""
        if (estimate := track(self.poses, frame, self.meter)) is None:
            return None
        self.odometry.append(frame.stamp_ns, estimate.T_odom_camera)
        return estimate.T_odom_camera

    def finish(self) -> dict[int, Trajectory]:
        """Completes loop closure, and returns the final trajectory of each piece."""
        self.poses.finish()
        return self.trajectories()

    def trajectories(self) -> dict[int, Trajectory]:
        """Returns each piece's trajectory, with the corrections known so far."""
        self.meter.counts |= self.poses.counts
        return self.poses.corrections.applied_to(self.odometry)
