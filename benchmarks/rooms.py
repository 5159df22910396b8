"""Rooms in generated flats

    PYTHONPATH=test python benchmarks/rooms.py [--seeds FIRST END]

Each flat is mapped with true poses and labels, in voxels of 5 cm. True and found rooms are matched
one to one, and a true room without a match scores 0. The method was chosen on seeds 0 to 39.
"""

import argparse

import numpy as np
from flats import CORRIDOR, Flat
from mapping.maps import mapped
from measuring import print_table


def figures(seeds):
    ious, found, corridors, named, wrongly_named, goals = [], 0, 0, 0, 0, 0
    for flat in map(Flat, seeds):
        with mapped(flat.keyframes()) as made, made.stored() as stored:
            rooms = stored.rooms()
        matches, has_corridor = flat.ious(rooms), flat.cells[0].room == CORRIDOR
        is_named = has_corridor and getattr(matches[CORRIDOR][1], "kind", "") == "corridor"
        ious += [iou for iou, _ in matches]
        found, corridors, named = found + len(rooms), corridors + has_corridor, named + is_named
        wrongly_named += sum(room.kind == "corridor" for room in rooms) - is_named
        goals += sum(room.goal is not None for room in rooms)
    return {
        "Flats": len(seeds),
        "True rooms": len(ious),
        "Found": found,
        "With a goal": goals,
        "Mean IoU": f"{np.mean(ious):.3f}",
        "Under 0.8": np.count_nonzero(np.less(ious, 0.8)),
        "Corridors named": f"{named} of {corridors}",
        "Others named corridor": wrongly_named,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs=2, type=int, default=(100, 140), metavar=("FIRST", "END"))
    row = figures(range(*parser.parse_args().seeds))
    print_table(list(row), [row.values()])
