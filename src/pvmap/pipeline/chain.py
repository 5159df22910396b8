"""The stages chained in one process: the paper's Figure 1.

frames ─┬─ SLAM ─ poses, corrections ────────────────┐
        └─ keyframe selector ─ Pixel-Voxel network ─ mapper

Tracking goes on while keyframes are labelled and fused. The result does not depend on their pace.
The labels of what moves also go back to SLAM.
"""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Self

from pvmap.common.packing import pack, unpack
from pvmap.common.threads import SerialExecutor
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose
from pvmap.geometry.trajectory import Trajectory
from pvmap.geometry.up import SURE, Up, Z
from pvmap.keyframes.selector import KeyframeSelector
from pvmap.mapping.jumps import JumpDetector
from pvmap.mapping.store.mapped_frames import ALREADY_MAPPED, MappedFrames
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.pipeline.labelling import Labeller
from pvmap.pipeline.mapper import Mapper
from pvmap.pipeline.mover_labels import MoverLabels
from pvmap.pipeline.tracking import Tracking
from pvmap.semantics.classes import USUAL_MOVERS
from pvmap.sensors.self_filter import SelfFilter
from pvmap.settings import Settings
from pvmap.slam.system import Slam

BACKLOG = 12  # keyframes, by which tracking may run ahead of the map


class PendingKeyframe(NamedTuple):
    """A keyframe that waits to be labelled and fused."""

    keyframe: Frame
    pose: Pose
    jump_m: float
    mark_progress: Callable[[], None]


class Pipeline:
    """Tracks frames and selects keyframes, which other threads label and fuse in order."""

    def __init__(
        self, settings: Settings, segmenter: Segmenter, mapper: Mapper, recording: str = ""
    ) -> None:
        """Builds the stages. The map records its frames under the fingerprint `recording`."""
        self.segmenter, self.mapper, self.meter = segmenter, mapper, mapper.meter
        self.tracking = Tracking(settings, mapper.map.path, self.meter)
        self.selector = KeyframeSelector(settings.keyframes, SelfFilter(settings.sensor))
        if state := mapper.map.file.metadata("selector"):
            self.selector.restore(unpack(state))
        self._labeller = Labeller(segmenter, settings.segmenter, self.meter)
        self._mapping = SerialExecutor("mapping", BACKLOG)
        self._jumps, self._poses_are_given = JumpDetector(), settings.slam.poses != "slam"
        self._mapped_frames = MappedFrames(mapper.map.file, recording)
        self._up_finder, self._up = segmenter.up_finder(), Up(Z, 0.0)
        self._held, self._patience = deque[PendingKeyframe](), BACKLOG
        self._unmarked_ns: list[int] = []  # frames that the selector has had since its last choice
        self._mover_labels: MoverLabels | None = None
        moving = mapper.map.classes.channels_named(settings.map.moving_classes, USUAL_MOVERS)
        if moving and isinstance(slam := self.tracking.poses, Slam):
            self._mover_labels = MoverLabels(slam.movers, moving, BACKLOG)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            with suppress(Exception):  # the first failure is the one to report
                self._release()
                self._mapping.add(self.mapper.map.save)
                self._mapping.wait()
        self._labeller.close()
        self._mapping.close()

    def process(self, frame: Frame) -> None:
        """Tracks one frame, and queues it for the map if it becomes a keyframe."""
        if self._mover_labels:
            if self._mover_labels.is_alerted(frame.stamp_ns) and self._held:
                self._preview(self._mover_labels)
            self._mover_labels.pass_on()
        pose = self.tracking.process(frame)
        if self._is_new(frame, pose) and pose is not None:
            self._unmarked_ns.append(frame.stamp_ns)
            if keyframe := self.selector.select(frame, pose):
                self._enqueue(keyframe, pose)
        if self._mapping.is_idle and self.mapper.save_is_due:
            self._mapping.add(self.mapper.run_due_tasks)

    def finish(self) -> dict[int, Trajectory]:
        """Fuses what is queued, applies the final corrections, and returns each piece's poses."""
        self._release()
        self._mapping.wait()
        trajectories = self.tracking.finish()
        self._checkpoint()()
        self.mapper.map.correct(self.tracking.poses.latest_corrections)
        return trajectories

    def _enqueue(self, keyframe: Frame, pose: Pose) -> None:
        """Queues a keyframe. The first few are held back until it is clear which way is up."""
        self._up = self._up_finder.update(keyframe, pose, self.tracking.poses.up)
        self._held.append(
            PendingKeyframe(keyframe, pose, self._jumps.take(keyframe.stamp_ns), self._checkpoint())
        )
        self._patience -= 1
        if self._up.odds >= SURE or self._patience <= 0:
            self._release()
        elif self._mover_labels and self._mover_labels.is_alert:
            self._preview(self._mover_labels)

    def _release(self) -> None:
        """Sends the held keyframes on, with the best estimate of up so far."""
        if self._held:
            self.tracking.poses.set_up(self._up)
        while self._held:
            self._label_and_fuse(*self._held.popleft())

    def _label_and_fuse(
        self, keyframe: Frame, pose: Pose, jump_m: float, mark_progress: Callable[[], None]
    ) -> None:
        corrections = self.tracking.poses.latest_corrections
        labels = self._labeller.start(self._with_up(keyframe, pose), pose)
        if self._mover_labels:
            self._mover_labels.expect(keyframe.stamp_ns, labels)

        def fuse() -> None:
            self.mapper.map.correct(corrections)
            self.mapper.fuse(labels(), pose, jump_m)
            mark_progress()
            self.mapper.run_due_tasks()

        self._mapping.add(fuse)

    def _preview(self, movers: MoverLabels) -> None:
        """Labels the last held keyframe for SLAM, which cannot wait for up."""
        keyframe, pose, *_ = self._held[-1]
        movers.expect(keyframe.stamp_ns, self._labeller.preview(self._with_up(keyframe, pose)))

    def _with_up(self, keyframe: Frame, pose: Pose) -> Frame:
        up = tracked if (tracked := self.tracking.poses.up).is_levelled else self._up
        return replace(keyframe, up=up.turned(pose.T))

    def _checkpoint(self) -> Callable[[], None]:
        """Returns a function that records the present progress, once the map has caught up."""
        stamps_ns, self._unmarked_ns = self._unmarked_ns, []
        selector = pack(**self.selector.state())

        def mark() -> None:
            if stamps_ns:
                self._mapped_frames.add(stamps_ns)
                self.mapper.map.file.put_metadata("selector", selector)

        return mark

    def _is_new(self, frame: Frame, pose: Pose | None) -> bool:
        """Returns False for a frame that an earlier run has mapped, but still looks for jumps."""
        self._mapped_frames.notice(frame)
        if pose is not None and self._poses_are_given:
            self._jumps.add(frame.stamp_ns, pose)
        if is_known := frame.stamp_ns in self._mapped_frames:
            self.meter.dropped[ALREADY_MAPPED] += 1
            if (latest := self.mapper.map.log.latest) and frame.stamp_ns <= latest.stamp_ns:
                self._jumps.take(frame.stamp_ns)
        return not is_known
