"""Plays a recording as a camera would publish it."""

import time
from pathlib import Path

from pydantic import Field

from pvmap.errors import InputError
from pvmap.geometry.frame import Frame
from pvmap.recordings.tum import TumFolder
from pvmap.ros import messages, topics
from pvmap.ros.diagnostics import StatusBoard
from pvmap.ros.node import StageNode, run
from pvmap.settings import InputSettings, PathText
from pvmap.text_files import Strict

OPTICAL_FRAME = "camera_optical_frame"
LONGEST_PAUSE_S = 2.0  # a gap in the recording is not waited out


class PlayerSettings(Strict):
    input: PathText = Field("", description="The recording to play")
    rate: float = Field(1.0, gt=0, le=100, description="Speed, as a multiple of the recording's")
    wait_for: str = Field(
        "slam keyframe_selector segmenter mapper",
        description="Nodes that must be ready before the first frame, separated by spaces",
    )


class PlayerNode(StageNode):
    def __init__(self) -> None:
        super().__init__("player")
        self._settings = self.declare_settings(PlayerSettings)
        if not self._settings.input:
            raise InputError("The player needs the parameter 'input': a recording to play.")
        recording = TumFolder(Path(self._settings.input), self.declare_settings(InputSettings))
        self.meter.dropped = recording.dropped
        self._frames = iter(recording)
        self._next = next(self._frames, None)
        self._due_s = 0.0  # when the next frame goes out, once playing has begun
        self._rgb, self._depth, self._info, self._points = map(
            self.advertise,
            (topics.CAMERA_RGB, topics.CAMERA_DEPTH, topics.CAMERA_INFO, topics.CAMERA_POINTS),
        )
        self._board = StatusBoard(self)
        self._timer = self.create_timer(0.1, self._play)

    def _play(self) -> None:
        if self._next is None:
            self.meter.counts["finished"] = 1
            self._timer.cancel()
        elif self._due_s or all(self._board[n].ready for n in self._settings.wait_for.split()):
            frame, self._due_s = self._next, self._due_s or time.monotonic()
            self._publish(frame)
            self._next = next(self._frames, None)
            gap_s = (self._next.stamp_ns - frame.stamp_ns) / 1e9 if self._next else 0
            self._due_s += min(gap_s, LONGEST_PAUSE_S) / self._settings.rate
            self._timer.timer_period_ns = max(round((self._due_s - time.monotonic()) * 1e9), 1)
            self._timer.reset()

    def _publish(self, frame: Frame) -> None:
        header = messages.header(frame.stamp_ns, OPTICAL_FRAME)
        self._rgb.publish(messages.image(header, frame.rgb))
        self._depth.publish(messages.depth_image(header, frame.depth))
        self._info.publish(messages.camera_info(header, frame.camera))
        if self._points.get_subscription_count():
            self._points.publish(messages.organised_cloud(header, frame))
        self.meter.counts["frames"] += 1


def main() -> None:
    run(PlayerNode)
