"""The stages chained in one process: the paper's Figure 1."""

import time
from pathlib import Path

from pvmap.bookmark import Bookmark
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose
from pvmap.geometry.trajectory import Trajectory
from pvmap.mapping.jumps import Jumps
from pvmap.mapping.semantic_map import SAVE_PERIOD_S, SemanticMap
from pvmap.mapping.stored_map import StoredMap
from pvmap.meter import Meter
from pvmap.networks.segmenter import Segmenter
from pvmap.settings import Settings
from pvmap.slam.blinkers import Blinkers
from pvmap.slam.keyframes import KeyframeSelector
from pvmap.slam.pose_source import pose_source, track

OBJECTS_AFTER_KEYFRAMES, OBJECTS_AFTER_GROWTH = 5, 1.1  # then they are looked for anew


class Tracking:
    """The first stage alone."""

    def __init__(self, settings: Settings, known_map: Path | None = None) -> None:
        self.poses = pose_source(settings.slam, settings.sensor)
        if known_map:
            with StoredMap(known_map) as stored:
                self.poses.remember(stored.keyframes())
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
    def __init__(self, settings: Settings, segmenter: Segmenter, semantic_map: SemanticMap) -> None:
        self.tracking = Tracking(settings, semantic_map.path)
        self.selector = KeyframeSelector(settings.keyframes, Blinkers(settings.sensor))
        self.segmenter, self.map, self.meter = segmenter, semantic_map, self.tracking.meter
        self._jumps, self._poses_are_given = Jumps(), settings.slam.poses != "slam"
        self._bookmark = Bookmark(semantic_map.file, self.selector)
        self._save_at_s, self._objects_at = 0.0, 1

    def process(self, frame: Frame) -> None:
        pose = self.tracking.process(frame)
        is_new = self._bookmark.move_to(frame, has_pose=pose is not None)
        if pose is not None and self._poses_are_given:
            self._jumps.hear(frame.stamp_ns, pose)
        if not is_new:
            self._pass_over(frame)
        elif pose is not None and (keyframe := self.selector.select(frame, pose)):
            self.meter.counts["keyframes"] += 1
            with self.meter.timing("segment"):
                labelled = self.segmenter.segment(keyframe)
            with self.meter.timing("fuse"):
                self.map.correct(self.tracking.poses.corrections)
                self.map.fuse(labelled, pose, self._jumps.take(frame.stamp_ns))
            self._bookmark.write()
        self._keep_file_current()

    def finish(self) -> dict[int, Trajectory]:
        trajectories = self.tracking.finish()
        self._bookmark.write()
        self.map.correct(self.tracking.poses.corrections)
        self.map.settle()
        return trajectories

    def _pass_over(self, frame: Frame) -> None:
        self.meter.dropped["already in the map"] += 1
        if (latest := self.map.log.latest) and frame.stamp_ns <= latest.stamp_ns:
            self._jumps.take(frame.stamp_ns)

    def _keep_file_current(self) -> None:
        if (keyframes := self.meter.counts["keyframes"]) >= self._objects_at:
            self.map.find_objects()
            self._objects_at = max(
                keyframes + OBJECTS_AFTER_KEYFRAMES, int(keyframes * OBJECTS_AFTER_GROWTH)
            )
        if time.monotonic() > self._save_at_s:
            self.map.save()
            self._save_at_s = time.monotonic() + SAVE_PERIOD_S
