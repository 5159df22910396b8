"""Reads a Kinect V2 through the freenect2 binding. This runs in a process of its own."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from queue import SimpleQueue

import cv2
import freenect2
from freenect2 import FrameFormat, FrameType

from pvmap.errors import InputError
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose
from pvmap.sensors.kinect.calibration import Calibration, factory_calibration
from pvmap.sensors.kinect.frames import Capture, frames
from pvmap.sensors.kinect.pipelines import VARIABLE

MAX_WAITING = 4
TO_RGB = {FrameFormat.BGRX: cv2.COLOR_BGRA2RGB, FrameFormat.RGBX: cv2.COLOR_RGBA2RGB}


def device_frames(
    serial: str, calibration: Calibration | None, resolution: str, pipeline: str
) -> Iterator[tuple[Frame, Pose, Counter[str]]]:
    """Yields each frame, T_colour_infrared, and the drops since the last frame by reason."""
    os.environ[VARIABLE] = pipeline  # the binding has no other way to choose it
    device, waiting = _opened(serial), SimpleQueue[Capture]()
    dropped: Counter[str] = Counter()

    # The binding's own listener raises when its queue is full, and the frame is then freed twice.
    def listen(kind: FrameType, frame: freenect2.Frame) -> None:
        is_colour, arrived_ns = kind is FrameType.Color, time.time_ns()
        if kind is FrameType.Ir:
            return
        if frame.status or frame.format not in (TO_RGB if is_colour else [FrameFormat.Float]):
            dropped["the device reports a bad picture"] += 1
        elif waiting.qsize() >= MAX_WAITING:
            dropped["bridge busy"] += 1
        else:  # the array is only a view of the frame
            raw = frame.to_array()
            pixels = cv2.cvtColor(raw, TO_RGB[frame.format]) if is_colour else raw.copy()
            waiting.put(Capture(is_colour, frame.timestamp, arrived_ns, pixels))

    try:
        device.start(listen)
        colour, infrared = device.color_camera_params, device.ir_camera_params
        if not (colour.fx and infrared.fx):
            raise InputError("The Kinect V2 did not start. Check its power supply and USB 3 port.")
        calibration = calibration or factory_calibration(colour, infrared)
        for frame in frames(iter(waiting.get, None), calibration, resolution, dropped):
            new_drops = dropped.copy()
            dropped.subtract(new_drops)
            yield frame, calibration.T_colour_infrared, +new_drops
    finally:
        device.stop()
        device.close()


def _opened(serial: str) -> freenect2.Device:
    try:
        if not serial:
            return freenect2.Device()
        # The binding opens by serial only through its C layer.
        context = freenect2._get_freenect2()
        handle = freenect2.lib.freenect2_open_device_by_serial(context, serial.encode())
        return freenect2.Device(handle)
    except freenect2.NoDeviceError as error:
        raise InputError(
            f"No Kinect V2{serial and f' with serial {serial}'} could be opened. Check its power "
            "supply, its USB 3 port, libfreenect2's udev rule, and that nothing else uses it."
        ) from error
