"""Where RViz's camera stands, so that it sees the whole map from its most telling side."""

from typing import NamedTuple, Self

import numpy as np

from pvmap.export.dolls_house import along_the_walls
from pvmap.export.splatting import looking
from pvmap.export.surfels import Surfels

ELEVATION, DISTANCE_M, ASPECT = 0.9, 10.0, 1.35  # which pvmap.rviz must fit
RAISED = 0.2  # RViz's follower looks past its target, by this share of the distance
EDGES = np.array([ASPECT, 1]) / 2  # of the window, from its middle, in its height
SLOPES = 2 * np.tan(np.radians(45 / 2)) * EDGES  # of the rays through them
FILLED, FILLED_IF_GROWING, TOO_EMPTY = 0.88, 0.72, 0.55  # of the window
MIN_DISTANCE_M, STRAY_PERCENT = 4.0, 0.2
OFF_THE_WALLS = np.radians([-20, 20])
WORTH_A_TURN = 1.4  # another side must show so much more, as a view that turns is confusing


class Perspective(NamedTuple):
    """A camera that faces the azimuth and looks down, in the map's frame."""

    azimuth: float
    eye: np.ndarray

    @classmethod
    def following(cls, target: np.ndarray, azimuth: float = 0.0) -> Self:
        """Returns the perspective that RViz takes when it follows a frame with this pose."""
        return cls(azimuth, target - cls(azimuth, np.zeros(3)).target)

    @classmethod
    def fitted(cls, points: np.ndarray, azimuth: float, filled: float = FILLED) -> Self:
        """Returns the nearest perspective in which the points fill that share of the window."""
        rotation, slopes = looking(azimuth, ELEVATION), filled * SLOPES
        turned = points @ rotation.T
        low, high = (
            np.percentile(side * turned[:, :2] - slopes * turned[:, 2:], 100 - STRAY_PERCENT, 0)
            for side in (-1, 1)
        )
        back_m = max(*(low + high) / (2 * slopes), MIN_DISTANCE_M - turned[:, 2].mean())
        return cls(azimuth, np.append((high - low) / 2, -back_m) @ rotation)

    @property
    def rotation(self) -> np.ndarray:
        """Its rows point right, down and ahead."""
        return looking(self.azimuth, ELEVATION)

    @property
    def target(self) -> np.ndarray:
        """The origin of the frame that RViz must follow to take this perspective."""
        return self.eye + DISTANCE_M * np.array([0, RAISED, 1]) @ self.rotation

    def project(self, points: np.ndarray) -> np.ndarray:
        """Returns each point's place from the middle, in window heights, and its depth."""
        turned = (points - self.eye) @ self.rotation.T
        depths_m = np.maximum(turned[..., 2:], 1e-3)
        return np.concatenate([turned[..., :2] / window_height_m(depths_m), depths_m], axis=-1)

    def updated(self, points: np.ndarray, azimuth: float) -> Self:
        """Returns this perspective while it suits the points, so that the view seldom jumps."""
        seen, closest = self.project(points), self.fitted(points, azimuth)
        reach = np.percentile(np.abs(seen[:, :2]) / EDGES, 100 - STRAY_PERCENT, 0)
        share = closest.project(points)[:, 2].mean() / seen[:, 2].mean()
        if azimuth != self.azimuth or share < TOO_EMPTY:
            return closest
        return self if reach.max() < 1 else self.fitted(points, azimuth, FILLED_IF_GROWING)


def must_see(surfels: Surfels, camera: np.ndarray) -> np.ndarray:
    """Returns some of the points, and the camera so often that it never counts as a stray."""
    points = surfels.sample().points
    return np.vstack([points, np.tile(camera, (int(len(points) * STRAY_PERCENT / 50) + 2, 1))])


def window_height_m(depth_m: np.ndarray) -> np.ndarray:
    return 2 * SLOPES[1] * depth_m


def best_azimuth(surfels: Surfels, before: float | None) -> float:
    """Returns the side from which the most surface shows, unless the one before is near to it."""

    def shown(azimuth: float) -> float:
        view = Perspective.fitted(surfels.points, azimuth)
        facing = np.maximum(-surfels.normals @ view.rotation[2], 0.01).sum()
        return float(facing / view.project(surfels.points)[:, 2].mean())

    sides = along_the_walls(surfels) + np.arange(4) * np.pi / 2
    best = max(np.add.outer(sides, OFF_THE_WALLS).ravel().tolist(), key=shown)
    return best if before is None or shown(best) > WORTH_A_TURN * shown(before) else before
