"""Peak memory of `pvmap map` on a bag, and on one ten times as long that walks the same path.

PYTHONPATH=test python benchmarks/bag_memory.py FOLDER [CONTAINER...]
"""

import os
import sys
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import wire
from measuring import pvmap
from recordings.bag_writer import camera_messages, write_bag

from pvmap.recordings.opening import open_recording
from pvmap.settings import SlamSettings

FRAMES, PERIOD_NS = 100, 10**8


def messages(frames, count):
    for index, frame in enumerate(islice(cycle([*frames, *frames[::-1]]), count)):
        stamp_ns = 10**12 + index * PERIOD_NS
        yield from camera_messages([replace(frame, stamp_ns=stamp_ns)])
        yield "/tf", stamp_ns, wire.tf(stamp_ns, ("map", wire.OPTICAL, frame.given_pose))


def main(folder, containers):
    poses = SlamSettings(poses=os.fspath(folder / "groundtruth.txt"))
    frames = list(islice(open_recording(folder, slam=poses), FRAMES))
    for container in containers or ("mcap storage", "sqlite3", "bag"):
        for count in FRAMES, 10 * FRAMES:
            with TemporaryDirectory() as scratch:
                bag = write_bag(Path(scratch, "bag"), messages(frames, count), container)
                _, peak = pvmap(
                    "map", bag, "--poses", "tf", "--model", "fast", "--out", Path(scratch, "map")
                )
                print(f"{container}, {count} frames: {peak:.0f} MB", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
