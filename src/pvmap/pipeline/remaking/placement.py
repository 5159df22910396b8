"""Where the keyframes of a source lie in the new map, and with them all that it holds."""

from bisect import bisect_left
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from pvmap.geometry.poses import Pose, transform
from pvmap.geometry.trajectory import Trajectory
from pvmap.mapping.layers.objects.records import MapObject, Objects, rounded
from pvmap.mapping.sessions.trajectories import Places, carried_along, noted_places
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.pipeline import outputs
from pvmap.pipeline.remaking.source import Source


class Placement:
    """A source, and the new map's keyframe for each of its own, by their ids in the source."""

    def __init__(self, source: Source, keyframes: Mapping[int, Keyframe]) -> None:
        self.source, self.keyframes, self._ids = source, keyframes, list(source.keyframes)
        fused = [each for each in source.keyframes.values() if each.is_fused]
        self._before = np.array([each.T_volume_camera for each in fused])
        self._after = np.array([keyframes[each.id].T_map_camera for each in fused])

    @property
    def latest_id(self) -> int:
        """The new id of the source's newest keyframe, which ranks the sources by age."""
        return max(each.id for each in self.keyframes.values() if not each.is_dropped)

    def new_id(self, id: int) -> int:
        """Returns a keyframe's new id or, if the source has culled it, that of the next."""
        return self.keyframes[self._ids[min(bisect_left(self._ids, id), len(self._ids) - 1)]].id

    def to_new(self, points: np.ndarray) -> np.ndarray:
        """Moves some points that lie together from the source's frame to the new map's."""
        return transform(_move_near(points, self._before, self._after), points)

    def to_source(self, points: np.ndarray) -> np.ndarray:
        return transform(_move_near(points, self._after, self._before), points)

    @cached_property
    def objects(self) -> Objects:
        """The source's objects, in the new map's frame."""
        objects = self.source.stored.object_list()
        return objects.replaced(map(self._moved, objects.all))

    def trajectories(self) -> dict[int, Trajectory]:
        """Returns the source's trajectories, by the new map's pieces.

        A run that was killed, or still goes on, has written none. Its keyframes stand in for it.
        """
        source = self.source
        before = noted_places(source.file) or Places.of(source.keyframes.values())
        pieces = np.unique(before.pieces).tolist()
        written = outputs.read_trajectories(source.folder, pieces) if source.folder else {}
        moved = carried_along(written, before, self.keyframes)
        lines = {piece: [*zip(t.stamps_ns, t.poses, strict=True)] for piece, t in moved.items()}
        stamps_ns = {stamp_ns for path in moved.values() for stamp_ns in path.stamps_ns}
        for each in self.keyframes.values():
            if not (each.stamp_ns in stamps_ns or each.is_dropped):
                lines.setdefault(each.piece, []).append((each.stamp_ns, each.T_map_camera))
        return {piece: Trajectory.of_lines(each) for piece, each in lines.items()}

    def _moved(self, thing: MapObject) -> MapObject:
        move = _move_near(thing.corners, self._before, self._after)
        if np.allclose(move[:3, :3], np.eye(3), atol=0.01):
            return thing.moved(move)
        corners = (thing := thing.moved(move)).box.corners  # its extent along the axes has changed
        extent = {"centre": thing.box.centre, "size": rounded(np.ptp(corners, axis=0))}
        return thing.model_copy(update=extent)


def _move_near(points: np.ndarray, before: np.ndarray, after: np.ndarray) -> Pose:
    """Returns the move of the camera that was nearest to the points."""
    row = np.linalg.norm(before[:, :3, 3] - points.mean(axis=0), axis=1).argmin()
    return after[row] @ np.linalg.inv(before[row])
