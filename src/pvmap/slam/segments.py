"""Trajectory segments, which attach odometry to anchors so that it follows their corrections."""

from typing import NamedTuple

import numpy as np

from pvmap.geometry.corrections import Corrections
from pvmap.geometry.poses import Pose
from pvmap.slam.frontend.atlas import Atlas

NEGLIGIBLE = 0.005  # metres or radians


class Segment(NamedTuple):
    """A stretch of the trajectory with one reference anchor, and the camera's pose at its start."""

    stamp_ns: int
    anchor: int
    T_odom_camera: Pose
    T_anchor_camera: Pose

    def T_map_odom(self, atlas: Atlas) -> Pose:
        return atlas.poses[self.anchor] @ self.T_anchor_camera @ np.linalg.inv(self.T_odom_camera)


def corrections_from(segments: list[Segment], atlas: Atlas) -> Corrections:
    """Returns the corrections from odom to map that the anchors' present poses imply.

    Each anchor's first segment gives an entry, and later ones only where the correction changes.
    """
    if not segments:
        return Corrections()
    stamps_ns, anchors, in_odom, from_anchor = map(np.array, zip(*segments, strict=True))
    in_map, pieces = atlas.poses[anchors] @ from_anchor, atlas.piece_numbers()[anchors]
    predicted = in_map[:-1] @ np.linalg.inv(in_odom[:-1]) @ in_odom[1:]
    residuals = np.abs(predicted - in_map[1:]).max(axis=(1, 2)) + np.abs(np.diff(pieces))
    kept = np.diff(np.cumsum([0, *residuals]) // NEGLIGIBLE, prepend=-1) > 0
    kept[np.unique(anchors, return_index=True)[1]] = True
    return Corrections(stamps_ns[kept], in_odom[kept], in_map[kept], pieces[kept])
