"""Where a map's keyframes look, and what kinds of room they see there."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from pvmap.mapping.layers.objects.best_view import Viewpoints
from pvmap.mapping.layers.objects.records import MapObject
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.semantics.room_kinds import ROOM_KINDS

BEFORE_M = 0.15  # a surface counts so far in front of itself, and a wall thus in the right room


class Sights(NamedTuple):
    """The points that views show."""

    points: np.ndarray
    views: np.ndarray  # for each point, a row of `Views`
    shares: np.ndarray  # of its view's picture

    def where(self, is_wanted: np.ndarray) -> "Sights":
        return Sights(*(column[is_wanted] for column in self))


class Views(Viewpoints):
    """Viewpoints with their keyframes' ids, and the probability of each kind of room in them."""

    def __init__(self, keyframes: Iterable[Keyframe], kinds: Mapping[int, np.ndarray]) -> None:
        """`kinds` has, by id, those that were found after their keyframes were made."""
        super().__init__(keyframes)
        self.ids, self._added = list(self._rows), kinds

    def kinds(self) -> np.ndarray:
        """Returns each view's probabilities of ROOM_KINDS, or zeros if it has none."""
        unknown = np.zeros(len(ROOM_KINDS))
        rows = [
            self._added.get(k.id, unknown) if k.room_kinds is None else k.room_kinds
            for k in self._keyframes
        ]
        return np.reshape(rows, (-1, len(ROOM_KINDS)))

    def sights(self) -> Sights:
        """Returns a point for each pixel of the keyframes' depth thumbnails."""
        depths_m = np.array([k.thumbnail_mm for k in self._keyframes], np.float32) / 1000
        views, rows, columns = np.nonzero(depths_m)
        left, right, top, bottom, _ = np.array([k.frustum for k in self._keyframes])[views].T
        x = left + (columns + 0.5) / depths_m.shape[2] * (right - left)
        y = top + (rows + 0.5) / depths_m.shape[1] * (bottom - top)
        z = (depths_m[views, rows, columns] - BEFORE_M).clip(0)
        points = self.positions[views]
        for axis, lengths_m in enumerate((x * z, y * z, z)):
            points += self._poses[views, :3, axis] * lengths_m[:, None]
        return Sights(points, views, np.full(len(views), 1 / depths_m[0].size))

    def fronts(self, things: Iterable[MapObject]) -> np.ndarray:
        """Returns each object's centre, moved a little towards the camera that shows it best."""
        ends = [(thing.box.centre, self.of(thing)[1][:3, 3]) for thing in things]
        centres, cameras = np.array(ends).reshape(-1, 2, 3).swapaxes(0, 1)
        ways = (cameras - centres) * (1, 1, 0)
        return centres + ways * BEFORE_M / np.linalg.norm(ways, axis=1)[:, None].clip(BEFORE_M)
