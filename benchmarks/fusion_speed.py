"""The time to fuse one keyframe, as the map grows.

python benchmarks/fusion_speed.py
"""

import time

import numpy as np

from pvmap.classes import nyu40
from pvmap.geometry.labelled_cloud import LabelledCloud
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.recordings.room import DemoRoom

KEYFRAMES, STEP_M = 300, 0.3


def main():
    frame, classes = DemoRoom().view(0).frame, nyu40()
    valid = frame.depth > 0
    probabilities = np.random.default_rng(0).dirichlet([0.2] * len(classes), valid.sum())
    cloud = LabelledCloud(0, frame.points[valid], frame.colours[valid], probabilities.astype("f4"))
    semantic_map, times_ms = SemanticMap(classes), []
    for keyframe in range(1, KEYFRAMES + 1):
        pose = np.eye(4)
        pose[0, 3] = STEP_M * keyframe
        start = time.perf_counter()
        semantic_map.fuse(cloud, pose)
        times_ms.append(1e3 * (time.perf_counter() - start))
        if keyframe in (KEYFRAMES // 10, KEYFRAMES):
            recent = times_ms[-20:]
            print(f"{len(semantic_map):>10,} voxels: median {np.median(recent):.1f} ms")
    print(f"slowest, when the table doubles: {max(times_ms[1:]):.0f} ms")


if __name__ == "__main__":
    main()
