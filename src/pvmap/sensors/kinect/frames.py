"""Turns a Kinect V2's raw images into frames."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame, depth_in_metres, rectified_colours
from pvmap.geometry.trajectory import CLOCK_RESET_NS
from pvmap.sensors.kinect.calibration import COLOUR_SIZE, DEPTH_SIZE, Calibration
from pvmap.sensors.kinect.clock import DeviceClock
from pvmap.sensors.pairing import Stamped, paired

MAX_PAIR_GAP_S = 0.02
MAX_LAG = 30  # images by which one stream may lag: a slow CPU decodes depth for up to a second


class Capture(NamedTuple):
    """One raw colour or depth image, with the device's time and the host's time of arrival."""

    is_colour: bool
    ticks: int
    arrived_ns: int
    pixels: np.ndarray  # mirrored, as they come: RGB, or float millimetres


def frames(
    captures: Iterable[Capture], calibration: Calibration, resolution: str, dropped: Counter[str]
) -> Iterator[Frame]:
    """Pairs the captures by device time, and yields registered frames stamped in host time."""
    clock, last_ns = DeviceClock(), 0
    images = (Stamped(clock.record(c.ticks, c.arrived_ns), c.is_colour, c.pixels) for c in captures)
    for device_ns, colour, depth_mm in paired(images, MAX_PAIR_GAP_S, dropped, MAX_LAG):
        stamp_ns = clock.host_ns(device_ns)
        if 0 <= last_ns - stamp_ns <= CLOCK_RESET_NS:  # while the clocks' offset settles
            dropped["backward stamp"] += 1
            continue
        last_ns = stamp_ns
        yield registered(stamp_ns, colour, depth_mm, calibration, resolution)


def registered(
    stamp_ns: int, rgb: np.ndarray, depth_mm: np.ndarray, calibration: Calibration, resolution: str
) -> Frame:
    """Returns a raw pair as an unmirrored, rectified frame with depth registered to colour."""
    lens, pinhole = calibration.colour, pinhole_at(calibration.colour, resolution)
    if resolution != "hd":
        lens = lens.resized(lens.width // 2, lens.height // 2)
        rgb = cv2.resize(rgb, (lens.width, lens.height), interpolation=cv2.INTER_AREA)
    depth = depth_in_metres(depth_mm[:, ::-1], 1000)
    depth[depth > 0] += calibration.depth_shift_m
    rgb = rectified_colours(cv2.flip(rgb, 1), lens, pinhole)
    return Frame(stamp_ns, rgb, calibration.depth.onto(pinhole, depth), pinhole)


def pinhole_at(colour: Camera, resolution: str) -> Camera:
    """Returns the output camera for the resolution hd, qhd or sd.

    At sd, that is the middle of the colour view, at the depth sensor's size.
    """
    if resolution != "sd":
        step = {"hd": 1, "qhd": 2}[resolution]
        return colour.rectified.resized(COLOUR_SIZE[0] // step, COLOUR_SIZE[1] // step)
    (width, height), scale = DEPTH_SIZE, DEPTH_SIZE[1] / COLOUR_SIZE[1]
    cy = (colour.cy + 0.5) * scale - 0.5
    return Camera(width, height, colour.fx * scale, colour.fy * scale, (width - 1) / 2, cy)
