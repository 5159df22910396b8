"""How well `pvmap label-cloud` labels whole rooms from their points and colours alone.

    python benchmarks/cloud_labels.py [MAP ...] [--rooms 2] [--view-models accurate default]

A map's voxels are scored against the labels that the camera gave them. Generated rooms are scored
against their true labels. With `--keep DIR`, the clouds, the results and their maps stay there.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
from measuring import print_table, pvmap
from plyfile import PlyData

from pvmap.export.point_files import COLOUR, POSITION, write_records
from pvmap.geometry.cloud import Cloud, as_records
from pvmap.geometry.poses import transform
from pvmap.geometry.surface import levelling_pose
from pvmap.mapping.stored_map import StoredMap
from pvmap.networks.spherical.cubes import Cubes
from pvmap.semantics.classes import nyu40
from pvmap.simulation.random_room import RandomRoom
from pvmap.training.metrics import ConfusionMatrix

FIRST_SEED, ROOM_VIEWS, VOXEL_M = 10, 36, 0.025
CLASSES = ("sofa", "door", "chair")


def of_map(path):
    with StoredMap(path) as stored:
        voxels, level = stored.voxels(), levelling_pose(stored.up().direction)
    return Cloud(transform(level, voxels.centres), voxels.colours, voxels.labels)


def generated(seed):
    def part(view):
        frame, seen = view.frame, view.frame.depth > 0
        points = transform(view.pose, frame.depth_camera.back_project(view.exact_depth)[seen])
        return Cloud(points, frame.colours[seen], view.labels[seen])

    room = RandomRoom(seed, ROOM_VIEWS)
    cubes = Cubes((part(room.view(index)) for index in range(len(room))), VOXEL_M)
    points = cubes.points(np.arange(len(cubes))) + cubes.corner_m(0)
    return Cloud(points, cubes.appearance[:, :3].astype(np.uint8), cubes.labels)


def scores(file, out, truth, options):
    start_s = sum(os.times()[2:4])
    _, peak_mb = pvmap("label-cloud", file, "--out", out, "--up", "z", "--unit", "m", *options)
    seconds, found = sum(os.times()[2:4]) - start_s, PlyData.read(out / file.name)["vertex"]
    (confusion := ConfusionMatrix(nyu40())).add(truth, found["label"], found["confidence"])
    by_set, ids = confusion.scores_by_class_set(), {n: id for id, n in nyu40().names.items()}
    of_classes = (found["label"][truth == ids[name]] == ids[name] for name in CLASSES)
    return (
        *(f"{by_set[name].pixel_accuracy:.1f}" for name in ("40", "13")),
        *(f"{100 * right.mean():.0f}" if len(right) else "" for right in of_classes),
        f"{confusion.calibration_error:.3f}",
        f"{seconds:.0f} s, {peak_mb:.0f} MB",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", type=Path, nargs="*")
    parser.add_argument("--rooms", type=int, default=2)
    parser.add_argument("--view-models", nargs="*", default=["accurate"])
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    clouds = {path.name: of_map(path) for path in arguments.maps}
    clouds |= {f"generated_{i}": generated(FIRST_SEED + i) for i in range(arguments.rooms)}
    variants = {"none": ("--no-views", "--no-map")}
    variants |= {Path(model).stem: ("--view-model", model) for model in arguments.view_models}
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        (folder := arguments.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for name, cloud in clouds.items():
            columns = zip((*POSITION, *COLOUR), (*cloud.points.T, *cloud.colours.T), strict=True)
            file = folder / f"{name}.ply"
            write_records(file, [as_records(dict(columns))], len(cloud.points))
            for variant, options in variants.items():
                rows.append((name, variant, *scores(file, folder / variant, cloud.labels, options)))
    heading = "Cloud", "Views", "40 classes", "13 classes", *CLASSES, "Calibration error", "CPU"
    print_table(heading, rows)


if __name__ == "__main__":
    main()
