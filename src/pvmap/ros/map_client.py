"""A copy of the map at full resolution, kept current from `map/updates`."""

import time
from enum import IntEnum
from typing import Any

import numpy as np
from rclpy.client import Client
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger

from pvmap.recordings.messages import decode_points
from pvmap.ros import topics

REVISIONS = 1 << 32
ASK_AGAIN_S = 2.0
RECORD = np.dtype(
    [
        *((name, "f4") for name in "xyz"),
        ("rgb", "f4"),
        ("label", "u4"),
        ("confidence", "f4"),
        ("object", "u4"),
        ("event", "u4"),
    ]
)


class Event(IntEnum):
    """What a point on `map/updates` stands for."""

    SET = 0
    REMOVE = 1
    NOTHING = 2  # shows the revision while nothing changes
    BEGIN = 3  # the whole map follows, with any changes in between
    END = 4


class MapClient:
    """Keeps a copy of the map, and asks for all of it again after a missed message."""

    def __init__(self, node: Node, namespace: str = "/pvmap") -> None:
        self.is_current = False  # while it is not, `voxels` gives the last whole map
        self._whole, self._incoming = [np.empty(0, RECORD)], [np.empty(0, RECORD)]
        self._expected: int | None = None  # the next revision; None after a gap
        self._asked_s = -np.inf
        self._resend: Client[Any, Any] = node.create_client(Trigger, f"{namespace}/{topics.RESEND}")
        updates, name = topics.MAP_UPDATES, f"{namespace}/{topics.MAP_UPDATES.name}"
        node.create_subscription(updates.type, name, self.hear, updates.qos)

    def voxels(self) -> np.ndarray:
        """Returns a record for each voxel: x, y, z, rgb, label, confidence and object."""
        return _merge(self._whole)[list(RECORD.names or ())[:-1]]

    def hear(self, message: PointCloud2) -> None:
        records = decode_points(message, "revision", "event").ravel()
        revision, last_event = int(records["revision"][0]), records["event"][-1]
        if last_event == Event.BEGIN:
            self._incoming, self.is_current, self._asked_s = [np.empty(0, RECORD)], False, -np.inf
        elif revision != self._expected:
            self._expected, self.is_current = None, False
            self._ask_for_whole_map()
            return
        self._expected = (revision + 1) % REVISIONS
        changes = records[records["event"] <= Event.REMOVE]
        self._incoming.append(changes[list(RECORD.names or ())].astype(RECORD))
        if len(self._incoming) > 100 or sum(map(len, self._incoming[1:])) > len(self._incoming[0]):
            _merge(self._incoming)
        if last_event == Event.END:
            self._whole, self.is_current = self._incoming, True

    def _ask_for_whole_map(self) -> None:
        if self._resend.service_is_ready() and time.monotonic() > self._asked_s + ASK_AGAIN_S:
            self._asked_s = time.monotonic()
            self._resend.call_async(Trigger.Request())


def _merge(log: list[np.ndarray]) -> np.ndarray:
    """Compacts the log in place to one array with each voxel's latest state, and returns it."""
    if len(log) > 1:
        records = np.concatenate(log)
        records = records[np.lexsort([records[axis] for axis in "xyz"])]
        is_last = np.ones(len(records), bool)
        is_last[:-1] = np.any([np.diff(records[axis]) for axis in "xyz"], axis=0)
        log[:] = [records[is_last & (records["event"] == Event.SET)]]
    return log[0]
