"""The whole pipeline, on a recording

    python benchmarks/offline_speed.py DATA/tum_fr1_rpy

`pvmap map` with SLAM and the default model, from the command's start to its end, once its caches
are filled: the median of three runs. Its map is set against that of every fifth frame, on the same
poses. Depth is noisy, so a surface seen in other frames often falls into a neighbouring voxel: the
last row shows how much that accounts for.
"""

import json
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from measuring import print_table, pvmap
from scipy.spatial import KDTree

from pvmap.mapping.stored_map import StoredMap
from pvmap.recordings.stamped_lists import read_trajectory


def coverage(title, folder, reference):
    with StoredMap(folder) as ours, StoredMap(reference) as theirs:
        gaps, _ = KDTree(ours.voxels().centres).query(theirs.voxels().centres)
        gaps, count = gaps / ours.voxel_size_m, ours.count()
    keyframes = json.loads((folder / "report.json").read_text())["counts"]["keyframes"]
    shares = count / len(gaps), np.mean(gaps < 1.1), np.mean(gaps < 0.1)
    return title, keyframes, *(f"{100 * share:.0f} %" for share in shares)


def main(recording, work):
    mapping = ("map", recording, "--overwrite", "--out")
    pvmap(*mapping, ours := work / "ours", "--end", 2)
    seconds, peak_mb = map(median, zip(*(pvmap(*mapping, ours) for _ in range(3)), strict=True))
    stamps_ns = read_trajectory(ours / "trajectory.txt").stamps_ns
    length_s = (stamps_ns[-1] - stamps_ns[0]) / 1e9
    cells = f"{length_s:.1f} s", f"{seconds:.1f} s", f"{len(stamps_ns) / seconds:.0f}"
    print_table(
        ("The recording lasts", "`pvmap map`", "Frames a second", "Peak memory", "`pvmap --help`"),
        [(*cells, f"{peak_mb:.0f} MB", f"{pvmap('--help')[0]:.1f} s")],
    )
    (config := work / "all.yaml").write_text("keyframes: {min_turn_deg: 0.001}")
    fifths = ("--stride", 5, "--config", config, "--poses", ours / "trajectory.txt")
    pvmap(*mapping, reference := work / "fifths", *fifths)
    pvmap(*mapping, other := work / "other", *fifths, "--start", 0.05)
    maps = {"`pvmap map`": ours, "Another fifth of the frames": other}
    print_table(
        ("Map", "Keyframes", "Voxels, by count", "The same or the next voxel", "The same voxel"),
        [coverage(title, folder, reference) for title, folder in maps.items()],
    )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(sys.argv[1], Path(folder))
