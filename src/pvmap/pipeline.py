"""The stages chained in one process: the paper's Figure 1."""

from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose
from pvmap.geometry.trajectory import Trajectory
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.meter import Meter
from pvmap.networks.model_file import read_model
from pvmap.networks.segmenter import Segmenter
from pvmap.settings import Settings, SlamSettings
from pvmap.slam.keyframes import KeyframeSelector
from pvmap.slam.pose_source import pose_source


class Tracking:
    """The first stage alone."""

    def __init__(self, settings: SlamSettings) -> None:
        self.poses = pose_source(settings)
        self.trajectory = Trajectory()
        self.meter = Meter()

    def process(self, frame: Frame) -> Pose | None:
        self.meter.counts["frames"] += 1
        with self.meter.timing("track"):
            pose = self.poses.track(frame)
        if pose is None:
            self.meter.dropped["no pose"] += 1
        else:
            self.meter.counts["tracked"] += 1
            self.trajectory.append(frame.stamp_ns, pose)
        return pose


class Pipeline:
    def __init__(self, settings: Settings | None = None) -> None:
        settings = settings or Settings()
        self.tracking = Tracking(settings.slam)
        self.selector = KeyframeSelector(settings.keyframes)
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
            self.map.fuse(cloud, pose)
