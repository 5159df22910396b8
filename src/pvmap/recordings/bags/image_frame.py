"""The TF frame that a bag's images name: which axes it has, and which way is up in it."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import T_BODY_OPTICAL, Pose
from pvmap.geometry.up import SENSED, Up
from pvmap.recordings.bags.storage import Bag
from pvmap.recordings.bags.transforms import Transforms
from pvmap.recordings.messages import decode_stamp, frame_name
from pvmap.recordings.topic_names import shared_names
from pvmap.sensors import conventions

IMU_TYPE = "sensor_msgs/msg/Imu"
IMU_WINDOW_NS = 250_000_000  # to each side of a frame
IMU_FRAMES = 60  # the IMU is read for so many frames; later ones get up from their poses


class ImageFrame:
    """The images' TF frame, which has optical axes (z forward) or a body's (x forward).

    Only /tf_static is read, as /tf would take a pass over the whole bag.
    """

    def __init__(self, bag: Bag, topic: str, name: str) -> None:
        self._bag, self._topic, self.name = bag, topic, name
        self._tree = tree = Transforms(bag, [name], topic, static_only=True)
        self._level_pose = conventions.level_pose(name, tree.parents, tree.fixed)
        optical = conventions.is_named_optical(name)
        self.is_body = not optical and conventions.has_optical_child(name, tree.parents, tree.fixed)
        self._is_certain = optical or self.is_body

    @property
    def T_frame_optical(self) -> Pose:
        return T_BODY_OPTICAL if self.is_body else np.eye(4)

    def infer_axes(self, view: Frame, T_map_frame: Pose | None) -> None:
        """Sets `is_body` from a view and its pose, unless the frames' names have decided it."""
        pose = T_map_frame if self._level_pose is None else self._level_pose
        if not self._is_certain and pose is not None:
            self.is_body = conventions.has_body_axes(view, pose)

    def up_lookup(self, by_tf: bool) -> Callable[[int], Up | None]:
        """Returns a function from a stamp to up in the optical frame. Stamps must increase.

        Up comes from an IMU, or else, if `by_tf` is set, from the robot's level base.
        """
        fixed = None
        if by_tf and self._level_pose is not None:
            fixed = Up((self._level_pose @ self.T_frame_optical)[2, :3], SENSED)
        readings, window = self._imu_readings(), deque[tuple[int, np.ndarray]]()
        frames = iter(range(IMU_FRAMES))

        def up_at(stamp_ns: int) -> Up | None:
            if next(frames, None) is None:
                return fixed
            while not window or window[-1][0] < stamp_ns + IMU_WINDOW_NS:
                if (reading := next(readings, None)) is None:
                    break
                window.append(reading)
                while window and window[0][0] < stamp_ns - IMU_WINDOW_NS:
                    window.popleft()
            near = [force for at_ns, force in window if abs(at_ns - stamp_ns) <= IMU_WINDOW_NS]
            T_optical_frame = np.linalg.inv(self.T_frame_optical)
            return (near and conventions.up_by_imu(np.array(near), T_optical_frame)) or fixed

        return up_at

    def _imu_readings(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yields stamped accelerations in this frame, from the first IMU that TF fixes to it."""
        topics = self._bag.topics_of(IMU_TYPE)
        for topic in sorted(topics, key=lambda topic: -shared_names(topic, self._topic)):
            pose = None
            for _, _, imu in self._bag.messages([topic]):
                if pose is None:
                    pose = self._tree.fixed(self.name, frame_name(imu.header.frame_id))
                force = np.array([getattr(imu.linear_acceleration, axis) for axis in "xyz"])
                if pose is None or not force.any():  # as on the topic of a gyroscope alone
                    break
                yield decode_stamp(imu.header), pose[:3, :3] @ force
            else:
                return
