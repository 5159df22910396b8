"""Keeps track of which way is up in SLAM's map, and turns the map when that proves wrong."""

import numpy as np

from pvmap.geometry.poses import Pose
from pvmap.geometry.surface import levelling_rotation
from pvmap.geometry.up import LEVELLED, SENSED, SURE, Up, Z, degrees_between
from pvmap.slam.backend.ground import ground_transform
from pvmap.slam.backend.worker import BackEnd
from pvmap.slam.frontend.anchor import Anchor
from pvmap.slam.frontend.atlas import Atlas
from pvmap.slam.segments import Segment, Segments

MAX_TILT_DEGREES = 20  # a smaller tilt is corrected from the surfaces alone
MAX_SLOPE_DEGREES = 50  # against a robot's own odometry, a smaller tilt is a ramp or stairs


class Leveller:
    """Combines what a stored map, the robot, an IMU and the scene say about the up direction."""

    def __init__(self, back_end: BackEnd) -> None:
        self._back_end, self._closer = back_end, back_end.closer
        self.stored_up, self._odds = Z, 0.0  # the odds that z is up in a piece that is not stored

    def up(self, atlas: Atlas, segment: Segment) -> Up:
        """Returns the up direction in the odom frame, during this segment."""
        piece = atlas.pieces[segment.anchor]
        is_stored = atlas.is_stored(piece)
        up = Up(self.stored_up if piece == 0 else Z, LEVELLED) if is_stored else Up(Z, self._odds)
        return up.turned(np.linalg.inv(segment.T_map_odom(atlas)))

    def trust_robot(self, has_mount: bool) -> None:
        """Notes that the robot's mount or odometry has set a piece's frame, which is thus level."""
        self._closer.finds_ground = False
        self._odds = max(self._odds, LEVELLED if has_mount else SENSED)

    def first_pose(
        self, anchor: Anchor, sensed: Up | None, atlas: Atlas, segments: Segments
    ) -> Pose:
        """Returns the pose of a new piece's first anchor, with z up and the floor at zero.

        The search for up starts from `sensed`, in the camera's frame, or else from the last known.
        """
        prior, closer = sensed, self._closer
        closer.is_sensed |= bool(sensed)
        if not sensed and segments:
            last = self.up(atlas, segments.last).turned(segments.last.T_odom_camera.T)
            prior = last if closer.is_upright or last.is_levelled else None
        if prior:
            closer.is_upright, self._odds = True, max(self._odds, prior.odds)
        guess = prior.direction if prior else None
        pose = ground_transform([(anchor.pyramid[0], np.eye(4))], guess, is_sensed=bool(sensed))
        pose[:3, :3] = levelling_rotation(up=pose[2, :3])
        return pose

    def correct(self, up: Up, atlas: Atlas, segments: Segments) -> Atlas | None:
        """Takes in an up direction in the odom frame. Returns a new atlas, unless it is ignored."""
        closer, believed = self._closer, self.up(atlas, segments.last)
        limit_degrees = MAX_TILT_DEGREES if closer.finds_ground else MAX_SLOPE_DEGREES
        is_wrong = degrees_between(up.direction, believed.direction) > limit_degrees
        if believed.is_levelled or not (is_wrong or up.odds >= SURE):
            return None
        atlas = self._back_end.finish()
        closer.is_upright, self._odds = True, LEVELLED if up.odds >= SURE else self._odds
        if is_wrong:
            closer.is_sensed = False
            # Earlier pieces have no other link to up than how the camera is mounted.
            in_camera = up.turned(segments.last.T_odom_camera.T)
            for piece, last in {int(atlas.pieces[s.anchor]): s for s in segments}.items():
                if not atlas.is_stored(piece):
                    T_piece_camera = atlas.poses[last.anchor] @ last.T_anchor_camera
                    closer.turn_upright(piece, in_camera.turned(T_piece_camera).direction)
        return closer.atlas.copy()
