"""Reading RGB-D frames from a bag."""

from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import cache, partial

import numpy as np

from pvmap.errors import InputError
from pvmap.geometry.frame import Frame
from pvmap.io.images import POSSIBLE_DEPTH_M
from pvmap.recordings.bags.cameras import choose_camera, find_calibration
from pvmap.recordings.bags.image_frame import ImageFrame
from pvmap.recordings.bags.poses import BagPoses, pose_choices
from pvmap.recordings.bags.storage import Bag
from pvmap.recordings.bags.streams import Stream, find_streams
from pvmap.recordings.bags.transforms import Transforms
from pvmap.recordings.image_messages import colour_notes, decode_colour, decode_depth
from pvmap.recordings.messages import Message, decode_points, decode_stamp
from pvmap.recordings.recording import LazyFrame, PoseLog
from pvmap.recordings.rig import NO_CALIBRATION, Rig, SensorImage
from pvmap.sensors.pairing import Stamped, paired
from pvmap.settings import InputSettings, SlamSettings


class BagSource:
    """The `Source` for a bag: it chooses a camera's topics, and pairs and calibrates its images."""

    usual_depth_m = POSSIBLE_DEPTH_M

    def __init__(self, bag: Bag, settings: InputSettings) -> None:
        self._bag, self._settings, self.notes = bag, settings, list(bag.notes)
        self._colour, self._depth = choose_camera(bag, find_streams(bag), settings)
        self.notes += colour_notes(self._colour.form) if self._colour else []
        self._pictures = pictures = self._colour or self._depth
        locate = cache(lambda a, b: Transforms(bag, [a, b], pictures.topic).fixed(a, b))
        self._rig = Rig(settings, locate)
        self.image_frame: ImageFrame | None = None  # a cloud's points show the axes of its frame
        if not (self._depth.is_cloud and pictures.frame_id == self._depth.frame_id):
            self.image_frame = ImageFrame(bag, pictures.topic, pictures.frame_id)
        self._calibrations = [file for file in (settings.camera, settings.depth_camera) if file]
        if self._colour and not settings.camera:
            self._calibrate("colour", self._colour)
            if not (self._rig.calibrations or self._depth.is_cloud):
                raise InputError(f"{self._colour.topic}: {NO_CALIBRATION}")
        if not (self._depth.is_cloud or settings.depth_camera):
            # Registered depth needs no calibration of its own, and some drivers leave it empty.
            is_optional = self._colour and self._colour.frame_id == self._depth.frame_id
            with suppress(InputError) if is_optional else nullcontext():
                self._calibrate("depth", self._depth)

    def times_s(self) -> np.ndarray:
        return np.linspace(0, self._bag.duration_s, self._bag.topics[self._pictures.topic].count)

    def frames(self, dropped: Counter[str]) -> Iterator[LazyFrame]:
        arrivals = self._arrivals(dropped)
        pairs = (
            paired(arrivals, self._settings.max_pair_gap_s, dropped, notes=self.notes)
            if self._colour
            else ((cloud.stamp_ns, cloud.content, cloud.content) for cloud in arrivals)
        )
        for stamp_ns, (logged_ns, colour), (_, depth) in pairs:
            yield LazyFrame(stamp_ns, logged_ns, partial(self._read, stamp_ns, colour, depth))

    def pose_log(self, settings: SlamSettings) -> PoseLog:
        log = BagPoses(self._bag, self._pictures.topic, self._pictures.frame_id, settings).log()
        if log.is_by_tf and not self.image_frame and self._rig.cloud_lens:
            return log.with_offset(self._rig.cloud_lens.T_cloud_optical)
        return log

    def describe(self) -> dict[str, str]:
        registers = self._rig.lenses is not None and self._rig.lenses.registers
        return {
            "colour": self._colour.topic if self._colour else "the cloud's own",
            "depth": self._depth.topic,
            "calibration": ", ".join(dict.fromkeys(self._calibrations)) or "by the cloud",
            "depth is": "registered by pvmap" if registers else "registered already",
            "choices for --poses": ", ".join(pose_choices(self._bag)),
        }

    def _calibrate(self, kind: str, stream: Stream) -> None:
        if found := find_calibration(self._bag, stream):
            topic, self._rig.calibrations[kind] = found
            self._calibrations.append(topic)

    def _arrivals(self, dropped: Counter[str]) -> Iterator[Stamped[tuple[int, Message]]]:
        streams = {stream.topic: stream for stream in (self._colour, self._depth) if stream}
        is_stamped = all(stream.is_stamped for stream in streams.values())
        for topic, logged_ns, message in self._bag.messages(streams, dropped):
            stamp_ns = decode_stamp(message.header) if is_stamped else logged_ns
            yield Stamped(stamp_ns, topic != self._depth.topic, (logged_ns, message))

    def _read(self, stamp_ns: int, colour: Message, depth: Message) -> Frame:
        scale, stream = self._settings.depth_scale, self._depth
        readings = decode_points(depth) if stream.is_cloud else decode_depth(depth, scale)
        photo = SensorImage(self._colour.frame_id, decode_colour(colour)) if self._colour else None
        self._rig.has_body_axes = bool(self.image_frame and self.image_frame.is_body)
        return self._rig.frame(stamp_ns, photo, SensorImage(stream.frame_id, readings))
