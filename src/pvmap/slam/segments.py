"""How the smooth path in the odom frame hangs on the anchors, and so follows their corrections."""

from typing import NamedTuple

import numpy as np

from pvmap.geometry.corrections import Corrections
from pvmap.geometry.poses import Pose
from pvmap.slam.frontend.atlas import Atlas

NEGLIGIBLE = 0.005  # metres or radians


class Segment(NamedTuple):
    """A stretch of the path with one reference anchor, and the pose at its start."""

    stamp_ns: int
    anchor: int
    T_odom_camera: Pose
    T_anchor_camera: Pose

    def T_map_odom(self, atlas: Atlas) -> Pose:
        return atlas.poses[self.anchor] @ self.T_anchor_camera @ np.linalg.inv(self.T_odom_camera)


def corrections_from(segments: list[Segment], atlas: Atlas) -> Corrections:
    """A pose for each anchor, and for later visits only where they need another correction."""
    if not segments:
        return Corrections()
    stamps_ns, anchors, in_odom, from_anchor = map(np.array, zip(*segments, strict=True))
    in_map, pieces = atlas.poses[anchors] @ from_anchor, atlas.piece_numbers()[anchors]
    foretold = in_map[:-1] @ np.linalg.inv(in_odom[:-1]) @ in_odom[1:]
    surprise = np.abs(foretold - in_map[1:]).max(axis=(1, 2)) + np.abs(np.diff(pieces))
    kept = np.diff(np.cumsum([0, *surprise]) // NEGLIGIBLE, prepend=-1) > 0
    kept[np.unique(anchors, return_index=True)[1]] = True
    return Corrections(stamps_ns[kept], in_odom[kept], in_map[kept], pieces[kept])
