"""The stages chained in one process: the paper's Figure 1.

frames ─┬─ SLAM ─ poses, corrections ────────────────┐
        └─ keyframe selector ─ Pixel-Voxel network ─ Bayesian map

Tracking goes on while keyframes are labelled and fused. The result does not depend on their pace.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Self

from pvmap.bookmark import Bookmark
from pvmap.geometry.frame import Frame
from pvmap.geometry.labelled_frame import LabelledFrame
from pvmap.geometry.poses import Pose
from pvmap.geometry.trajectory import Trajectory
from pvmap.mapping.jumps import Jumps
from pvmap.mapping.semantic_map import SAVE_PERIOD_S, SemanticMap
from pvmap.networks.segmenter import Segmenter
from pvmap.overlap import Lane
from pvmap.settings import Settings
from pvmap.slam.blinkers import Blinkers
from pvmap.slam.keyframes import KeyframeSelector
from pvmap.tracking import Tracking

BACKLOG = 12  # keyframes, by which tracking may run ahead of the map
OBJECTS_AFTER_KEYFRAMES, OBJECTS_AFTER_GROWTH = 20, 1.1  # then they are looked for anew


class Pipeline:
    def __init__(self, settings: Settings, segmenter: Segmenter, semantic_map: SemanticMap) -> None:
        self.tracking = Tracking(settings, semantic_map.path)
        self.selector = KeyframeSelector(settings.keyframes, Blinkers(settings.sensor))
        self.segmenter, self.map, self.meter = segmenter, semantic_map, self.tracking.meter
        self._labelling = ThreadPoolExecutor(segmenter.at_once, "labelling")
        self._mapping = Lane("mapping", BACKLOG)
        self._jumps, self._poses_are_given = Jumps(), settings.slam.poses != "slam"
        self._bookmark = Bookmark(semantic_map.file, self.selector)
        self._save_at_s, self._objects_at = 0.0, 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            with suppress(Exception):  # the first failure is the one to report
                self._mapping.add(self.map.save)
                self._mapping.wait()
        self._labelling.shutdown(wait=False, cancel_futures=True)
        self._mapping.close()

    def process(self, frame: Frame) -> None:
        pose = self.tracking.process(frame)
        is_wanted = self._is_new(frame, pose)
        if is_wanted and pose is not None and (keyframe := self.selector.select(frame, pose)):
            self._label_and_fuse(keyframe, pose)
        if time.monotonic() > self._save_at_s:
            self._mapping.add(self.map.save)
            self._save_at_s = time.monotonic() + SAVE_PERIOD_S

    def finish(self) -> dict[int, Trajectory]:
        self._mapping.wait()
        trajectories = self.tracking.finish()
        self._bookmark.write(self._bookmark.place())
        self.map.correct(self.tracking.poses.corrections)
        self.map.settle()
        return trajectories

    def _label_and_fuse(self, keyframe: Frame, pose: Pose) -> None:
        labelling = self._labelling.submit(self._label, keyframe)
        corrections, jump_m = self.tracking.poses.corrections, self._jumps.take(keyframe.stamp_ns)
        place = self._bookmark.place()

        def fuse() -> None:
            labelled = labelling.result()
            with self.meter.timing("fuse"):
                self.map.correct(corrections)
                self.map.fuse(labelled, pose, jump_m)
            self._bookmark.write(place)
            self._count_keyframe()

        self._mapping.add(fuse)

    def _label(self, keyframe: Frame) -> LabelledFrame:
        with self.meter.timing("segment"):
            return self.segmenter.segment(keyframe)

    def _count_keyframe(self) -> None:
        self.meter.counts["keyframes"] += 1
        if (count := self.meter.counts["keyframes"]) >= self._objects_at:
            self.map.find_objects()
            self._objects_at = max(
                count + OBJECTS_AFTER_KEYFRAMES, int(count * OBJECTS_AFTER_GROWTH)
            )

    def _is_new(self, frame: Frame, pose: Pose | None) -> bool:
        """False for a frame that an earlier run has mapped. Jumps are followed through both."""
        if pose is not None and self._poses_are_given:
            self._jumps.hear(frame.stamp_ns, pose)
        if not (is_new := self._bookmark.move_to(frame, has_pose=pose is not None)):
            self.meter.dropped["already in the map"] += 1
            if (latest := self.map.log.latest) and frame.stamp_ns <= latest.stamp_ns:
                self._jumps.take(frame.stamp_ns)
        return is_new
