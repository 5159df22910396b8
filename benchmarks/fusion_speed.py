"""The time to fuse a 320x240 keyframe with 40 classes at 2 cm, against Open3D's VoxelBlockGrid.

    python benchmarks/fusion_speed.py RECORDING

Keyframes come from a recording with a groundtruth.txt, and are labelled by the default model.
The large map is the small one laid down ten times. All take turns on each keyframe.
"""

import sys
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import open3d as o3d

from pvmap.geometry.labelled_frame import LabelledFrame
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.networks.model_file import read_model
from pvmap.networks.segmenter import Segmenter
from pvmap.recordings.opening import open_recording
from pvmap.recordings.stamped_lists import read_trajectory
from pvmap.settings import MapSettings
from pvmap.slam.keyframes import KeyframeSelector

SETTINGS = MapSettings(voxel_size_m=0.02)
TRUNCATION_VOXELS = 4.0  # with blocks of 8, this halves the time of Open3D's usual settings
ROUNDS, KEYFRAMES_A_SAVE = 3, 5


def labelled_keyframes(folder, segmenter):
    truth, selector = read_trajectory(folder / "groundtruth.txt"), KeyframeSelector()
    for frame in open_recording(folder):
        pose = truth.at(frame.stamp_ns)
        if pose is not None and (keyframe := selector.select(frame, pose)):
            probabilities = segmenter.segment(keyframe).probabilities
            yield keyframe.shrunk(320 * 240, 320 * 240), probabilities, pose


class BlockGrid:
    def __init__(self):
        floats = [o3d.core.float32] * 3
        self.grid = o3d.t.geometry.VoxelBlockGrid(
            ("tsdf", "weight", "color"), floats, (1, 1, 3), SETTINGS.voxel_size_m, 8, 20_000
        )

    def prepared(self, frame, pose):
        images = (frame.depth * 1000).astype(np.uint16), frame.rgb
        matrices = frame.camera.matrix, np.linalg.inv(pose)
        return *map(o3d.t.geometry.Image, images), *map(o3d.core.Tensor, matrices)

    def fuse(self, depth, colour, lens, T_camera_map):
        rest = (lens, T_camera_map, 1000.0, SETTINGS.max_range_m, TRUNCATION_VOXELS)
        self.grid.integrate(
            self.grid.compute_unique_block_coordinates(depth, *rest), depth, colour, *rest
        )


def main(folder):
    segmenter, times_ms = Segmenter(read_model("default")), defaultdict(list)
    keyframes = list(labelled_keyframes(Path(folder), segmenter))

    def timed(name, function, *arguments):
        start = time.perf_counter()
        function(*arguments)
        times_ms[name].append(1e3 * (time.perf_counter() - start))

    for _ in range(ROUNDS):
        with (
            SemanticMap(segmenter.classes, SETTINGS) as small,
            SemanticMap(segmenter.classes, SETTINGS) as large,
        ):
            for copy in range(1, 10):
                for frame, probabilities, pose in keyframes:
                    large.fuse(
                        LabelledFrame(frame, probabilities), pose + 12 * copy * np.eye(4, k=3)
                    )
                large.save()
            peer = BlockGrid()
            for index, (frame, probabilities, pose) in enumerate(keyframes, start=1):
                timed("Open3D", peer.fuse, *peer.prepared(frame, pose))
                for name, ours in [("small", small), ("large", large)][:: (-1) ** index]:
                    timed(name, ours.fuse, LabelledFrame(replace(frame), probabilities), pose)
                    if index % KEYFRAMES_A_SAVE == 0:
                        timed(f"{name}, saving {KEYFRAMES_A_SAVE} keyframes", ours.save)
            small.save()
            sizes = f"{len(small):,} and {len(large):,} voxels; {len(keyframes)} keyframes"
    print(sizes)
    for name, values in times_ms.items():
        ratio = np.median(values) / np.median(times_ms["Open3D"])
        print(f"{name:28} {np.median(values):6.1f} ms, {ratio:.2f} of Open3D's")


if __name__ == "__main__":
    main(*sys.argv[1:])
