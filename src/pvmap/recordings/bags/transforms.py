"""Looking up transforms in a bag's TF tree."""

from collections.abc import Callable, Collection

import numpy as np

from pvmap.errors import InputError
from pvmap.geometry.frame_tree import ancestry
from pvmap.geometry.poses import Pose
from pvmap.recordings.bags.links import Link
from pvmap.recordings.bags.storage import TF_TYPES, Bag
from pvmap.recordings.messages import Message, decode_stamp, frame_name, pose_numbers

# The links from each of two frames up to their common ancestor, named by their child frames.
Path = tuple[list[str], list[str]]

KEPT_OF_OTHER_LINKS = 100  # poses kept of other links, which may yet lead to the camera


class Transforms:
    """A bag's TF tree. /tf_static is read at once, and /tf only when it is needed."""

    def __init__(
        self, bag: Bag, frames: Collection[str], camera_topic: str = "", static_only: bool = False
    ) -> None:
        """Only the links above `frames` keep their full history."""
        self.parents: dict[str, str] = {}
        self.links: dict[str, Link] = {}  # by child
        self.invalid, self._frames, self._is_strict = 0, frames, not static_only
        self._bag, topics = bag, _tf_topics(bag, camera_topic, must_choose=not static_only)
        static = [topic for topic in topics if topic.endswith("tf_static")]
        self._unread = [] if static_only else [topic for topic in topics if topic not in static]
        self._static: set[str] = set()
        self._namespaces: dict[str, str] = {}  # by child: that of the topic which gives its link
        self._read(static, is_static=True)

    def read_all(self) -> None:
        """Reads the dynamic TF topics, which takes one pass over the whole bag."""
        self._read(self._unread, is_static=False)
        self._unread = []

    def _read(self, topics: list[str], is_static: bool) -> None:
        """Adds the topics' transforms. A robot's namespaced topic overrules the global one."""
        for topic, logged_ns, message in self._bag.messages(topics) if topics else ():
            for transform in message.transforms:
                child, ours = frame_name(transform.child_frame_id), _namespace(topic)
                if len(known := self._namespaces.setdefault(child, ours)) < len(ours):
                    for table in self.parents, self.links:
                        table.pop(child, None)
                    self._static.discard(child)
                    self._namespaces[child] = ours
                if len(known) <= len(ours):
                    self._add(transform, 0 if is_static else logged_ns, is_static)

    def fixed(self, target: str, source: str) -> Pose | None:
        """Returns T_target_source for two frames on one rigid body, or None if unconnected."""
        if self._path(target, source) is None:
            self.read_all()  # before /tf_static, such links were repeated on /tf
        if (path := self._path(target, source)) is None:
            return None
        return self._along(path, lambda child: self.links[child].first)

    def moves(self, target: str, source: str) -> bool:
        """Returns whether any link between the two frames changes in what has been read."""
        sides = self._path(target, source) or ()
        return any(self.links[child].has_moved for side in sides for child in side)

    def at(self, target: str, source: str, stamp_ns: int, logged_ns: int) -> Pose | None:
        """Returns T_target_source at a stamp, or None if a link has no pose then."""
        if (path := self._path(target, source)) is None:
            return None
        any_moves = self.moves(target, source)

        def pose_of(child: str) -> Pose | None:
            link = self.links[child]
            # Beside a link that moves, one that never does is a mount, however seldom it is sent.
            is_fixed = child in self._static or (any_moves and not link.has_moved)
            return link.first if is_fixed else link.at(stamp_ns, logged_ns)

        return self._along(path, pose_of)

    def world_of(self, frame: str) -> tuple[str, list[Link]]:
        """Returns the frame to map in, and the dynamic links between it and `frame`."""
        self.read_all()
        line = ancestry(self.parents, frame)
        maps = [name for name in line[1:] if name.rpartition("/")[2] == "map"]
        line = line[: line.index(maps[0]) + 1] if maps else line
        if not (links := [self.links[child] for child in line[:-1] if child not in self._static]):
            raise InputError(
                f"In {self._bag.name}, TF has no poses of the frame '{frame}': "
                f"{' < '.join(line)} is all that lies above it. Use --poses slam, or name the "
                "frame that moves with --pose-frame, and the camera's place on it with --mount."
            )
        for child in line[1:-1]:
            is_odom = child.rpartition("/")[2].startswith("odom")
            self.links[child].is_correction = is_odom and self.links[child] is not links[0]
        return line[-1], links

    @staticmethod
    def _along(path: Path, pose_of: Callable[[str], Pose | None]) -> Pose | None:
        ends = [np.eye(4), np.eye(4)]
        for index, side in enumerate(path):
            for child in side:
                if (pose := pose_of(child)) is None:
                    return None
                ends[index] = pose @ ends[index]
        return np.linalg.inv(ends[0]) @ ends[1]

    def _path(self, target: str, source: str) -> Path | None:
        ours, theirs = ancestry(self.parents, target), ancestry(self.parents, source)
        if (common := next((frame for frame in ours if frame in theirs), None)) is None:
            return None
        return ours[: ours.index(common)], theirs[: theirs.index(common)]

    def _add(self, transform: Message, logged_ns: int, is_static: bool) -> None:
        parent, child = frame_name(transform.header.frame_id), frame_name(transform.child_frame_id)
        known = self.links.get(child)
        is_ours = any(child in ancestry(self.parents, frame) for frame in self._frames)
        if known and not is_ours and known.count >= KEPT_OF_OTHER_LINKS:
            return
        try:
            numbers = pose_numbers(transform.transform)
        except InputError:
            self.invalid += is_ours
            return
        if self.parents.setdefault(child, parent) != parent and is_ours and self._is_strict:
            raise InputError(
                f"In {self._bag.name}, TF gives '{child}' two parents, '{self.parents[child]}' "
                f"and '{parent}', so its pose is ambiguous."
            )
        if is_static:
            self._static.add(child)
        if is_static or not known:  # a static link's last message counts
            self.links[child] = Link()
        if is_static or child not in self._static:
            self.links[child].add(decode_stamp(transform.header), logged_ns, numbers)


def _tf_topics(bag: Bag, camera_topic: str, must_choose: bool) -> list[str]:
    """Returns the TF topics of the camera's robot, as robots in one bag share frame names."""
    topics = bag.topics_of(*TF_TYPES)
    named = {_namespace(topic) for topic in topics} - {"/"}
    above = {space for space in named if f"/{camera_topic.lstrip('/')}".startswith(space)}
    if not above and not any(_namespace(topic) == "/" for topic in topics):
        if len(named) > 1 and must_choose:
            raise InputError(
                f"{bag.name} has TF in {' and '.join(sorted(named))}, and the camera's topics lie "
                "in none of those. Give --poses the robot's Odometry topic or a file, and --mount."
            )
        above = named if len(named) == 1 else set()
    return [topic for topic in topics if _namespace(topic) in ("/", *above)]


def _namespace(topic: str) -> str:
    return f"/{topic.lstrip('/')}".rpartition("/")[0] + "/"
