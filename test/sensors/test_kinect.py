import os
import signal
import time
from collections import Counter
from functools import partial
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from sensors.camera_streams import unreliable_camera

from pvmap.errors import InputError
from pvmap.io.images import read_colour, read_image
from pvmap.sensors.kinect import watchdog
from pvmap.sensors.kinect.calibration import factory_calibration, read_calibration
from pvmap.sensors.kinect.clock import TICK_NS, TICKS
from pvmap.sensors.kinect.frames import Capture, frames, registered

# Of the size that real cameras report.
INFRARED = {
    "fx": 365,
    "fy": 365,
    "cx": 254,
    "cy": 211,
    "k1": 0.09,
    "k2": -0.27,
    "k3": 0.09,
    "p1": 0,
    "p2": 0,
}
COLOUR = {
    **{f"{m}_x{i}y{j}": 0 for m in ("mx", "my") for i in range(4) for j in range(4 - i)},
    **{"fx": 1081.37, "fy": 1081.37, "cx": 959.5, "cy": 539.5, "shift_d": 863, "shift_m": 52},
    **{"mx_x0y0": 0.153, "mx_x1y0": 0.64, "mx_x0y1": 0.005, "mx_x3y0": 5e-4, "mx_x1y2": 4e-4},
    **{"my_x0y0": 0.036, "my_x0y1": 0.64, "my_x1y0": -0.005, "my_x0y3": 7e-4, "my_x2y1": 5e-4},
}
FACTORY = factory_calibration(SimpleNamespace(**COLOUR), SimpleNamespace(**INFRARED))


def corners(path):
    file = cv2.FileStorage(str(path), cv2.FILE_STORAGE_READ)
    node = file.getNode("points")
    return np.reshape([node.at(i).real() for i in range(node.size())], (-1, 2))


def square_centres(corners):
    grid = corners.reshape(7, 5, -1)
    return np.concatenate((grid[1:, 1:] + grid[:-1, :-1]) / 2)


@pytest.mark.parametrize("name", ["0000", "0050"])
def test_the_chessboards_infrared_corners_land_on_its_colour_corners(real_data, name):
    folder = real_data / "kinect2/captures"
    calibration, depth_mm = read_calibration(folder), read_image(folder / f"{name}_sync_depth.png")
    infrared, colour = (
        corners(folder / f"{name}_sync_{kind}_points.yaml") for kind in ("ir", "color")
    )

    def at_corners(image):
        where = infrared.astype("f4")[None]
        return cv2.remap(image.astype("f4"), where, None, cv2.INTER_LINEAR)[0]

    readings = at_corners(cv2.medianBlur(depth_mm, 5)) / 1000 + calibration.depth_shift_m
    points = at_corners(calibration.depth.rays) * readings[:, None] + calibration.depth.offset_m
    errors = np.linalg.norm(calibration.colour.project(points) - colour, axis=1)
    assert errors.mean() < 3  # colour pixels, of which three are one of the depth sensor's

    # And through the whole bridge, from the mirrored pictures that a camera gives.
    rgb = read_colour(folder / f"{name}_sync_color.png")
    for resolution, size in {"hd": (1080, 1920), "qhd": (540, 960), "sd": (424, 512)}.items():
        frame = registered(0, rgb[:, ::-1].copy(), depth_mm[:, ::-1], calibration, resolution)
        assert frame.rgb.shape[:2] == frame.depth.shape == size
        u, v = np.rint(frame.camera.project(points)).astype(int).T
        assert np.median(np.abs(frame.depth[v, u] - points[:, 2])) < 0.005
        centres = np.rint(frame.camera.project(square_centres(points))).astype(int)
        was = np.rint(square_centres(colour)).astype(int)
        squares = frame.rgb[centres[:, 1], centres[:, 0], 0], rgb[was[:, 1], was[:, 0], 0]
        assert np.corrcoef(*squares)[0, 1] > 0.9


def test_a_second_cameras_files_are_read_and_a_broken_one_is_named(real_data, tmp_path):
    folder = real_data / "kinect2/calibration_196605135147"
    assert read_calibration(folder).T_colour_infrared[0, 3] == pytest.approx(-0.052, abs=0.003)
    for file in folder.iterdir():
        (tmp_path / file.name).write_text(file.read_text().replace("translation", "shift"))
    with pytest.raises(InputError, match=r"calib_pose\.yaml has no valid 'translation'"):
        read_calibration(tmp_path)


def raw_scene():
    """A wall, and before it a red board on the right of the mirrored pictures."""
    rgb, depth_mm = np.zeros((1080, 1920, 3), "u1"), np.full((424, 512), 3000, "f4")
    rgb[:, 1300:, 0], depth_mm[150:280, 380:450] = 255, 1000
    return rgb, depth_mm


def test_an_asymmetric_scene_keeps_its_handedness():
    frame = registered(0, *raw_scene(), FACTORY, "qhd")
    board = (frame.depth > 0) & (frame.depth < 2)
    assert frame.points[board][:, 0].max() < -0.3
    assert frame.rgb[board][:, 0].min() == 255
    assert np.mean(frame.depth[:, 400:780] > 0) == 1  # no cracks


def test_the_factory_calibration_registers_as_libfreenect2_does():
    freenect2 = pytest.importorskip("freenect2", reason="needs libfreenect2 and its binding")
    kinds = {"IrCameraParams": INFRARED, "ColorCameraParams": COLOUR}
    lenses = [freenect2.ffi.new(f"{kind} *", values) for kind, values in kinds.items()]
    rgb, depth_mm = raw_scene()
    colour, depth = freenect2.Frame.create(1920, 1080, 4), freenect2.Frame.create(512, 424, 4)
    colour.format, depth.format = freenect2.FrameFormat.BGRX, freenect2.FrameFormat.Float
    depth.to_array()[:] = depth_mm
    *_, big = freenect2.Registration(*(lens[0] for lens in lenses)).apply(
        colour, depth, with_big_depth=True
    )
    theirs = big.to_array()[1:-1, ::-1] / 1000
    ours = registered(0, rgb, depth_mm, FACTORY, "hd").depth
    centres = [np.mean(np.nonzero(np.isclose(each, 1)), axis=1) for each in (ours, theirs)]
    np.testing.assert_allclose(*centres, atol=1)
    assert np.mean(np.isclose(ours, theirs)[np.isfinite(theirs)]) > 0.99


def test_late_colour_is_paired_by_device_time_across_the_wrap_of_its_ticks():
    random, captures, start = np.random.default_rng(0), [], TICKS - 1000
    for index in range(12):
        ticks = start + 266 * index
        for is_colour, lag_ms in (False, 10), (True, 150):
            rgb, depth_mm = (
                np.full((1080, 1920, 3), index, "u1"),
                np.full((424, 512), 1000.0 + 100 * index),
            )
            arrived_ns = 10**18 + ticks * TICK_NS + int(1e6 * (lag_ms + random.uniform(0, 8)))
            if is_colour or index != 7:
                captures.append(
                    Capture(
                        is_colour,
                        (ticks + 40 * is_colour) % TICKS,
                        arrived_ns,
                        rgb if is_colour else depth_mm,
                    )
                )
    dropped = Counter()
    found = list(frames(sorted(captures, key=lambda c: c.arrived_ns), FACTORY, "sd", dropped))
    indices = [index for index in range(12) if index != 7]
    assert [frame.rgb[212, 256, 0] for frame in found] == indices
    assert [round(10 * frame.depth[212, 256]) - 10 for frame in found] == indices
    taken_ns = 10**18 + (start + 40 + 266 * np.array(indices)) * TICK_NS
    delays_ms = ([frame.stamp_ns for frame in found] - taken_ns) / 1e6
    assert 10 <= delays_ms.min() <= delays_ms.max() < 13
    assert dropped.total() == 1


def test_depth_that_a_slow_cpu_decodes_still_finds_its_colour():
    (rgb, depth_mm), captures = raw_scene(), []
    for index in range(45):
        ticks = 266 * index
        captures.append(Capture(True, ticks, 10**18 + ticks * TICK_NS, rgb))
        if index in (20, 40):  # two thirds of a second after it was taken
            captures.append(Capture(False, ticks - 266 * 20, captures[-1].arrived_ns, depth_mm))
    assert len(list(frames(captures, FACTORY, "sd", Counter()))) == 2


def test_an_absent_stalled_or_crashed_camera_is_named_and_reopened(tmp_path, monkeypatch):
    for name in ("STALL_S", "RETRY_S", "CLOSING_S"):
        monkeypatch.setattr(watchdog, name, 0.5 if name == "STALL_S" else 0.05)
    streams = 2 * [partial(unreliable_camera, tmp_path)]
    camera, events = watchdog.Watchdog(streams.pop), {}
    os.kill(camera._process.pid, signal.SIGINT)  # Ctrl-C, while it loads, is no crash
    deadline_s = time.monotonic() + 120
    while 3 not in events and time.monotonic() < deadline_s:
        events[camera.poll() or camera.problem.split(".")[0]] = None
        time.sleep(0.005)
    camera.close()
    assert [each for each in events if each][1:] == [
        "No camera", 1, "The camera has stalled", 2, "The camera's driver has crashed", 3,
    ]  # fmt: skip
    assert not streams  # it was prepared at first, and again only after the crash
