"""The whole pipeline, live

    python benchmarks/live_speed.py DATA/tum_fr1_rpy

This runs `pvmap live` with SLAM and the default model. The delay is the time from a frame's
publication until its voxels arrive on `map/updates`. The nodes share the cores with the player,
which decodes the files, and with the listener that measures the delay.

Each row pools three runs, because one run has too few keyframes for a percentile. The 960x540 input
is the middle of each colour and depth image, enlarged. Cores and peak memory are those of all nodes
but the player, which stands for the camera. Shared pages count once. Caches are warm.
"""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from live_runs import watch, write_recording
from measuring import print_table

from pvmap.geometry.frame import Frame
from pvmap.recordings.opening import open_recording

WIDTH, HEIGHT, RUNS = 960, 540, 3
HEADING = "Input", "Tracked", "Keyframes", "Median delay", "95th percentile", "Cores", "Memory"


def enlarged(recording):
    for frame in open_recording(recording):
        size = WIDTH, WIDTH * frame.camera.height // frame.camera.width
        top, camera = (size[1] - HEIGHT) // 2, frame.camera.resized(*size)
        rgb = cv2.resize(frame.rgb, size)[top : top + HEIGHT]
        depth = cv2.resize(frame.depth, size, interpolation=cv2.INTER_NEAREST)[top : top + HEIGHT]
        yield Frame(frame.stamp_ns, rgb, depth, replace(camera, height=HEIGHT, cy=camera.cy - top))


def row(title, *arguments):
    runs = [watch(*arguments) for _ in range(RUNS)]
    counts = sum((Counter(run.report["counts"]) for run in runs), Counter())
    delays_s = [delay_s for run in runs for _, delay_s in run.delays]
    cores = [run.cores(0, max(run.taken.values())) for run in runs]
    for run, each in zip(runs, cores, strict=True):
        print(title, run.report["dropped"], run.report["stage_ms"], each, file=sys.stderr)
    return (
        title,
        f"{100 * counts['tracked'] / counts['frames']:.1f} %",
        round(counts["keyframes"] / RUNS),
        *(f"{seconds:.2f} s" for seconds in np.percentile(delays_s, (50, 95))),
        f"{np.mean([sum(c.values()) - c['player'] for c in cores]):.2f}",
        f"{max(megabytes for run in runs for _, megabytes in run.memory):.0f} MB",
    )


if __name__ == "__main__":
    recording = Path(sys.argv[1])
    with TemporaryDirectory() as folder:
        inputs = {
            "640x480 at 30 Hz": [recording],
            "960x540 at 30 Hz": [write_recording(enlarged(recording), Path(folder))],
            "960x540 at 30 Hz, `fast` model": [folder, "--model", "fast"],
            "640x480 at 90 Hz": [recording, "--rate", "3"],
        }
        for model in "default", "fast":  # a model's first start converts it, which takes memory
            watch(recording, "--model", model)
        print_table(HEADING, [row(title, *arguments) for title, arguments in inputs.items()])
