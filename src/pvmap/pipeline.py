"""The stages chained in one process: the paper's Figure 1."""

from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose
from pvmap.geometry.trajectory import Trajectory
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.meter import Meter
from pvmap.networks.model_file import read_model
from pvmap.networks.segmenter import Segmenter
from pvmap.settings import Settings
from pvmap.slam.blinkers import Blinkers
from pvmap.slam.keyframes import KeyframeSelector
from pvmap.slam.pose_source import pose_source, track


class Tracking:
    """The first stage alone."""

    def __init__(self, settings: Settings) -> None:
        self.poses = pose_source(settings.slam, settings.sensor)
        self.odometry = Trajectory()
        self.meter = Meter()

    def process(self, frame: Frame) -> Pose | None:
        """T_odom_camera, or None while lost."""
        if (fix := track(self.poses, frame, self.meter)) is None:
            return None
        self.odometry.append(frame.stamp_ns, fix.T_odom_camera)
        return fix.T_odom_camera

    def finish(self) -> dict[int, Trajectory]:
        """The trajectory in each piece of the map, after loop closure."""
        self.poses.finish()
        self.meter.counts |= self.poses.counts
        return self.poses.corrections.applied_to(self.odometry)


class Pipeline:
    def __init__(self, settings: Settings | None = None) -> None:
        settings = settings or Settings()
        self.tracking = Tracking(settings)
        self.selector = KeyframeSelector(settings.keyframes, Blinkers(settings.sensor))
        self.segmenter = Segmenter(read_model(settings.segmenter.model), settings.segmenter)
        self.map = SemanticMap(self.segmenter.classes, settings.map)
        self.meter = self.tracking.meter

    def process(self, frame: Frame) -> None:
        pose = self.tracking.process(frame)
        if pose is None or (keyframe := self.selector.select(frame, pose)) is None:
            return
        self.meter.counts["keyframes"] += 1
        with self.meter.timing("segment"):
            cloud = self.segmenter.segment(keyframe).cloud()
        with self.meter.timing("fuse"):
            self.map.correct(self.tracking.poses.corrections)
            self.map.fuse(cloud, pose)

    def finish(self) -> dict[int, Trajectory]:
        trajectories = self.tracking.finish()
        self.map.correct(self.tracking.poses.corrections)
        return trajectories
