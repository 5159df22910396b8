"""RGB-D odometry: each frame is aligned, in depth and contrast, to the nearest earlier views."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import attrgetter

import numpy as np

from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose, interpolate, motion_between
from pvmap.geometry.surface import levelling_rotation, surface_normals, up_direction
from pvmap.slam.alignment import Alignment, align
from pvmap.slam.features import relative_pose
from pvmap.slam.local_map import Anchor, LocalMap, surfels_in_odom
from pvmap.slam.view import View

MIN_AGREEMENT = 0.35
CONVINCING_AGREEMENT = 0.55
SAME_PLACE_M = 0.05
SAME_PLACE_DEGREES = 3.0
MAX_STEPS_AHEAD = 2  # further on, the last velocity says little
ANCHORS_MATCHED = 2
NEW_ANCHOR_VIEW_CHANGE = 0.2
NEW_ANCHOR_OVERLAP = 0.6
LEVELLING_POINTS = 5000


class Odometry:
    """The odom frame has its origin at the first tracked camera, and z up."""

    def __init__(self) -> None:
        self.covariance = np.zeros((6, 6))  # of the last pose: xyz, then rotation; odom frame
        self._map = LocalMap()
        self._recent: deque[tuple[int, Pose]] = deque(maxlen=2)
        _load_kernels()

    def track(self, frame: Frame) -> Pose | None:
        """T_odom_camera of the optical frame, or None if the frame does not show where it is."""
        view = View(frame)
        if not view.depth.any():
            return None
        found = self._locate(view) if self._recent else _first_alignment(view)
        if found is None:
            return None
        pose = found.T_odom_camera
        if not self._recent or self._shows_new_ground(found):
            self._map.add(Anchor.of(view, pose))
        self._map.keep_longest(self._map.near(pose))
        self._recent.append((frame.stamp_ns, pose))
        self.covariance = found.covariance
        return pose.copy()

    def _locate(self, view: View) -> Alignment | None:
        return self._best_alignment(view, self._guesses_nearby(view)) or self._best_alignment(
            view, _guesses_from_features(view, self._map.resembling(view))
        )

    def _best_alignment(self, view: View, guesses: Iterable[Pose]) -> Alignment | None:
        """Try guesses until one is confirmed. From far away, a view can slide along a table or
        a wall into a pose that is wrong and still fits well."""
        fits: list[Alignment] = []
        for guess in guesses:
            found = align(surfels_in_odom(self._map.near(guess)), view, guess)
            if found is None or found.agreement < MIN_AGREEMENT:
                continue
            pose = found.T_odom_camera
            foreseen = found.agreement > CONVINCING_AGREEMENT and _same_place(pose, guess)
            repeated = any(_same_place(pose, fit.T_odom_camera) for fit in fits)
            if foreseen or repeated:
                return max([*fits, found], key=attrgetter("agreement"))
            fits.append(found)
        convincing = [fit for fit in fits if fit.agreement > CONVINCING_AGREEMENT]
        return max(convincing, key=attrgetter("agreement"), default=None)

    def _guesses_nearby(self, view: View) -> Iterator[Pose]:
        (before_ns, before), (last_ns, last) = self._recent[0], self._recent[-1]
        steps_ahead = (view.frame.stamp_ns - last_ns) / max(last_ns - before_ns, 1)
        predicted = interpolate(before, last, 1 + np.clip(steps_ahead, 0, MAX_STEPS_AHEAD))
        yield predicted
        yield from _guesses_from_features(view, self._map.near(last))
        if not _same_place(last, predicted):
            yield last

    def _shows_new_ground(self, found: Alignment) -> bool:
        view_change = self._map.view_changes(found.T_odom_camera).min()
        return view_change > NEW_ANCHOR_VIEW_CHANGE or found.overlap < NEW_ANCHOR_OVERLAP


def _guesses_from_features(view: View, anchors: list[Anchor]) -> Iterator[Pose]:
    for anchor in anchors[:ANCHORS_MATCHED]:
        T_anchor_camera = relative_pose(view.features, anchor.features)
        if T_anchor_camera is not None:
            yield anchor.T_odom_camera @ T_anchor_camera


def _same_place(first: Pose, second: Pose) -> bool:
    distance_m, turn_degrees = motion_between(first, second)
    return distance_m < SAME_PLACE_M and turn_degrees < SAME_PLACE_DEGREES


def _first_alignment(view: View) -> Alignment | None:
    """The level pose at the origin, unless the view is too plain to track later frames against."""
    normals = surface_normals(view.frame.shrunk(LEVELLING_POINTS, LEVELLING_POINTS).points)
    pose = np.eye(4)
    pose[:3, :3] = levelling_rotation(up_direction(normals))
    found = align(surfels_in_odom([Anchor.of(view, pose)]), view, pose)
    return replace(found, T_odom_camera=pose) if found else None


def _load_kernels() -> None:
    """Compiling takes seconds, which the first live frame must not wait for."""
    rgb, depth = np.zeros((120, 160, 3), np.uint8), np.ones((120, 160), np.float32)
    _first_alignment(View(Frame(0, rgb, depth, Camera(160, 120, 130, 130, 80, 60))))
