"""The whole pipeline, live

    python benchmarks/live_speed.py DATA/tum_fr1_rpy

This runs `pvmap live` with SLAM and the default model. The delay is the time from a frame's
publication until its voxels arrive on `map/updates`. The nodes share the cores with the player,
which decodes the files, and with the listener that measures the delay.

Each row pools three runs, because one run has too few keyframes for a percentile. The 960x540 input
is the middle of each colour and depth image, enlarged. Memory is summed over all processes, so it
counts shared libraries several times.
"""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from live_runs import watch
from measuring import print_table

from pvmap.io.calibration import write_camera
from pvmap.io.images import write_image
from pvmap.io.stamped_lists import format_stamp
from pvmap.recordings.opening import open_recording

WIDTH, HEIGHT, TUM_UNITS, RUNS = 960, 540, 5000, 3
HEADING = "Input", "Tracked", "Keyframes", "Median delay", "95th percentile", "Peak memory"


def enlarged(recording, folder):
    stamps = []
    for frame in open_recording(recording):
        size = WIDTH, WIDTH * frame.camera.height // frame.camera.width
        top, camera = (size[1] - HEIGHT) // 2, frame.camera.resized(*size)
        rgb = cv2.resize(frame.rgb, size)
        depth = cv2.resize(frame.depth * TUM_UNITS, size, interpolation=cv2.INTER_NEAREST)
        stamps.append(stamp := format_stamp(frame.stamp_ns))
        write_image(folder / f"rgb/{stamp}.jpg", rgb[top : top + HEIGHT])
        write_image(folder / f"depth/{stamp}.png", depth[top : top + HEIGHT].round().astype("u2"))
    write_camera(folder / "camera.yaml", replace(camera, height=HEIGHT, cy=camera.cy - top))
    for kind, suffix in ("rgb", "jpg"), ("depth", "png"):
        (folder / f"{kind}.txt").write_text("".join(f"{s} {kind}/{s}.{suffix}\n" for s in stamps))
    return folder


def row(title, *arguments):
    runs = [watch(*arguments) for _ in range(RUNS)]
    counts = sum((Counter(run.report["counts"]) for run in runs), Counter())
    delays_s = [delay_s for run in runs for _, delay_s in run.delays]
    for run in runs:
        print(title, run.report["dropped"], run.report["stage_ms"], file=sys.stderr)
    return (
        title,
        f"{100 * counts['tracked'] / counts['frames']:.1f} %",
        round(counts["keyframes"] / RUNS),
        *(f"{seconds:.2f} s" for seconds in np.percentile(delays_s, (50, 95))),
        f"{max(megabytes for run in runs for _, megabytes in run.memory):.0f} MB",
    )


if __name__ == "__main__":
    recording = Path(sys.argv[1])
    with TemporaryDirectory() as folder:
        inputs = {
            "640x480 at 30 Hz": [recording],
            "960x540 at 30 Hz": [enlarged(recording, Path(folder))],
            "960x540 at 30 Hz, `fast` model": [folder, "--model", "fast"],
            "640x480 at 90 Hz": [recording, "--rate", "3"],
        }
        print_table(HEADING, [row(title, *arguments) for title, arguments in inputs.items()])
