"""Labelling a cloud

    python benchmarks/cloud_speed.py --millions 10

This repeats Table IV of the spherical network's paper. It measures the median time for 8192 points
of the generated room, including the neighbour search. The full-size networks are untrained. The
last two columns divide each time by the first row's and by the second row's.

The script then times `pvmap label-cloud --no-views --no-map` on a large cloud, made of copies of
that room. `--millions` sets its number of points.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from measuring import print_table, pvmap
from network_speed import VGG16, milliseconds

from pvmap.export.point_files import COLOUR, POSITION, write_records
from pvmap.geometry.cloud import Cloud, as_records
from pvmap.geometry.poses import transform
from pvmap.networks.model_file import read_cloud_model
from pvmap.networks.pixel_voxel.backbone_weights import find_backbone
from pvmap.networks.pixel_voxel.backbones import Backbone
from pvmap.networks.spherical.architecture import CloudArchitecture
from pvmap.networks.spherical.blocks import block_of
from pvmap.networks.spherical.cubes import Cubes
from pvmap.networks.spherical.labeller import CloudLabeller
from pvmap.networks.spherical.sampling import farthest_points
from pvmap.networks.spherical.unet import network_for
from pvmap.networks.spherical.windows import Patches, window_around
from pvmap.simulation.demo_room import DemoRoom

POINTS, ROUNDS, ROOM_POINTS = 8192, 9, 500_000


def room_cloud():
    room = DemoRoom()
    views = [(v.frame, v.pose, v.frame.depth > 0) for v in map(room.view, range(0, len(room), 8))]
    points = np.vstack([transform(pose, frame.points[seen]) for frame, pose, seen in views])
    return Cloud(points, np.vstack([frame.colours[seen] for frame, _, seen in views]))


def block_for(cloud, shape):
    """Spaced as the network reads it, so that none of its points is thinned away."""
    cubes = Cubes([cloud], shape.cube_m)
    picks, spacings_m = farthest_points(
        points := cubes.points(np.arange(len(cubes))), shape.spacing_m
    )
    rows, _ = window_around(points[picks], points[0], POINTS)
    assert len(rows) == POINTS
    sample = Patches.of(points, cubes.appearance, picks[rows])
    return sample, block_of(sample, spacings_m[rows], shape, np.eye(3))


@torch.no_grad()
def compare(cloud):
    vgg = Backbone(VGG16, find_backbone(VGG16).folder).body.features
    jobs = {"A VGG-16 backbone at 512x512": partial(vgg, torch.rand(1, 3, 512, 512))}
    _, block = block_for(cloud, CloudArchitecture())
    for kernel, density in (("cubic", False), ("sphere", False), ("cubic", True), ("sphere", True)):
        net = network_for(CloudArchitecture(kernel=kernel, density=density), 20).eval()
        millions = sum(weight.numel() for weight in net.parameters()) / 1e6
        name = f"Full size, {kernel}{' with density' * density}, {millions:.2f} M parameters"
        jobs[name] = partial(net, [block])
    labeller = CloudLabeller(read_cloud_model("sphere"), "cpu")
    sample, _ = block_for(cloud, labeller.config)
    spaced = Cloud(sample.points, sample.colours.astype(np.uint8))
    jobs["The shipped model, from points to labels"] = lambda: labeller.label([spaced]).at(
        spaced.points
    )
    # In turns, so that a slow spell of the machine hits all alike.
    rounds = [[milliseconds(job) for job in jobs.values()] for _ in range(ROUNDS)]
    times_ms = np.median(rounds, axis=0)
    rows = [
        (name, f"{ms:.0f} ms", f"{ms / times_ms[0]:.2f}", f"{ms / times_ms[1]:.2f}")
        for name, ms in zip(jobs, times_ms, strict=True)
    ]
    print_table(("Network", "Time", "Against the backbone", "Against the cubic"), rows)


def label_rooms(cloud, millions):
    """Copies of the room, side by side."""
    rows = np.random.default_rng(0).choice(len(cloud.points), ROOM_POINTS)
    shifts = np.ptp(cloud.points, axis=0) * [(*divmod(i, 5), 0) for i in range(2 * millions)]
    rooms = ([*(cloud.points[rows] + s).astype("f4").T, *cloud.colours[rows].T] for s in shifts)
    records = (as_records(dict(zip((*POSITION, *COLOUR), room, strict=True))) for room in rooms)
    with tempfile.TemporaryDirectory() as folder:
        write_records(file := Path(folder, "rooms.ply"), records, len(shifts) * ROOM_POINTS)
        options = "--out", f"{folder}/out", "--no-views", "--no-map"
        seconds, peak_mb = pvmap("label-cloud", file, *options)
    print(f"{millions} million points take {seconds:.0f} s and {peak_mb:.0f} MB.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int)
    compare(cloud := room_cloud())
    if millions := parser.parse_args().millions:
        label_rooms(cloud, millions)
