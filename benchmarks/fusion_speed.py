"""Fusing

    python benchmarks/fusion_speed.py DATA/redkitchen

This measures the median time to fuse a 320x240 keyframe into 2 cm voxels. To grow the map, every
second keyframe of the recording is fused in ten copies, side by side. The first copy and the last
("At ten times the size") are timed. "Against ours" divides the first time by pvmap's.

The systems do different work. pvmap keeps a distance field, 40 classes and free space. Open3D's
VoxelBlockGrid keeps geometry and colour, with the fastest of the settings tried. OctoMap keeps
occupancy and free space, and runs only if `pyoctomap` is installed. Only pvmap saves its map, after
every five keyframes. The last row gives that extra time for each keyframe.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import numpy as np
import open3d as o3d
from measuring import Contender, print_table

from pvmap.geometry.poses import transform
from pvmap.io.stamped_lists import read_trajectory
from pvmap.keyframes.selector import KeyframeSelector
from pvmap.mapping.semantic_map import SemanticMap, load_kernels
from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.recordings.opening import open_recording
from pvmap.semantics.classes import nyu40
from pvmap.semantics.labelled_frame import LabelledFrame
from pvmap.settings import MapSettings

SETTINGS = MapSettings(voxel_size_m=0.02)
TRUNCATION_VOXELS = 4.0  # with blocks of 8, this halves the time of Open3D's usual settings
COPIES, APART_M, KEYFRAMES_A_SAVE = 10, 12, 5


class Ours:
    def __init__(self):
        load_kernels()
        self.map = SemanticMap(nyu40(), SETTINGS)

    def prepare(self, frame, probabilities, pose):
        self.next = LabelledFrame(frame, probabilities), pose

    def fuse(self):
        self.map.fuse(*self.next)

    def save(self):
        self.map.save()


class BlockGrid:
    def __init__(self):
        self.volume = None

    def prepare(self, frame, _, pose):
        floats = [o3d.core.float32] * 3
        self.volume = self.volume or o3d.t.geometry.VoxelBlockGrid(
            ("tsdf", "weight", "color"), floats, (1, 1, 3), SETTINGS.voxel_size_m, 8, 5000
        )
        self.images = [*map(o3d.t.geometry.Image, ((frame.depth * 1000).astype("u2"), frame.rgb))]
        matrices = map(o3d.core.Tensor, (frame.camera.matrix, np.linalg.inv(pose)))
        self.rest = (*matrices, 1000.0, SETTINGS.max_range_m, TRUNCATION_VOXELS)

    def fuse(self):
        blocks = self.volume.compute_unique_block_coordinates(self.images[0], *self.rest)
        self.volume.integrate(blocks, *self.images, *self.rest)


class Octree:
    def __init__(self):
        from pyoctomap import OcTree

        self.tree = OcTree(SETTINGS.voxel_size_m)

    def prepare(self, frame, _, pose):
        self.next = transform(pose, frame.points[frame.depth > 0]).astype(float), pose[:3, 3].copy()

    def fuse(self):
        self.tree.insertPointCloud(*self.next, max_range=SETTINGS.max_range_m, discretize=True)


def labelled_keyframes(folder):
    truth, selector = read_trajectory(folder / "groundtruth.txt"), KeyframeSelector()
    segmenter = Segmenter(read_model("default"))
    for frame in open_recording(folder):
        pose = truth.at(frame.stamp_ns)
        if pose is not None and (keyframe := selector.select(frame, pose)):
            probabilities = segmenter.segment(keyframe).probabilities
            yield replace(keyframe.shrunk(320 * 240, 320 * 240)), probabilities, pose


def main(folder):
    keyframes = list(labelled_keyframes(Path(folder)))[::2]
    kinds = {"pvmap": Ours, "Open3D": BlockGrid} | (
        {"OctoMap": Octree} if find_spec("pyoctomap") else {}
    )
    systems = {name: Contender(kind) for name, kind in kinds.items()}
    times_ms, memory_mb = defaultdict(list), {}
    for copy in range(COPIES):
        for index, (frame, probabilities, pose) in enumerate(keyframes, start=1):
            for name, system in systems.items():
                system.call("prepare", frame, probabilities, pose + APART_M * copy * np.eye(4, k=3))
                times_ms[name, copy].append(system.call("fuse")[1])
                memory_mb[name, copy] = f"{system.grown_mb():.0f} MB"
            if index % KEYFRAMES_A_SAVE == 0:
                saving_ms = systems["pvmap"].call("save")[1] / KEYFRAMES_A_SAVE
                times_ms["pvmap, saving", copy].append(saving_ms)
    rows, ours_ms = [], median(times_ms["pvmap", 0])
    for name in (*systems, "pvmap, saving"):
        first, last = (median(times_ms[name, copy]) for copy in (0, COPIES - 1))
        memories = (memory_mb.get((name, copy), "") for copy in (0, COPIES - 1))
        rows.append(
            (name, f"{first:.1f} ms", f"{first / ours_ms:.1f}", f"{last:.1f} ms", *memories)
        )
    heading = "System", "A keyframe", "Against ours", "At ten times the size", "Memory"
    print_table((*heading, "At ten times the size"), rows)
    for system in systems.values():
        system.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
