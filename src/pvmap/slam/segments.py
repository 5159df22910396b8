"""Trajectory segments, which attach odometry to anchors so that it follows their corrections."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from pvmap.geometry.corrections import Corrections
from pvmap.geometry.poses import Pose, displacements_m
from pvmap.slam.frontend.atlas import Atlas

NEGLIGIBLE = 0.005  # metres or radians
ALL_KEPT = 4000  # segments; of older ones, only those that tell something new are kept
SAME_CORRECTION_M = 0.02
LATEST = 64  # segments: enough to reach back to any keyframe that is still on its way to the map


class Segment(NamedTuple):
    """A stretch of the trajectory with one reference anchor, and the camera's pose at its start."""

    stamp_ns: int
    anchor: int
    T_odom_camera: Pose
    T_anchor_camera: Pose

    def T_map_odom(self, atlas: Atlas) -> Pose:
        return atlas.poses[self.anchor] @ self.T_anchor_camera @ np.linalg.inv(self.T_odom_camera)


class Segments:
    """A run's segments, oldest first. Their number follows the space covered, not the time."""

    def __init__(self) -> None:
        self._old, self._recent = list[Segment](), deque[Segment]()
        self._old_anchors: set[int] = set()

    def __bool__(self) -> bool:
        return bool(self._recent)

    def __iter__(self) -> Iterator[Segment]:
        return chain(self._old, self._recent)

    @property
    def last(self) -> Segment:
        return self._recent[-1]

    def add(self, segment: Segment, atlas: Atlas) -> None:
        """Appends a segment, in place of all that do not start before it."""
        for kept in self._recent, self._old:
            while kept and kept[-1].stamp_ns >= segment.stamp_ns:
                self._old_anchors.discard(kept.pop().anchor)
        self._recent.append(segment)
        if len(self._recent) > ALL_KEPT and self._is_news(oldest := self._recent.popleft(), atlas):
            self._old.append(oldest)
            self._old_anchors.add(oldest.anchor)

    def extend_last_back(self, stamp_ns: int) -> None:
        """Gives the segments since a stamp the anchor and the correction of the last one."""
        last = self.last
        T_anchor_odom = last.T_anchor_camera @ np.linalg.inv(last.T_odom_camera)
        self._recent = deque(
            each._replace(anchor=last.anchor, T_anchor_camera=T_anchor_odom @ each.T_odom_camera)
            if each.stamp_ns >= stamp_ns
            else each
            for each in self._recent
        )

    def corrections(self, atlas: Atlas) -> Corrections:
        """Returns the corrections from odom to map that the anchors' present poses imply.

        An anchor's first segment gives an entry, and later ones only where the correction changes.
        """
        if not self:
            return Corrections()
        stamps_ns, anchors, in_odom, from_anchor = map(np.array, zip(*self, strict=True))
        in_map, pieces = atlas.poses[anchors] @ from_anchor, atlas.piece_numbers()[anchors]
        predicted = in_map[:-1] @ np.linalg.inv(in_odom[:-1]) @ in_odom[1:]
        residuals = np.abs(predicted - in_map[1:]).max(axis=(1, 2)) + np.abs(np.diff(pieces))
        kept = np.diff(np.cumsum([0, *residuals]) // NEGLIGIBLE, prepend=-1) > 0
        kept[np.unique(anchors, return_index=True)[1]] = True
        kept[-1] = True
        return Corrections(stamps_ns[kept], in_odom[kept], in_map[kept], pieces[kept])

    def latest(self, atlas: Atlas) -> Corrections:
        """Returns the corrections of the last few segments, each with its anchor."""
        if not (latest := [*islice(reversed(self._recent), LATEST)][::-1]):
            return Corrections()
        stamps_ns, anchors, in_odom, from_anchor = map(np.array, zip(*latest, strict=True))
        in_map, pieces = atlas.poses[anchors] @ from_anchor, atlas.piece_numbers()[anchors]
        plain = Corrections(stamps_ns, in_odom, in_map, pieces)
        return replace(plain, nodes=anchors, T_node_camera=from_anchor)

    def _is_news(self, segment: Segment, atlas: Atlas) -> bool:
        """Says whether a segment is its anchor's first, or changes the correction."""
        if segment.anchor not in self._old_anchors:
            return True
        before, in_odom = self._old[-1], segment.T_odom_camera
        poses = (each.T_map_odom(atlas) @ in_odom for each in (before, segment))
        is_apart = atlas.pieces[before.anchor] != atlas.pieces[segment.anchor]
        return bool(is_apart or displacements_m(*poses) > SAME_CORRECTION_M)
