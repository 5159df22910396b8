"""Finds the keyframe that shows an object, also after its best one has been culled."""

from collections.abc import Iterable

import numpy as np

from pvmap.geometry.poses import Pose, transform
from pvmap.mapping.layers.objects.records import MapObject, OrientedBox, Point
from pvmap.mapping.store.keyframe import Keyframe

CANDIDATES = 200  # the nearest keyframes
NEARLY = 0.85
HIDDEN_M = 0.3  # what lies further behind a keyframe's coarse depth is hidden from it


class Viewpoints:
    """The keyframes of a map's main piece, with the poses that agree with its voxels."""

    def __init__(self, keyframes: Iterable[Keyframe]) -> None:
        self._keyframes = [keyframe for keyframe in keyframes if keyframe.in_map]
        self._rows = {keyframe.id: row for row, keyframe in enumerate(self._keyframes)}
        poses = [k.T_volume_camera if k.is_fused else k.T_map_camera for k in self._keyframes]
        self._poses = np.array(poses, float).reshape(-1, 4, 4)
        self.positions = self._poses[:, :3, 3]

    def __len__(self) -> int:
        return len(self._keyframes)

    def pose(self, id: int) -> Pose | None:
        """Returns T_map_camera of a keyframe, if the map still has it."""
        return self._poses[self._rows[id]] if id in self._rows else None

    def around(self, point: Point, witness: int | None, count: int) -> dict[int, Pose]:
        """Returns by id the keyframes near a point, those that show it first.

        They are ordered by their distance in time from the witness, or else from the point.
        """
        if not self:
            return {}
        rows = self._nearest(box := OrientedBox(centre=point, size=(HIDDEN_M,) * 3))
        ids = np.array([self._keyframes[row].id for row in rows])
        apart = np.arange(len(ids)) if witness is None else np.abs(ids - witness)
        is_blind = (self._points_shown(box, rows) == 0) & (ids != witness)
        return {int(ids[i]): self._poses[rows[i]] for i in np.lexsort((apart, is_blind))[:count]}

    def of(self, thing: MapObject) -> tuple[int, Pose]:
        """Returns the id and T_map_camera of the object's keyframe, or of the best that is kept."""
        if (row := self._rows.get(thing.keyframe)) is None:
            rows = self._nearest(thing.box)
            # Of those that show as much, the nearest in time is likeliest to show the same thing.
            apart = [abs(self._keyframes[row].id - thing.keyframe) for row in rows]
            row = int(rows[np.lexsort((np.array(apart), -self._points_shown(thing.box, rows)))[0]])
        return self._keyframes[row].id, self._poses[row]

    def several_of(self, thing: MapObject, count: int) -> list[tuple[int, Pose]]:
        """Returns its best keyframe, and the nearest others that show nearly as much as any."""
        (best, pose), rows = self.of(thing), self._nearest(thing.box)
        shown = self._points_shown(thing.box, rows)
        rows = rows[(shown > 0) & (shown >= NEARLY * shown.max())]
        others = {self._keyframes[row].id: self._poses[row] for row in rows}
        return list(({best: pose} | others).items())[:count]

    def _nearest(self, box: OrientedBox) -> np.ndarray:
        distances_m = np.linalg.norm(self.positions - box.centre, axis=1)
        return np.argsort(distances_m, kind="stable")[:CANDIDATES]

    def _points_shown(self, box: OrientedBox, rows: np.ndarray) -> np.ndarray:
        """Counts the points, spread over a box, that each of these keyframes sees."""
        spread = (np.indices((3, 3, 3)).reshape(3, -1).T - 1) / 3
        points, poses = transform(box.pose, spread * box.size), self._poses[rows]
        x, y, z = np.moveaxis((points - poses[:, None, :3, 3]) @ poses[:, :3, :3], -1, 0)
        keyframes = [self._keyframes[row] for row in rows]
        left, right, top, bottom, _ = np.array([k.frustum for k in keyframes]).T[..., None]
        depths_m = np.array([keyframe.thumbnail_mm for keyframe in keyframes]) / 1000
        with np.errstate(divide="ignore", invalid="ignore"):  # format 1 has no frustums
            u, v = (x / z - left) / (right - left), (y / z - top) / (bottom - top)
        is_inside = (z > 0) & (u >= 0) & (u < 1) & (v >= 0) & (v < 1)
        v, u = (np.where(is_inside, [v, u], 0).T * depths_m.shape[1:]).T.astype(int)
        seen_m = depths_m[np.arange(len(rows))[:, None], v, u]
        return (is_inside & (z < seen_m + HIDDEN_M)).sum(axis=1)
