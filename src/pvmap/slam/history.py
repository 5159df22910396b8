"""What SLAM has estimated so far, and the corrections that follow from it."""

from dataclasses import replace

import numpy as np

from pvmap.geometry.corrections import Corrections
from pvmap.geometry.pose_graph import PoseGraph
from pvmap.geometry.poses import Pose
from pvmap.slam.frontend.anchor import Anchor
from pvmap.slam.frontend.atlas import Atlas, Edge
from pvmap.slam.segments import Segment, Segments


class History:
    """The atlas and the trajectory's segments. Corrections are made anew only after a change."""

    def __init__(self, atlas: Atlas | None = None, stored: PoseGraph | None = None) -> None:
        """`stored` is the graph of a map from which the atlas was loaded."""
        self.atlas, self.segments = atlas or Atlas(), Segments()
        self._stored = stored or PoseGraph.empty()
        self._corrections: Corrections | None = None
        self._latest: Corrections | None = None
        self._graph: PoseGraph | None = None

    @property
    def T_map_odom(self) -> Pose:
        return self.segments.last.T_map_odom(self.atlas)

    @property
    def corrections(self) -> Corrections:
        self._corrections = self._corrections or self.segments.corrections(self.atlas)
        return self._corrections

    @property
    def latest_corrections(self) -> Corrections:
        self._graph = graph = self._graph or self.atlas.graph(self._stored)
        self._latest = self._latest or replace(self.segments.latest(self.atlas), graph=graph)
        return self._latest

    def adopt(self, atlas: Atlas) -> None:
        self.atlas, self._corrections, self._latest, self._graph = atlas, None, None, None

    def add_anchor(self, anchor: Anchor, origin: Edge | Pose) -> int:
        """Adds an anchor to the atlas, and returns its index."""
        self.atlas.add(anchor, origin)
        self.adopt(self.atlas)
        return len(self.atlas) - 1

    def start_segment(
        self, stamp_ns: int, anchor: int, in_map: Pose, in_odom: Pose, is_jump: bool
    ) -> None:
        """Hangs the trajectory on an anchor from this stamp on, given the camera's pose."""
        if is_jump or stamp_ns <= self.segments.last.stamp_ns:
            self._corrections = None  # otherwise another anchor leaves them as they are
        T_anchor_camera = np.linalg.inv(self.atlas.poses[anchor]) @ in_map
        self.segments.add(Segment(stamp_ns, anchor, in_odom, T_anchor_camera), self.atlas)
        self._latest = None
