"""Checking a recording as a whole, and then reading its usable frames."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from pvmap.common.meter import NO_POSE
from pvmap.errors import InputError
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import T_BODY_OPTICAL
from pvmap.io.images import POSSIBLE_DEPTH_M, ROOM_DEPTH_M, check_depth_scale
from pvmap.io.stamped_lists import format_stamp
from pvmap.recordings.recording import LazyFrame, PoseLog, Source
from pvmap.recordings.stamps import make_monotonic
from pvmap.sensors.conventions import body_note
from pvmap.sensors.pairing import GAP_RANGE_S, UNPAIRED
from pvmap.sensors.pose_check import PAIRS, PoseCheck, fit, misfit
from pvmap.sensors.registration import find_registration
from pvmap.settings import InputSettings, SlamSettings

SAMPLED_FRAMES, SAMPLES, MAX_FAULTS = 1000, 10, 100
NOTHING_NEAR_M = 2.2  # a scene with nothing nearer may be in TUM's units, read as millimetres
MAX_PAUSE_NS = 1_000_000_000  # between two pairs, for depth that only comes less often than colour
INVALID_POSE = "invalid pose"
BAD_IMAGE, NO_DEPTH = "missing, damaged or odd-sized image", "no valid depth"
RESTAMPED = "Time stepped back, as in a looping bag. Later stamps go on from where it had been."


class Playback:
    """The `Recording` of a bag or a folder: its usable frames, with their given poses.

    Depth scale, registration and poses are checked on a sample when it is made. Bad frames are
    skipped later, and counted in `dropped`.
    """

    def __init__(self, source: Source, settings: InputSettings, slam: SlamSettings) -> None:
        self.source, self._settings = source, settings
        self.dropped: Counter[str] = Counter()
        self.notes = source.notes
        self.sample, self._harmless_drops = self._sample(), 0
        self.fingerprint = self.sample[0].fingerprint
        usual_m = POSSIBLE_DEPTH_M if settings.depth_scale else source.usual_depth_m
        check_depth_scale(self.sample, usual_m)
        nearest_m = min(np.percentile(frame.depth[frame.depth > 0], 5) for frame in self.sample)
        if nearest_m > NOTHING_NEAR_M and not settings.depth_scale:
            check_depth_scale(self.sample, ROOM_DEPTH_M)
        self.registration = find_registration(self.sample) if settings.mend_registration else None
        self.notes += [str(self.registration)] if self.registration else []
        self._poses = None if slam.poses == "slam" else self._checked(source.pose_log(slam), slam)
        if not self._poses and source.image_frame:
            source.image_frame.infer_axes(self.sample[0], None)
        if source.image_frame and source.image_frame.is_body:
            self.notes.append(body_note(source.image_frame.name))

    def __len__(self) -> int:
        times_s, settings = self.source.times_s(), self._settings
        in_range = (times_s >= settings.start_s) & (times_s <= (settings.end_s or np.inf))
        return -(-int(in_range.sum()) // settings.stride)

    @property
    def lost(self) -> float:
        """The number of dropped frames that leave a gap, among those that --stride would take."""
        unread = sum(self.dropped[reason] for reason in (NO_POSE, BAD_IMAGE, NO_DEPTH))
        before_stride = self.dropped.total() - unread - self.dropped[INVALID_POSE]
        return unread + (before_stride - self._harmless_drops) / self._settings.stride

    def __iter__(self) -> Iterator[Frame]:
        self.dropped.clear()
        image_frame = self.source.image_frame
        up_at = image_frame.up_lookup(by_tf=not self._poses) if image_frame else lambda _: None
        for stamp_ns, lazy in islice(self._before_stride(), 0, None, self._settings.stride):
            if stamp_ns != lazy.stamp_ns and RESTAMPED not in self.notes:
                self.notes.append(RESTAMPED)
            pose = self._poses.pose_of(lazy) if self._poses else None
            if self._poses and pose is None:
                self.dropped[NO_POSE] += 1
            elif frame := self._read(lazy):
                yield replace(frame, stamp_ns=stamp_ns, given_pose=pose, up=up_at(lazy.stamp_ns))
        if self._poses and self._poses.invalid:
            self.dropped[INVALID_POSE] = self._poses.invalid

    def _before_stride(self) -> Iterator[tuple[int, LazyFrame]]:
        """Yields the frames in range, and counts drops that are due only to a lower depth rate."""
        self._harmless_drops, last_ns, before = 0, -np.inf, 0
        for stamp_ns, lazy in self._in_range(self.dropped):
            if stamp_ns - last_ns <= MAX_PAUSE_NS:
                self._harmless_drops += self.dropped[UNPAIRED] - before
            last_ns, before = stamp_ns, self.dropped[UNPAIRED]
            yield stamp_ns, lazy

    def _read(self, lazy: LazyFrame) -> Frame | None:
        try:
            frame = lazy.read()
        except InputError:
            self.dropped[BAD_IMAGE] += 1
            return None
        if not frame.depth.any():
            self.dropped[NO_DEPTH] += 1
            return None
        return self.registration.applied_to(frame) if self.registration else frame

    def _in_range(self, dropped: Counter[str]) -> Iterator[tuple[int, LazyFrame]]:
        """Yields the frames between --start and --end, each with its monotonic stamp."""
        start_s, end_s = self._settings.start_s, self._settings.end_s
        first_ns, seconds = None, 0.0
        for stamp_ns, lazy in make_monotonic(self.source.frames(dropped), dropped):
            first_ns = stamp_ns if first_ns is None else first_ns
            seconds = (stamp_ns - first_ns) / 1e9
            if 0 < end_s < seconds:
                return
            if seconds < start_s:
                dropped.clear()
            else:
                yield stamp_ns, lazy
        if seconds < start_s:
            raise InputError(f"--start is {start_s:g} s, but the recording lasts {seconds:g} s.")

    def _sample(self) -> list[Frame]:
        """Returns about ten frames from the first thousand. If none is usable, it raises why."""
        step = max(min(len(self.source.times_s()), SAMPLED_FRAMES) // SAMPLES, 1)
        frames: list[Frame] = []
        faults: list[InputError] = []
        for lazy in islice(self.source.frames(Counter()), 0, None, step):
            try:
                frames += [frame] if (frame := lazy.read()).depth.any() else []
            except InputError as fault:
                faults.append(fault)
            if len(frames) > SAMPLES or len(faults) > MAX_FAULTS:
                break
        if frames:
            return frames
        if faults:
            raise faults[0]
        if next(self.source.frames(Counter()), None) is None:
            raise InputError(
                f"No depth image is within {self._settings.max_pair_gap_s or GAP_RANGE_S[0]:g} s "
                "of a colour image. Check that both use one clock, or set "
                "input.max_pair_gap_s in a --config file."
            )
        raise InputError("No frame has valid depth: every reading is 0, NaN or infinite.")

    def _checked(self, log: PoseLog, slam: SlamSettings) -> PoseLog:
        """Returns the optical frame's poses, and refuses poses that do not fit the depth."""
        frames = (lazy for _, lazy in self._in_range(Counter()))
        posed = ((lazy, pose) for lazy in frames if (pose := log.pose_of(lazy)) is not None)
        if (first := next(posed, None)) is None:
            start, end = map(format_stamp, log.span_ns)
            raise InputError(
                f"The poses in {slam.poses} do not cover the time of any frame. They run from "
                f"{start} to {end}, and the images start at "
                f"{format_stamp(self.sample[0].stamp_ns)}. They must be on the images' clock, and "
                "at most half a second apart."
            )
        check = PoseCheck()
        for lazy, pose in islice(chain([first], posed), SAMPLED_FRAMES * slam.check_poses):
            check.add(lazy.read, pose)
            if len(check.moving) + len(check.stuck) >= PAIRS:
                break
        pairs, T_given_optical = [*check.moving, *check.stuck], np.eye(4)
        fits = fit(pairs)
        if image_frame := self.source.image_frame:
            view = self._read(first[0]) or self.sample[0]
            image_frame.infer_axes(view, first[1] if log.is_by_tf else None)
            if log.is_by_tf:
                if fits != (fits_as_body := fit(pairs, T_BODY_OPTICAL)):  # motion overrules names
                    image_frame.is_body, fits = fits_as_body, True
                T_given_optical = image_frame.T_frame_optical
        if not fits:
            remedy = "For poses of a robot's base, give --mount or --pose-frame."
            raise InputError(
                f"{misfit(pairs, slam.poses, remedy)} To use them anyway, set slam.check_poses to "
                "false in a --config file."
            )
        return log.with_offset(T_given_optical)
