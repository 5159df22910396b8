"""The bounded set of earlier views that the camera is tracked against."""

from dataclasses import dataclass

import numpy as np

from pvmap.geometry.poses import Pose
from pvmap.slam.features import Features, likeness
from pvmap.slam.surfels import Surfels, joined, pick_surfels
from pvmap.slam.view import LEVELS, View

MAX_ANCHORS = 100
ANCHORS_IN_USE = 4


@dataclass(frozen=True, eq=False)
class Anchor:
    """A keyframe of the tracker. Its content is in its camera's frame, and follows the pose."""

    T_odom_camera: Pose
    pyramid: list[Surfels]
    features: Features
    range_m: float  # the median depth

    @classmethod
    def of(cls, view: View, T_odom_camera: Pose) -> "Anchor":
        pyramid = [pick_surfels(view, level) for level in range(LEVELS)]
        range_m = float(np.median(view.depth[view.depth > 0]))
        return cls(T_odom_camera, pyramid, view.features, range_m)


class LocalMap:
    def __init__(self) -> None:
        self.anchors: list[Anchor] = []  # the longest unused first

    def add(self, anchor: Anchor) -> None:
        self.anchors = [*self.anchors, anchor][-MAX_ANCHORS:]

    def keep_longest(self, used: list[Anchor]) -> None:
        """Put these anchors last in the queue to be forgotten."""
        self.anchors.sort(key=used.__contains__)

    def view_changes(self, T_odom_camera: Pose) -> np.ndarray:
        """For each anchor, roughly how far its scene has moved in the view, in radians."""
        poses = np.array([anchor.T_odom_camera for anchor in self.anchors])
        ranges_m = np.array([anchor.range_m for anchor in self.anchors])
        traces = np.einsum("aij,ij->a", poses[:, :3, :3], T_odom_camera[:3, :3])
        turns = np.arccos(np.clip((traces - 1) / 2, -1, 1))
        distances_m = np.linalg.norm(poses[:, :3, 3] - T_odom_camera[:3, 3], axis=1)
        return np.hypot(turns, distances_m / ranges_m)

    def near(self, T_odom_camera: Pose) -> list[Anchor]:
        """The anchors to track against, nearest first."""
        order = np.argsort(self.view_changes(T_odom_camera), kind="stable")
        return [self.anchors[index] for index in order[:ANCHORS_IN_USE]]

    def resembling(self, view: View) -> list[Anchor]:
        """All anchors, those that look most like the view first."""
        votes = likeness(view.features, [anchor.features for anchor in self.anchors])
        order = np.argsort(-votes, kind="stable")
        return [self.anchors[index] for index in order]


def surfels_in_odom(anchors: list[Anchor]) -> list[Surfels]:
    return [
        joined([anchor.pyramid[level].moved(anchor.T_odom_camera) for anchor in anchors])
        for level in range(LEVELS)
    ]
