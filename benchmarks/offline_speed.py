"""The whole pipeline, on a recording

    python benchmarks/offline_speed.py DATA/tum_fr1_rpy

This times `pvmap map` with SLAM and the default model, from start to exit, with warm caches. The
figures are the median of three runs.

The second table shows how complete the map is. The reference is a map of every fifth frame, on the
same poses. The columns give the voxel count relative to the reference, and the share of reference
voxels that the map has, within one voxel or exactly. Depth noise alone often moves a surface into a
neighbouring voxel. The last row shows the size of that effect, by mapping a different fifth of the
frames.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from measuring import print_table, pvmap
from scipy.spatial import KDTree

from pvmap.io.stamped_lists import read_trajectory
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.stored_map import StoredMap
from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.recordings.opening import open_recording
from pvmap.settings import MapSettings


def fifths(recording, path, firsts):
    """For each first frame: the count of the frames that were fused, and the voxels' centres."""
    segmenter = Segmenter(read_model("default"), concurrent=True)
    for first in firsts:
        frames = islice(open_recording(Path(recording)), first, None, 5)
        posed = [(f, pose) for f in frames if (pose := path.at(f.stamp_ns)) is not None]
        with (
            SemanticMap(segmenter.classes) as fused,
            ThreadPoolExecutor(segmenter.concurrency) as pool,
        ):
            labelled = pool.map(segmenter.segment, [frame for frame, _ in posed])
            for keyframe, (_, pose) in zip(labelled, posed, strict=True):
                fused.fuse(keyframe, pose)
            with fused.stored() as stored:
                yield len(posed), stored.voxels().centres


def coverage(title, keyframes, centres, reference):
    gaps = KDTree(centres).query(reference)[0] / MapSettings().voxel_size_m
    shares = len(centres) / len(gaps), np.mean(gaps < 1.1), np.mean(gaps < 0.1)
    return title, keyframes, *(f"{100 * share:.0f} %" for share in shares)


def main(recording, work):
    mapping = ("map", recording, "--overwrite", "--out")
    pvmap(*mapping, ours := work / "ours", "--end", 2)
    seconds, peak_mb = map(median, zip(*(pvmap(*mapping, ours) for _ in range(3)), strict=True))
    stamps_ns = (path := read_trajectory(ours / "trajectory.txt")).stamps_ns
    length_s = (stamps_ns[-1] - stamps_ns[0]) / 1e9
    cells = f"{length_s:.1f} s", f"{seconds:.1f} s", f"{len(stamps_ns) / seconds:.0f}"
    print_table(
        ("The recording lasts", "`pvmap map`", "Frames a second", "Peak memory", "`pvmap --help`"),
        [(*cells, f"{peak_mb:.0f} MB", f"{pvmap('--help')[0]:.1f} s")],
    )
    (_, reference), other = fifths(recording, path, (0, 2))
    with StoredMap(ours) as stored:
        maps = {
            "`pvmap map`": (
                json.loads((ours / "report.json").read_text())["counts"]["keyframes"],
                stored.voxels().centres,
            )
        }
    maps["Another fifth of the frames"] = other
    print_table(
        ("Map", "Keyframes", "Voxels, by count", "The same or the next voxel", "The same voxel"),
        [coverage(title, *each, reference) for title, each in maps.items()],
    )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(sys.argv[1], Path(folder))
