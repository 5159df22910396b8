"""Anchors, which are SLAM's own keyframes."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from pvmap.geometry.poses import Pose, transform
from pvmap.slam.frontend.features import Features
from pvmap.slam.frontend.surfels import Surfels, pick_surfels
from pvmap.slam.frontend.view import LEVELS, View

STRIDE = 4
CLEARLY_IN_FRONT = 0.9  # of the depth that was measured along the same ray


@dataclass(frozen=True, eq=False)
class Anchor:
    """A keyframe of SLAM: a view that later views are aligned to, and a node of the pose graph.

    The keyframes that are labelled and fused into the map are chosen apart from these. All of an
    anchor is in its own camera's frame, so a loop closure only has to change its pose.
    """

    pyramid: list[Surfels]
    features: Features
    range_m: float  # the median depth
    free_m: np.ndarray  # a coarse image of how far each ray was seen to be empty
    free_pinhole: np.ndarray  # fx, fy, cx, cy of that image

    @classmethod
    def of(cls, view: View, earlier: Sequence[tuple["Anchor", Pose]] = ()) -> "Anchor":
        """Makes an anchor from a view, given earlier anchors and T_anchor_camera for each.

        Surfels in space that those saw empty are left out, since they belong to moving things.
        """
        pyramid = [pick_surfels(view, level) for level in range(LEVELS)]
        for anchor, pose in earlier:
            pyramid = [s.without(anchor.saw_through(transform(pose, s.points))) for s in pyramid]
        nearest = cv2.erode(view.depth, np.ones((2 * STRIDE + 1,) * 2))
        free_m = nearest[::STRIDE, ::STRIDE].astype(np.float16)
        return cls(pyramid, view.features, view.range_m, free_m, view.depth_pinhole / STRIDE)

    def saw_through(self, points: np.ndarray) -> np.ndarray:
        """Returns a mask of the points, in this anchor's frame, that lie in space it saw empty."""
        ahead = np.maximum(points[:, 2], 1e-6)
        pixels = points[:, :2] / ahead[:, None] * self.free_pinhole[:2] + self.free_pinhole[2:]
        u, v = (pixels + 1.5).clip(0, np.add(self.free_m.shape[::-1], 1)).astype(int).T
        return ahead < CLEARLY_IN_FRONT * np.pad(self.free_m, 1)[v, u]
