"""Precision and recall of a map's furniture, against a model-labelled inventory.

    python benchmarks/inventory.py RECORDING MAP_FOLDER

The map is aligned to the recording's groundtruth.txt by its trajectory. An object matches a listed
thing of its class whose centre is within 30 cm, one to one. Things that the recording only glimpses
need not be found, and are not counted if they are.
"""

import csv
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import print_table
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from pvmap.io.stamped_lists import read_trajectory
from pvmap.mapping.stored_map import StoredMap

FURNITURE = {
    "bed", "bookshelf", "chair", "desk", "dresser", "night stand", "refrigerator", "shelves",
    "sofa", "table",
}  # fmt: skip
BATHROOM = {"bathtub", "shower curtain", "toilet"}  # neither recording has any
MATCH_M = 0.3
HEADING = "Recording", "Precision", "Recall", "Widest chair", "Listed"


class Item(NamedTuple):
    names: list[str]  # all that are right
    centre: np.ndarray
    is_wanted: bool


def read_inventory(name):
    lines = Path(__file__).with_name("inventories").joinpath(f"{name}.csv").read_text().splitlines()
    return [
        Item(
            [row["class"], *row["also"].split(";")],
            np.array([row[axis] for axis in "xyz"], float),
            row["class"] in FURNITURE and row["glimpsed"] == "0",
        )
        for row in csv.DictReader(line for line in lines if not line.startswith("#"))
    ]


def in_reference_frame(points, recording, folder):
    ours = read_trajectory(folder / "trajectory.txt")
    reference = read_trajectory(recording / "groundtruth.txt")
    poses = zip(ours.poses, map(reference.at, ours.stamps_ns), strict=True)
    pairs = np.array([pair for pair in poses if pair[1] is not None])
    source, target = pairs[..., :3, 3].swapaxes(0, 1)
    turn = Rotation.align_vectors(target - target.mean(axis=0), source - source.mean(axis=0))[0]
    return turn.apply(points - source.mean(axis=0)) + target.mean(axis=0)


def result(recording, folder):
    with StoredMap(folder) as stored:
        things = [thing for thing in stored.objects() if thing.name in FURNITURE | BATHROOM]
    items = read_inventory(recording.name)
    centres = in_reference_frame(np.array([t.centre for t in things]), recording, folder)
    distances_m = np.linalg.norm(centres[:, None] - [item.centre for item in items], axis=-1)
    fits = (distances_m < MATCH_M) & [[t.name in item.names for item in items] for t in things]
    pairs = zip(*linear_sum_assignment(np.where(fits, distances_m, 1e3)), strict=True)
    matches = {ours: theirs for ours, theirs in pairs if fits[ours, theirs]}
    wanted = {row for row, item in enumerate(items) if item.is_wanted}
    right, spurious = len(wanted & {*matches.values()}), {*range(len(things))} - {*matches}
    widest_m = max((t.box.size[0] for t in things if t.name == "chair"), default=0)
    counts = ", ".join(f"{n} {name}" for name, n in Counter(t.name for t in things).most_common())
    shares = (f"{right} of {n} ({right / n:.0%})" for n in (right + len(spurious), len(wanted)))
    for row in sorted(spurious):
        print("Spurious:", things[row].name, centres[row].round(2), file=sys.stderr)
    for row in sorted(wanted - {*matches.values()}):
        print("Missed:", items[row].names[0], items[row].centre, file=sys.stderr)
    return f"`{recording.name}`", *shares, f"{widest_m:.2f} m", counts


if __name__ == "__main__":
    print_table(HEADING, [result(*map(Path, sys.argv[1:]))])
