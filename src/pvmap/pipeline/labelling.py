"""The labelling stage: the network where it is needed, and label propagation elsewhere.

`pvmap map` and the segmenter's node both run this one class.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial

from pvmap.common.meter import Meter
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose
from pvmap.geometry.up import degrees_between
from pvmap.keyframes.propagation import Propagation, Propagator, Source
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.semantics.labelled_frame import LabelledFrame
from pvmap.settings import SegmenterSettings

SAME_UP_DEGREES = 10
NICENESS = 5  # of its threads, as tracking cannot be shared among cores and so must not wait

Labels = Callable[[], LabelledFrame]  # returns a keyframe's labels, and may wait for them


class Labeller:
    """Starts the labelling of keyframes. Which ones the network gets depends on geometry alone."""

    def __init__(self, segmenter: Segmenter, settings: SegmenterSettings, meter: Meter) -> None:
        self._segmenter, self._label_all, self._meter = segmenter, settings.label_all, meter
        self._threads = ThreadPoolExecutor(segmenter.concurrency, "labelling", os.nice, (NICENESS,))
        self._propagator = Propagator()
        self._previews: dict[int, tuple[Frame, Labels]] = {}

    def start(self, keyframe: Frame, pose: Pose | None) -> Labels:
        """Returns a keyframe's labels. Without a pose, the network gives them."""
        labels = self._previewed(keyframe)
        if pose is None or self._label_all or self._segmenter.device.name != "cpu":
            return labels or self._by_network(keyframe)
        if not labels and (plan := self._propagator.propagation(keyframe, pose)):
            return cache(partial(self._propagate, plan))
        labels = labels or self._by_network(keyframe)
        self._propagator.add(Source(keyframe, pose, labels))
        return labels

    def preview(self, keyframe: Frame) -> Labels:
        """Labels a keyframe whose up is not sure yet. `start` uses that, unless up has changed."""
        if keyframe.stamp_ns not in self._previews:
            self._previews[keyframe.stamp_ns] = keyframe, self._by_network(keyframe)
        return self._previews[keyframe.stamp_ns][1]

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _previewed(self, keyframe: Frame) -> Labels | None:
        if not (preview := self._previews.pop(keyframe.stamp_ns, None)):
            return None
        (early, labels), up = preview, keyframe.up
        if early.up and up and degrees_between(early.up.direction, up.direction) < SAME_UP_DEGREES:
            return lambda: replace(labels(), frame=keyframe)
        return None

    def _by_network(self, keyframe: Frame) -> Labels:
        self._meter.counts["segmented"] += 1
        return self._threads.submit(self._segment, keyframe).result

    def _segment(self, keyframe: Frame) -> LabelledFrame:
        with self._meter.timing("segment"):
            return self._segmenter.segment(keyframe)

    def _propagate(self, plan: Propagation) -> LabelledFrame:
        for source in plan.sources:
            source.labelled()  # waiting is not this stage's time
        with self._meter.timing("propagate"):
            return plan.labelled()
