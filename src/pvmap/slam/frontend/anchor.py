"""A keyframe of the tracker: a view that later views are aligned to."""

from dataclasses import dataclass

import cv2
import numpy as np

from pvmap.geometry.poses import Pose, transform
from pvmap.slam.frontend.features import Features
from pvmap.slam.frontend.surfels import Surfels, pick_surfels
from pvmap.slam.frontend.view import LEVELS, View

THINNING = 4
CLEARLY_IN_FRONT = 0.9  # of the depth that was measured along the same ray


@dataclass(frozen=True, eq=False)
class Anchor:
    """All of it is in its own camera's frame, and so follows when its pose is corrected."""

    pyramid: list[Surfels]
    features: Features
    range_m: float  # the median depth
    free_m: np.ndarray  # a coarse image of how far each ray was seen to be empty
    free_pinhole: np.ndarray

    @classmethod
    def of(cls, view: View, earlier: list[tuple["Anchor", Pose]]) -> "Anchor":
        """Leaves out what stands where earlier anchors (with T_anchor_camera) saw nothing: it
        has moved there, and will move on."""
        pyramid = [pick_surfels(view, level) for level in range(LEVELS)]
        for anchor, pose in earlier:
            pyramid = [s.without(anchor.saw_through(transform(pose, s.points))) for s in pyramid]
        nearest = cv2.erode(view.depth, np.ones((2 * THINNING + 1,) * 2))
        return cls(
            pyramid,
            view.features,
            view.range_m,
            nearest[::THINNING, ::THINNING].astype(np.float16),
            view.depth_pinhole / THINNING,
        )

    def saw_through(self, points: np.ndarray) -> np.ndarray:
        ahead = np.maximum(points[:, 2], 1e-6)
        pixels = points[:, :2] / ahead[:, None] * self.free_pinhole[:2] + self.free_pinhole[2:]
        u, v = (pixels + 1.5).clip(0, np.add(self.free_m.shape[::-1], 1)).astype(int).T
        return ahead < CLEARLY_IN_FRONT * np.pad(self.free_m, 1)[v, u]
