"""The map, its objects and words, in real rooms

    python benchmarks/real_rooms.py DATA

This maps four recordings with default settings: `apartment` on its given poses, and the others with
SLAM. The tables score [the surface and the grid](map.md#quality), the
[furniture](objects.md#furniture-in-real-rooms) and [questions in words](words.md#results). Those
pages define the figures, and say what was tuned on these recordings. The inventories and the
questions are model-labelled.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import inventory
import map_quality
import questions
from measuring import print_table, pvmap

NAMES = "apartment", "redkitchen", "tum_fr1_desk", "tum_fr1_rpy"


def main(data, maps):
    for name in NAMES:
        poses = ("--poses", data / name / "groundtruth.txt") if name == "apartment" else ()
        pvmap("map", data / name, "--out", maps / name, "--overwrite", *poses)
    for script, names in (map_quality, NAMES), (inventory, NAMES[:2]), (questions, NAMES[:3]):
        print_table(script.HEADING, [script.result(data / name, maps / name) for name in names])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--maps", type=Path, help="a folder in which to keep the maps")
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        main(given.data, given.maps or Path(folder))
