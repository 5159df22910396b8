"""Holds back a running robot's poses while its depth images contradict them."""

from collections import deque

import numpy as np
from sensor_msgs.msg import CameraInfo, Image

from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose
from pvmap.recordings.image_messages import decode_depth
from pvmap.recordings.messages import decode_camera, decode_stamp
from pvmap.ros import topics
from pvmap.ros.base.node import StageNode, in_parameters
from pvmap.sensors.pose_check import MIN_PAIRS, PAIRS, PoseCheck, fit, misfit

KEPT = 30  # a second of frames, for a pose that comes late
REMEDY = "Check the frame that the images name, and the camera's place in TF."


class PoseGuard:
    """Checks given poses against the depth images, until enough pairs of views have agreed."""

    def __init__(self, node: StageNode, source: str, is_wanted: bool) -> None:
        self.problem = self.warning = ""
        self.info: CameraInfo | None = None
        self._node, self._source, self._check = node, source, PoseCheck()
        self._depths, self._poses = deque[Image](maxlen=KEPT), deque[tuple[int, Pose]](maxlen=KEPT)
        topic = topics.CAMERA_DEPTH._replace(qos=topics.SLACK)
        self._input = node.subscribe(topic, self._on_depth, optional=True) if is_wanted else None

    def admits(self, stamp_ns: int, pose: Pose) -> bool:
        """Takes in a pose for checking, and returns whether it may be published."""
        if self._input:
            self._poses.append((stamp_ns, pose))
            self._match()
        if self._input and len(self._check.moving) == PAIRS and not self.problem:
            self._node.unsubscribe(self._input)
            self._input, self.warning = None, ""
            self._depths.clear()
        return not self.problem

    def _on_depth(self, depth: Image) -> None:
        self._depths.append(depth)
        self._match()

    def _match(self) -> None:
        poses = dict(self._poses)
        while any(decode_stamp(depth.header) in poses for depth in self._depths):
            depth = self._depths.popleft()
            if (pose := poses.get(decode_stamp(depth.header))) is not None:
                self._look(depth, pose)

    def _look(self, depth: Image, pose: Pose) -> None:
        def read() -> Frame:
            assert self.info
            metres = decode_depth(depth)
            camera = decode_camera(self.info).subsampled(*metres.shape[::-1])
            return Frame(0, np.zeros((*metres.shape, 3), np.uint8), metres, camera)

        check = self._check
        latest = check.moving[-1] if check.moving else None
        check.add(read, pose)
        if len(pairs := list(check.moving)) > MIN_PAIRS and pairs[-1] is not latest:
            self.problem = "" if fit(pairs) else in_parameters(self._refusal(pairs))
        # People may fill the view of a parked robot, so this alone holds nothing back.
        is_stuck = len(check.stuck) >= MIN_PAIRS
        self.warning = "The view has changed, but the poses stand still. Check them." * is_stuck

    def _refusal(self, pairs: list) -> str:
        return f"{misfit(pairs, self._source, REMEDY)} To use them anyway, set check_poses false."
