"""Streams for the watchdog, in a module that its process can import."""

import os
import time
from collections import Counter
from itertools import count
from pathlib import Path

from pvmap.errors import InputError


def unreliable_camera(folder):
    """Absent at first; then it hangs, then its driver crashes, and then it works."""
    attempt = len(list(folder.iterdir()))
    (folder / str(attempt)).touch()
    if attempt == 0:
        raise InputError("No camera.")
    yield attempt
    if attempt == 1:
        all(iter(object, None))  # in native code, deaf to SIGTERM
    if attempt == 2:
        os._exit(1)
    while True:
        yield attempt


def recorded_kinect(serial, calibration, resolution, pipeline):
    """One real capture, again and again, mirrored as the device gives it."""
    from pvmap.io.images import read_colour, read_image
    from pvmap.sensors.kinect.frames import Capture, frames

    folder = Path(os.environ["PVMAP_DATA"], "kinect2/captures")
    rgb, depth_mm = (
        read_colour(folder / "0000_sync_color.png"),
        read_image(folder / "0000_sync_depth.png"),
    )

    def captures():
        for ticks in count(step=800):
            time.sleep(0.1)
            yield Capture(False, ticks, time.time_ns(), depth_mm[:, ::-1].astype("f4"))
            yield Capture(True, ticks, time.time_ns(), rgb[:, ::-1].copy())

    for frame in frames(captures(), calibration, resolution, Counter()):
        yield frame, calibration.T_colour_infrared, Counter()
