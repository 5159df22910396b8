"""The whole pipeline, on a recording

    python benchmarks/offline_speed.py DATA/tum_fr1_rpy DATA/tum_fr1_desk DATA/redkitchen

This times `pvmap map` with SLAM and the default model, from start to exit, with warm caches. The
figures are the median of three runs. Version 0.1.0 takes turns with it, and makes no objects, rooms
or free space. "Labelled" counts the keyframes that the network ran on.

The last columns compare each map with a reference: the `accurate` model on every fifth frame, on
the same poses. They give the share of the reference's voxels that have one of the map's within
5 cm, and the share of those pairs that agree in their label. The thresholds of label propagation
were chosen on the last two recordings.
"""

import argparse
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measuring import print_table, pvmap
from plyfile import PlyData
from scipy.spatial import KDTree

from pvmap.geometry.up import LEVELLED, Up, Z
from pvmap.io.stamped_lists import read_trajectory
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.recordings.opening import open_recording

ROOT, RELEASE = Path(__file__).resolve().parents[1], "109fda0"
RUNS, NEAR_M = 3, 0.05
HEADING = (
    "Recording", "Version", "Time", "Against 0.1.0", "Peak memory", "Keyframes", "Labelled",
    "Voxels found", "Labels agree",
)  # fmt: skip


def labelled_fifth(recording, path):
    segmenter = Segmenter(read_model("accurate"), concurrent=True)
    frames = [
        replace(frame, up=Up(Z, LEVELLED).turned(pose.T))
        for frame in islice(open_recording(recording), 0, None, 5)
        if (pose := path.at(frame.stamp_ns)) is not None
    ]
    with ThreadPoolExecutor(segmenter.concurrency) as pool:
        return list(pool.map(segmenter.segment, frames))


def compared(folder, fifth):
    """Returns the shares of the reference's voxels that a map has found, and has labelled alike."""
    path = read_trajectory(folder / "trajectory.txt")
    with SemanticMap(fifth[0].classes) as fused:
        for labelled in fifth:
            if (pose := path.at(labelled.frame.stamp_ns)) is not None:
                fused.fuse(labelled, pose)
        fused.flush(whole=True)
        with fused.stored() as stored:
            reference = stored.voxels()
    ours = PlyData.read(folder / "map.ply")["vertex"]
    gaps_m, rows = KDTree(np.column_stack([ours[axis] for axis in "xyz"])).query(reference.centres)
    is_found = gaps_m < NEAR_M
    return is_found.mean(), np.mean((ours["label"][rows] == reference.labels)[is_found])


def rows_of(recording, checkouts, work):
    def run(version):
        mapping = "map", recording, "--overwrite", "--out", work / version
        return pvmap(*mapping, checkout=checkouts[version])

    _warming, *runs = ([run(version) for version in checkouts] for _ in range(1 + RUNS))
    medians = dict(zip(checkouts, np.median(runs, axis=0), strict=True))
    path = read_trajectory(work / "This one/trajectory.txt")
    fifth = labelled_fifth(recording, path)
    for version, (seconds, peak_mb) in medians.items():
        counts = json.loads((work / version / "report.json").read_text())["counts"]
        shares = (f"{100 * share:.1f} %" for share in compared(work / version, fifth))
        yield (
            f"`{recording.name}`", version, f"{seconds:.1f} s",
            f"{seconds / medians['0.1.0'][0]:.2f}", f"{peak_mb:.0f} MB", counts["keyframes"],
            counts.get("segmented", counts["keyframes"]), *shares,
        )  # fmt: skip


def main(work):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, nargs="+")
    given = parser.parse_args()
    archive = subprocess.check_output(["git", "archive", "--prefix=old/", RELEASE], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", work], input=archive, check=True)
    checkouts = {"0.1.0": work / "old", "This one": ROOT}
    tables = (rows_of(each, checkouts, work) for each in given.recordings)
    print_table(HEADING, [row for rows in tables for row in rows])


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(folder))
