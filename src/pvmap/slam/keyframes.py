"""The stage that decides which frames are worth labelling."""

from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose, motion_between
from pvmap.settings import KeyframeSettings

# Enough for the network and for centimetre voxels, and under 2 MB in every message.
MAX_COLOUR_PIXELS, MAX_POINTS = 960 * 540, 320 * 240


class KeyframeSelector:
    def __init__(self, settings: KeyframeSettings | None = None) -> None:
        self._settings = settings or KeyframeSettings()
        self._last_pose: Pose | None = None

    def select(self, frame: Frame, pose: Pose) -> Frame | None:
        """The frame at keyframe size, if the camera has moved or turned far enough."""
        if self._last_pose is not None:
            distance_m, turn_deg = motion_between(self._last_pose, pose)
            if (
                distance_m < self._settings.min_distance_m
                and turn_deg < self._settings.min_turn_deg
            ):
                return None
        self._last_pose = pose
        return frame.shrunk(MAX_COLOUR_PIXELS, MAX_POINTS)
