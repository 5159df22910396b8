"""Reading the camera's given poses from a bag's TF, one of its pose topics, or a file."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from pvmap.errors import InputError
from pvmap.geometry.poses import Pose, mounted
from pvmap.recordings.bags.links import Link
from pvmap.recordings.bags.storage import TF_TYPES, Bag
from pvmap.recordings.bags.transforms import Transforms
from pvmap.recordings.messages import decode_stamp, frame_name, is_lost, pose_numbers
from pvmap.recordings.pose_files import file_pose_log
from pvmap.recordings.recording import LazyFrame, PoseLog
from pvmap.settings import SlamSettings

POSE_TYPES = (
    "nav_msgs/msg/Odometry",
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
)


def pose_choices(bag: Bag) -> list[str]:
    """Returns the values that --poses may take for this bag, files aside."""
    return ["slam", *(["tf"] if bag.topics_of(*TF_TYPES) else []), *bag.topics_of(*POSE_TYPES)]


class BagPoses:
    """Turns --poses, --pose-frame and --mount into the poses of a bag's camera."""

    def __init__(self, bag: Bag, topic: str, frame: str, settings: SlamSettings) -> None:
        """`frame` is the one that the pictures on `topic` are stamped with."""
        self._bag, self._topic, self._frame, self._settings = bag, topic, frame, settings
        self._pose_frame = frame_name(settings.pose_frame)

    def log(self) -> PoseLog:
        """Returns the poses of the images' TF frame, or else those of the optical frame.

        They are of the optical frame if --mount is given, or if the poses name no frame.
        """
        body, log = self._body_poses()
        is_by_tf = bool(body) and not self._settings.mount
        return log.with_offset(self._camera_offset(body))._replace(is_by_tf=is_by_tf)

    def _body_poses(self) -> tuple[str, PoseLog]:
        """Returns the name of the frame that the poses describe, which may be empty, and them."""
        name = self._settings.poses
        topics = {topic.strip("/"): topic for topic in self._bag.topics_of(*POSE_TYPES)}
        if name in ("tf", "/tf") and self._bag.topics_of(*TF_TYPES):
            return self._from_tf()
        if name.strip("/") in topics:
            return self._from_topic(topics[name.strip("/")])
        if Path(name).exists():
            return self._pose_frame, file_pose_log(Path(name))
        raise InputError(
            f"--poses {name} is not a file, nor one of the bag's choices: "
            f"{', '.join(pose_choices(self._bag))}."
        )

    def _from_tf(self) -> tuple[str, PoseLog]:
        frame = self._pose_frame or self._frame
        if self._settings.mount and not self._pose_frame:
            raise InputError(
                "With --poses tf, --mount needs --pose-frame: the frame that it is on."
            )
        transforms = Transforms(self._bag, [frame], self._topic)
        world, links = transforms.world_of(frame)
        return frame, PoseLog(
            lambda lazy: transforms.at(world, frame, lazy.stamp_ns, lazy.logged_ns),
            max(links, key=lambda link: (link.has_moved, link.count)).span_ns,
            transforms.invalid,
        )

    def _from_topic(self, topic: str) -> tuple[str, PoseLog]:
        link, child, invalid = Link(), "", 0
        for _, logged_ns, message in self._bag.messages([topic]):
            has_covariance = hasattr(message.pose, "covariance")
            try:
                if has_covariance and is_lost(message):
                    raise InputError("lost")
                numbers = pose_numbers(message.pose.pose if has_covariance else message.pose)
            except InputError:
                invalid += 1
                continue
            link.add(decode_stamp(message.header), logged_ns, numbers)
            child = frame_name(getattr(message, "child_frame_id", ""))
        if not link.count:
            raise InputError(f"{topic} holds no valid pose.")
        log = PoseLog(lambda lazy: link.at(lazy.stamp_ns, lazy.logged_ns), link.span_ns, invalid)
        return self._pose_frame or child, log

    def _camera_offset(self, body: str) -> Pose | Callable[[LazyFrame], Pose | None]:
        """Returns T_body_camera, or a lookup of it if the camera is on a moving joint.

        Poses that name no body are the camera's own.
        """
        if self._settings.mount:
            return mounted(self._settings.mount_values)
        if body in ("", self._frame):
            return np.eye(4)
        transforms = Transforms(self._bag, [body, self._frame], self._topic)
        if (pose := transforms.fixed(body, self._frame)) is None:
            raise InputError(
                f"The poses are those of '{body}', and the bag's TF does not tie that to the "
                f"camera's frame, '{self._frame}'. Give the camera's place on it with --mount, or "
                f"--pose-frame {self._frame} if they are the same."
            )

        def on_a_joint(lazy: LazyFrame) -> Pose | None:
            return transforms.at(body, self._frame, lazy.stamp_ns, lazy.logged_ns)

        return on_a_joint if transforms.moves(body, self._frame) else pose
