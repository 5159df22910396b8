"""Making the grid anew from the keyframes, one at a time, once their poses have been corrected."""

from pvmap.geometry.poses import Pose
from pvmap.mapping.grid import Grid
from pvmap.mapping.keyframe_log import KeyframeLog


class Rebuild:
    def __init__(self, grid: Grid, log: KeyframeLog) -> None:
        self.grid, self._log = grid, log
        self.poses: dict[int, Pose] = {}  # at which it has taken in each keyframe
        self._next_id = 0

    def step(self) -> bool:
        """False once it has caught up, also with the keyframes that came meanwhile."""
        latest = self._log.latest
        while latest and self._next_id <= latest.id:
            keyframe = self._log.keyframes.get(self._next_id)
            self._next_id += 1
            if keyframe and keyframe.in_map:
                self.grid.fuse(self._log.observation(keyframe.id), keyframe)
                self.poses[keyframe.id] = keyframe.T_map_camera
                return True
        return False
