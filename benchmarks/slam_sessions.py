"""Twenty sessions

    PYTHONPATH=test python benchmarks/slam_sessions.py [SESSIONS]

Each session starts somewhere else in two generated rooms, and adds a random drive of 300 frames to
one map, with SLAM, the keyframe selector and the mapper. Frames are 160x120 and 20 cm apart, labels
are true, and a box moves between sessions. Each session is a process of its own, as on a robot.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from mapping.maps import SMALL
from mapping.roaming import furnished, roam
from measuring import print_table
from pipeline.walks import map_walk

from pvmap.pipeline.known_map import known_map

ROOMS, FRAMES, FRAME_NS = (2, 1), 300, 2 * 10**9 // 3


def session(folder, number):
    def shoot(scene, pose, index):
        frame, labels = SMALL.shoot(scene, pose, index)
        return replace(frame, stamp_ns=index * FRAME_NS), labels

    path, start_s = list(islice(roam(ROOMS, number), 50, 50 + FRAMES)), time.process_time()
    scene, sensor = furnished(ROOMS, number), SimpleNamespace(shoot=shoot)
    tracked = map_walk(folder, sensor, scene, path, 10**4 * number).meter.counts["tracked"]
    graph = known_map(folder).graph
    return (
        number,
        f"{tracked / FRAMES:.0%}",
        graph.pieces.max() + 1,
        len(graph.poses),
        len(graph.keyframes),
        f"{1e3 * (time.process_time() - start_s) / FRAMES:.0f} ms",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB",
    )


if __name__ == "__main__":
    numbers = range(1, 1 + (int(sys.argv[1]) if sys.argv[1:] else 20))
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        rows = list(pool.map(session, [Path(folder)] * len(numbers), numbers))
    print_table(("Session", "Tracked", "Pieces", "Nodes", "Keyframes", "A frame", "Memory"), rows)
