"""The mapper node's memory and delays in a map of ten million voxels, through a correction.

    PYTHONPATH=test python benchmarks/map_scale.py FOLDER

It uses DDS, on this machine only. FOLDER gets a map of under 1 GB.
"""

import os
import resource
import sys
import time

os.environ |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_DOMAIN_ID": "77"}

import numpy as np
from mapping.maps import CLASSES, labelled
from ros.bench import Bench
from scenes import Sensor, camera_pose, flat

from pvmap.geometry.corrections import Corrections
from pvmap.ros.nodes.mapper import MapperNode

VOXELS, ROOM_M = 10_000_000, 4


def keyframes():
    """Turning once in each room of an endless floor."""
    turn = [camera_pose(2, 2, left=45 * i, down=15) for i in range(8)]
    views = [labelled(flat(1, 1), pose, sensor=Sensor()) for pose in turn]
    for x, y in np.ndindex(1000, 12):
        for view, pose in zip(views, turn, strict=True):
            yield view, pose + np.pad([[ROOM_M * x], [ROOM_M * y]], ((0, 2), (3, 0)))


def timed(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def report(words):
    print(
        f"{words}; peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB",
        flush=True,
    )


if __name__ == "__main__":
    with Bench(MapperNode, out=sys.argv[1], voxel_size_m=0.02) as bench:
        node, views = bench.node, keyframes()
        mapper = node._open(CLASSES)
        fused = mapper.map
        for goal in (VOXELS // 10, VOXELS // 2, VOXELS):
            while len(fused) < goal:
                fused.fuse(*next(views))
                if len(fused.log.keyframes) % 5 == 0:
                    fused.save()
            report(f"{len(fused):,} voxels from {len(fused.log.keyframes)} keyframes")
        report(f"all topics made in {timed(bench.until, lambda: not mapper.is_busy):.1f} s")
        report(f"save_map answered in {timed(bench.call, 'save_map'):.1f} s")

        volume, delays_s, start = fused.volume, [], time.perf_counter()
        node._poses._corrections = Corrections(T_map_camera=np.eye(4)[None] + 0.5 * np.eye(4, k=3))
        while fused.volume is volume:
            delays_s.append(timed(bench.executor.spin_once, 0.005))
        report(
            f"corrected in {time.perf_counter() - start:.0f} s, during which a keyframe would wait "
            f"{1e3 * np.percentile(delays_s, 99):.0f} ms at the 99th percentile, "
            f"and at most {1e3 * max(delays_s):.0f} ms"
        )
    report("stopped")
