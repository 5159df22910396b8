"""Asks the selector for a keyframe, since a robot that stands still would send none."""

import secrets
import time

from std_msgs.msg import String

from pvmap.ros import topics
from pvmap.ros.base.node import StageNode

PERIOD_S, PATIENCE_S = 1.0, 10.0


class KeyframeRequest:
    """Repeats a request on `keyframe/wanted` until it is withdrawn."""

    def __init__(self, node: StageNode) -> None:
        self.text, self._since_s = "", 0.0
        self._publisher = node.advertise(topics.KEYFRAME_WANTED)
        node.every(PERIOD_S, self._repeat)

    @property
    def problem(self) -> str:
        if self.text and 0 < self._since_s < time.monotonic() - PATIENCE_S:
            return "Poses come, but no keyframe. Check the selector's and segmenter's diagnostics."
        return ""

    def renew(self) -> None:
        """Tells the selector not to assume that its earlier keyframes are in the map."""
        self.text, self._since_s = secrets.token_hex(8), 0.0
        self._repeat()

    def withdraw(self) -> None:
        self.text = ""

    def note_pose(self) -> None:
        """Starts the time within which an answer is due."""
        self._since_s = self._since_s or time.monotonic()

    def _repeat(self) -> None:
        if self.text:
            self._publisher.publish(String(data=self.text))
