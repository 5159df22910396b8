"""How often `pvmap label-cloud` finds a cloud's up and unit, refuses, or is wrong.

    python benchmarks/cloud_reading.py DATA [--tuning]

Each cloud is shown as it is, and in three other forms drawn at random: turned, scaled, and both.
A reading is right if it has the unit, and up within 10 degrees.
"""

import argparse
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from cloud_scenes import for_tuning, held_out
from measuring import print_table
from scipy.spatial.transform import Rotation

from pvmap.errors import InputError
from pvmap.geometry.cloud import Cloud
from pvmap.networks.cloud_up.choice import UNITS_M, UPRIGHT, find_convention
from pvmap.networks.cloud_up.sample import Sample
from pvmap.networks.cloud_up.search import CloudConvention
from pvmap.networks.model_file import read_cloud_model
from pvmap.networks.spherical.cubes import Cubes

SHAPE = read_cloud_model("sphere").card.architecture
OUTCOMES = ("Right", "Refused", "Wrong, with a note", "Wrong")


def forms(random):
    """A rotation into the file's axes, and the file's unit."""

    def turn():
        if random.random() < 0.5:
            return UPRIGHT[random.choice(["x", "y", "-x", "-y", "-z"])].T
        return Rotation.random(random_state=random).as_matrix()

    def unit_m():
        return UNITS_M[random.choice(["ft", "ft", "in", "cm", "mm"])]

    return {
        "z up, metres": (np.eye(3), 1.0),
        "Turned": (turn(), 1.0),
        "Another unit": (np.eye(3), unit_m()),
        "Both": (turn(), unit_m()),
    }


def outcome(points, truth):
    sample = Sample()
    sample.add(points)
    try:
        found, is_sure = find_convention(sample, None, None)
        if found.unit_m == truth.unit_m and found.up @ truth.up > np.cos(np.radians(10)):
            return "Right"
        cubes = Cubes([Cloud(points * found.unit_m)], SHAPE.cube_m)
        cubes.check_density(SHAPE.level_spacings_m[-2])
    except InputError:
        return "Refused"
    return "Wrong" if is_sure else "Wrong, with a note"


def report(clouds):
    random, counts, longest_s = np.random.default_rng(0), defaultdict(Counter), 0
    for name, cloud in clouds:
        for form, (turn, unit_m) in forms(random).items():
            points, start = cloud.points @ turn.T / unit_m, time.process_time()
            if (result := outcome(points, CloudConvention(turn[:, 2], unit_m))) != "Right":
                print(f"{name}, {form}, {unit_m} m: {result}", file=sys.stderr)
            longest_s = max(longest_s, time.process_time() - start)
            counts["One view" if "view" in name else "Several", form][result] += 1
    rows = [(*key, *(found[each] for each in OUTCOMES)) for key, found in counts.items()]
    print_table(("Views", "Form", *OUTCOMES), rows)
    print(f"The longest search took {longest_s:.1f} s of CPU.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tuning", action="store_true", help="the clouds that set the margins")
    arguments = parser.parse_args()
    report((for_tuning if arguments.tuning else held_out)(arguments.data))
