"""A long run, live

    python benchmarks/live_endurance.py DATA/tum_fr1_rpy 12

This checks that delay and memory stay steady in a long run. It plays the recording forwards and
backwards at 30 Hz for the given number of minutes, and measures as for the whole pipeline.
"""

import sys
from itertools import cycle, islice, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from live_runs import watch
from measuring import print_table

from pvmap.io.stamped_lists import format_stamp, read_image_list

RATE_HZ, PARTS, SAME_TIME_NS = 30, 6, 20_000_000


def to_and_fro(recording, folder, minutes):
    colours, depths = (read_image_list(recording / f"{kind}.txt") for kind in ("rgb", "depth"))
    pairs = [
        (colour, depth[1])
        for stamp_ns, colour in colours
        if abs((depth := min(depths, key=lambda d: abs(d[0] - stamp_ns)))[0] - stamp_ns)
        < SAME_TIME_NS
    ]
    played = list(islice(cycle(pairs + pairs[-2:0:-1]), round(minutes * 60 * RATE_HZ)))
    for kind, files in zip(("rgb", "depth"), zip(*played, strict=True), strict=True):
        stamps = (format_stamp(10**12 + i * 10**9 // RATE_HZ) for i in range(len(files)))
        lines = (f"{stamp} {file}\n" for stamp, file in zip(stamps, files, strict=True))
        (folder / f"{kind}.txt").write_text("".join(lines))
    (folder / "camera.yaml").symlink_to(recording / "camera.yaml")
    return folder


if __name__ == "__main__":
    recording, minutes, rows = Path(sys.argv[1]).resolve(), float(sys.argv[2]), []
    with TemporaryDirectory() as folder:
        run = watch(to_and_fro(recording, Path(folder), minutes))
    for start, end in pairwise(np.linspace(0, minutes, PARTS + 1)):
        delays_s, memory_mb = (
            [value for at_s, value in series if start <= at_s / 60 < end]
            for series in (run.delays, run.memory)
        )
        late = (f"{seconds:.2f} s" for seconds in np.percentile(delays_s or [np.nan], (50, 95)))
        rows.append(
            (f"{start:g} to {end:g}", len(delays_s), *late, f"{np.median(memory_mb):.0f} MB")
        )
    print_table(("Minutes", "Keyframes", "Median delay", "95th percentile", "Memory"), rows)
    counts = run.report["counts"]
    print(
        f"{100 * counts['tracked'] / counts['frames']:.1f} % of the frames were tracked, "
        f"with {counts['anchors']} anchors."
    )
