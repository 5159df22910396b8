"""Plays a recording as a camera would publish it, with its poses if they are given."""

import time
from pathlib import Path

from std_msgs.msg import String

from pvmap.errors import InputError
from pvmap.geometry.frame import Frame
from pvmap.recordings.opening import open_recording
from pvmap.ros import messages, topics
from pvmap.ros.base.diagnostics import StatusBoard
from pvmap.ros.base.inputs import SILENCE_S
from pvmap.ros.base.node import StageNode, run
from pvmap.ros.map_state import Playback
from pvmap.ros.parameters import FrameSettings, PlayerSettings
from pvmap.ros.publishers.camera_topics import CameraTopics
from pvmap.settings import InputSettings, SlamSettings

OPTICAL_FRAME = "camera_optical_frame"
LONGEST_PAUSE_S = 2.0  # a gap in the recording is not waited out
CLOCK_PERIOD_S, WAITING_PERIOD_NS = 0.04, 100_000_000


class PlayerNode(StageNode):
    """Publishes a recording at its own pace, and pauses while an awaited node is not ready."""

    def __init__(self) -> None:
        super().__init__("player")
        self._settings = self.declare_settings(PlayerSettings)
        poses = self.declare_settings(SlamSettings)
        self._map_frame = self.declare_settings(FrameSettings).map_frame
        if not self._settings.input:
            raise InputError("The player needs the parameter 'input': a recording to play.")
        input_settings = self.declare_settings(InputSettings)
        recording = open_recording(Path(self._settings.input), input_settings, poses)
        for note in recording.notes:
            self.get_logger().info(note)
        self.advertise(topics.RECORDING).publish(String(data=recording.fingerprint))
        self._recording, self._name = recording, Path(self._settings.input).resolve().name
        self._progress = self.advertise(topics.PLAYBACK)
        self._progress.publish(Playback(name=self._name).message())
        self.meter.dropped, self._frames = recording.dropped, iter(recording)
        self._next = next(self._frames, None)
        self._due_s = 0.0  # when the next frame goes out, while playing
        self._played: tuple[int, float] | None = None  # the last frame's stamp, and when it did
        self._camera, self._board = CameraTopics(self), StatusBoard(self)
        self._awaited = self._settings.wait_for.split()
        self._up = self.advertise(topics.CAMERA_UP if poses.poses == "slam" else topics.UP)
        if poses.poses != "slam":
            self._odom = self.advertise(topics.ODOM._replace(qos=topics.HISTORY))
            self._awaited = [name for name in self._awaited if name != "slam"]
        if self._settings.publish_clock:
            self._sim_time = self.advertise(topics.CLOCK)
            self.every(CLOCK_PERIOD_S, self._publish_clock)
        self._timer = self.every(WAITING_PERIOD_NS / 1e9, self._play)

    def warning(self) -> str:
        statuses, since_s = {n: self._board[n] for n in self._awaited}, time.monotonic() - SILENCE_S
        absent = [name for name, s in statuses.items() if not s.ready or s.heard_s < since_s]
        return f"Waiting for {', '.join(absent)}." if absent and self._next else ""

    def _play(self) -> None:
        if self._next is None:
            self.meter.counts.update(finished=1, lost=round(self._recording.lost))
            self._progress.publish(Playback(name=self._name, has_ended=True).message())
            self.get_logger().info(
                "The recording is over. Ctrl-C saves what was mapped, and stops."
            )
            self._timer.cancel()
        elif self.warning():  # also while a node is started again, which would miss the frames
            self._due_s, self._timer.timer_period_ns = 0.0, WAITING_PERIOD_NS
        else:
            frame, self._due_s = self._next, self._due_s or time.monotonic()
            self._publish(frame)
            self._next = next(self._frames, None)
            gap_s = (self._next.stamp_ns - frame.stamp_ns) / 1e9 if self._next else 0
            self._due_s += min(gap_s, LONGEST_PAUSE_S) / self._settings.rate
            self._timer.timer_period_ns = max(round((self._due_s - time.monotonic()) * 1e9), 1)
            self._timer.reset()

    def _publish(self, frame: Frame) -> None:
        self._played = frame.stamp_ns, time.monotonic()
        if frame.given_pose is not None:
            header = messages.header(frame.stamp_ns, self._map_frame)
            self._odom.publish(messages.odometry(header, OPTICAL_FRAME, frame.given_pose))
            self.meter.counts["tracked"] += 1
        if up := frame.given_up:
            self._up.publish(messages.up(messages.header(frame.stamp_ns, self._map_frame), up))
        elif frame.up:
            self._up.publish(messages.up(messages.header(frame.stamp_ns, OPTICAL_FRAME), frame.up))
        self._camera.publish(frame, OPTICAL_FRAME)

    def _publish_clock(self) -> None:
        if self._played:
            stamp_ns, played_s = self._played
            now_ns = stamp_ns + round((time.monotonic() - played_s) * self._settings.rate * 1e9)
            now_ns = min(now_ns, self._next.stamp_ns) if self._next else now_ns
            self._sim_time.publish(topics.CLOCK.type(clock=messages.time(now_ns)))


def main() -> None:
    run(PlayerNode)
