"""Hangs a place on keyframes, so that it moves with the map."""

from collections.abc import Callable
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from pvmap.geometry.poses import Pose, transform
from pvmap.mapping.layers.objects.best_view import Viewpoints
from pvmap.mapping.layers.objects.records import Point, rounded

KEYFRAMES = 8  # as some may be culled or dropped

Poses = Callable[[int], Pose | None]  # T_map_camera by keyframe, if that is in the volume


class Anchor(BaseModel):
    """Tells how a place has moved since then, when an edit was made."""

    model_config = ConfigDict(frozen=True)

    point: Point  # in the map as it was then
    T_now_then: list[list[float]]  # as last known
    T_camera_then: dict[int, list[list[float]]]  # by keyframe; the first that is kept counts

    @classmethod
    def at(
        cls, point: Point, views: Viewpoints, witness: int | None, T_now_then: Pose | None = None
    ) -> Self:
        """Hangs a point on the keyframe that has measured it, if any, and on others nearby."""
        move = np.eye(4) if T_now_then is None else T_now_then
        cameras = views.around(rounded(transform(move, np.array(point))), witness, KEYFRAMES)
        hung = {id: (np.linalg.inv(pose) @ move).tolist() for id, pose in cameras.items()}
        return cls(point=point, T_now_then=move.tolist(), T_camera_then=hung)

    def move(self, poses: Poses) -> Pose:
        """Returns T_now_then."""
        for id, T_camera_then in self.T_camera_then.items():
            if (pose := poses(id)) is not None:
                return pose @ np.array(T_camera_then)
        return np.array(self.T_now_then)

    def place(self, poses: Poses) -> np.ndarray:
        """Returns where the point is now."""
        return transform(self.move(poses), np.array(self.point))

    def is_current(self, poses: Poses) -> bool:
        """Whether it has all its keyframes, and knows where they have taken it."""
        kept = sum(poses(id) is not None for id in self.T_camera_then)
        return kept == KEYFRAMES and np.allclose(self.move(poses), self.T_now_then)

    def rehung(self, views: Viewpoints, poses: Poses) -> Self:
        """Returns the same place, hung on these views."""
        return self.at(self.point, views, next(iter(self.T_camera_then), None), self.move(poses))
