"""Measures, on depth thumbnails, how much of what a keyframe shows is shown by others too."""

from collections.abc import Sequence

import numpy as np

from pvmap.common.compiling import jit
from pvmap.mapping.store.keyframe import Keyframe

CLEARING_VIEWS = 2  # it takes two views to clear what an older one shows
ALONG_RAYS = (1.0, 0.75, 0.5)  # the surface, and the free space before it
NEAR_M, FURTHER = 2.0, 1.5  # a view from within this, or so many times as far, is as good
NOISE_M, NOISE_SHARE = 0.03, 0.02


class Cover:
    """Some keyframes, each of which can be compared with the rest."""

    def __init__(self, keyframes: Sequence[Keyframe]) -> None:
        self._ids = np.array([keyframe.id for keyframe in keyframes])
        self._poses = np.array([keyframe.T_map_camera for keyframe in keyframes], float)
        self._frustums = np.array([keyframe.frustum for keyframe in keyframes], float)
        self._depths_m = np.array([keyframe.thumbnail_mm for keyframe in keyframes]) / 1000

    def remove(self, keyframe: Keyframe) -> None:
        self._depths_m[self._ids == keyframe.id] = 0

    def share_lost(self, keyframe: Keyframe, at_most: float = 1.0) -> float:
        """Returns the share of its rays that would lack cover without it, up to about `at_most`.

        Two newer keyframes must see, or see through, each ray's free space and its end. One older
        keyframe must see the end too, in case the newer ones are dropped.
        """
        ages = np.sign(self._ids - keyframe.id)
        older, (own,), newer = (np.flatnonzero(ages == age) for age in (-1, 0, 1))
        return _share_lost(
            int(own), at_most, older, newer, self._poses, self._frustums, self._depths_m
        )


@jit(error_model="numpy")
def _share_lost(
    own: int,
    at_most: float,
    older: np.ndarray,
    newer: np.ndarray,
    poses: np.ndarray,
    frustums: np.ndarray,
    depths_m: np.ndarray,
) -> float:
    (left, right, top, bottom, far_m), (height, width) = frustums[own], depths_m[own].shape
    T, point, rays, lost = poses[own], np.empty(3), np.argwhere(depths_m[own]), 0
    for v, u in rays[::-1]:  # from the bottom, which is nearest and so seen by the fewest
        if lost >= at_most * len(rays):
            break
        x, y = left + (u + 0.5) / width * (right - left), top + (v + 0.5) / height * (bottom - top)
        for share in ALONG_RAYS:
            z = share * min(depths_m[own, v, u], far_m)
            for axis in range(3):
                point[axis] = T[axis, 3] + z * (T[axis, 0] * x + T[axis, 1] * y + T[axis, 2])
            within_m = max(NEAR_M, FURTHER * z)
            if not _is_seen(point, within_m, newer, CLEARING_VIEWS, poses, frustums, depths_m) or (
                share == 1 and not _is_seen(point, np.inf, older, 1, poses, frustums, depths_m)
            ):
                lost += 1
                break
    return lost / len(rays) if len(rays) else 1.0


@jit(inline="always", error_model="numpy")
def _is_seen(
    point: np.ndarray,
    within_m: float,
    rows: np.ndarray,
    wanted: int,
    poses: np.ndarray,
    frustums: np.ndarray,
    depths_m: np.ndarray,
) -> bool:
    """Tells whether the rays of so many of these views reach a point, from near enough."""
    _, height, width = depths_m.shape
    for k in rows:
        a, b, c = point[0] - poses[k, 0, 3], point[1] - poses[k, 1, 3], point[2] - poses[k, 2, 3]
        z = a * poses[k, 0, 2] + b * poses[k, 1, 2] + c * poses[k, 2, 2]
        reach_m = (1 - NOISE_SHARE) * z - NOISE_M
        if not (0 < z < within_m and reach_m < frustums[k, 4]):
            continue
        x = (a * poses[k, 0, 0] + b * poses[k, 1, 0] + c * poses[k, 2, 0]) / z
        y = (a * poses[k, 0, 1] + b * poses[k, 1, 1] + c * poses[k, 2, 1]) / z
        u = width * (x - frustums[k, 0]) / (frustums[k, 1] - frustums[k, 0])
        v = height * (y - frustums[k, 2]) / (frustums[k, 3] - frustums[k, 2])
        if 0 <= u < width and 0 <= v < height:
            # A slanted surface lies between the depths of the pixels around the point.
            i, j = min(max(int(v - 0.5), 0), height - 2), min(max(int(u - 0.5), 0), width - 2)
            above = max(depths_m[k, i, j], depths_m[k, i, j + 1])
            wanted -= max(above, depths_m[k, i + 1, j], depths_m[k, i + 1, j + 1]) > max(reach_m, 0)
            if not wanted:
                return True
    return False
