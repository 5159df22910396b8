"""Joining from other viewpoints

    PYTHONPATH=test python benchmarks/joining.py rooms [FIRST_SEED SEEDS]
    PYTHONPATH=test python benchmarks/joining.py building
    PYTHONPATH=test python benchmarks/joining.py frames RECORDING
    PYTHONPATH=test python benchmarks/joining.py maps MAP:POSES MAP:POSES...

`rooms` registers parts of a walk through a random room with other parts, made in the same room on
another day or in a room that looks like it. `building` looks for a short walk in 50 rooms. `frames`
localises each frame of a recording with reference poses among the others, without its two
neighbours on each side. `maps` merges the graphs of finished maps, and compares their keyframes
with files of reference poses that share a frame.
"""

import resource
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import psutil
from measuring import print_table
from scenes import Sensor, camera_pose, flat, walk
from scipy.spatial.transform import Rotation
from slam.lookalikes import VIEWS_A_LAP, posed, room

from pvmap.geometry.poses import is_within, make_pose, motion_between
from pvmap.geometry.trajectory import Trajectory, absolute_trajectory_error
from pvmap.geometry.up import Z
from pvmap.io.stamped_lists import read_trajectory
from pvmap.pipeline.known_map import known_map
from pvmap.recordings.opening import open_recording
from pvmap.simulation.plans import KINDS
from pvmap.slam.backend.ground import LIKELY_UP
from pvmap.slam.frontend.anchor import Anchor
from pvmap.slam.frontend.place import Place
from pvmap.slam.merging import merge_graphs
from pvmap.slam.registration.register import FOR_VIEW_M2, register
from pvmap.slam.registration.submap import submaps

CHANGES = "another day", "rearranged", "other patterns"
OUTCOMES = "joined rightly", "joined wrongly", "left apart"


def random_frame(random):
    """Any heading and height, and about two degrees off level."""
    angles = random.uniform(0, 360), *random.normal(0, 2, 2)
    return make_pose(random.uniform(-3, 3, 3), Rotation.from_euler("zyx", angles, degrees=True))


def outcome(matches, T_source_target, camera, is_same_place=True):
    if not matches:
        return OUTCOMES[2]
    is_right = is_within(matches[0].pose @ T_source_target @ camera, camera, 0.1, 5)
    return OUTCOMES[0 if is_same_place and is_right else 1]


def parts_of_walks(random):
    """Yields names, and the views of the source and of the target."""

    def arc(lap, count, first):
        return [VIEWS_A_LAP * lap + (first + index) % VIEWS_A_LAP for index in range(count)]

    a, b, c = random.integers(VIEWS_A_LAP, size=3)
    yield "From the other side", arc(0, 8, a + 8), arc(0, 8, a)
    yield "In the opposite direction", arc(2, 10, b), arc(1, 10, b - 5)
    yield "Five views in a whole room", arc(1, 5, c), arc(0, 16, 0) + arc(2, 16, 0)
    yield "Whole rooms", arc(0, 16, 0) + arc(1, 16, 0), arc(0, 16, 0) + arc(2, 16, 0)
    for first in a, a + 5, a + 10:
        yield "One view in a whole room", arc(0, 1, first), arc(1, 16, 0) + arc(2, 16, 0)


def rooms(first=0, count=12):
    def views(seed, change=None):
        shown = room(seed, change)
        return [(view.frame, view.pose) for view in map(shown.view, range(len(shown)))]

    seeds, counts = range(int(first), int(first) + int(count)), defaultdict(Counter)
    originals = {seed: views(seed) for seed in seeds}
    for seed, original in originals.items():
        others = [(change, views(seed, change)) for change in CHANGES]
        alike = [each for each in seeds if each != seed and (each - seed) % len(KINDS) == 0]
        others += [("another of its kind", originals[each]) for each in alike]
        for change, other in others:
            random = np.random.default_rng(seed)
            for name, ours, theirs in parts_of_walks(random):
                moved, target = random_frame(random), posed([original[i] for i in theirs])
                found = register(posed([other[i] for i in ours], moved), target)
                result = outcome(found, moved, other[ours[0]][1], change == CHANGES[0])
                counts[change, name][result] += 1
    rows = [(*key, *(each[name] for name in OUTCOMES)) for key, each in counts.items()]
    print_table(("Room", "Walks", *OUTCOMES), rows)


def building(long=10, wide=5, views_a_room=40):
    scene, sensor, random = flat(long, wide), Sensor(noise=0.003), np.random.default_rng(0)

    def small(path):
        shots = (sensor.shoot(scene, pose, index)[0] for index, pose in enumerate(path))
        return list(zip((frame.shrunk(80 * 60, 80 * 60) for frame in shots), path, strict=True))

    places = 4 * np.array(list(np.ndindex(long, wide))).repeat(views_a_room, axis=0) + 2.0
    places += random.uniform(-0.6, 0.6, places.shape)
    target = posed(small([camera_pose(*at, 1.2, random.uniform(0, 360), 15) for at in places]))
    path = walk([camera_pose(x, 10, left=180, down=15) for x in (23, 19)], 0.4)
    before_mb = psutil.Process().memory_info().rss / 1e6
    for name in "The first try", "A later try":
        moved, start = random_frame(random), time.process_time()
        result = outcome(register(posed(small(path), moved), target), moved, path[0])
        seconds = time.process_time() - start
        print(f"- {name} among {len(places)} anchors: {result}, in {seconds:.1f} s of CPU time.")
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(f"- At its peak, the memory had grown by {peak_mb - before_mb:.0f} MB.")


def frames(folder):
    reference, anchors, poses = read_trajectory(Path(folder, "groundtruth.txt")), [], []
    for frame in open_recording(Path(folder)):
        small, range_m = frame.shrunk(320 * 256, 320 * 256), np.median(frame.depth[frame.depth > 0])
        anchors.append(Anchor(Place(None, float(range_m)), lambda small=small: small))
        poses.append(reference.at(frame.stamp_ns))
    counts, start, ids = Counter(), time.process_time(), np.arange(len(poses))
    for index, pose in enumerate(poses):
        target = submaps(anchors, np.array(poses), Z, ids[np.abs(ids - index) > 2])
        source = submaps([anchors[index]], np.eye(4)[None], LIKELY_UP)
        found = register(source, target, needed_m2=FOR_VIEW_M2)
        counts[outcome(found, np.linalg.inv(pose), pose)] += 1
    print(f"- {dict(counts)}, in {(time.process_time() - start) / len(poses):.2f} s each.")


def maps(*pairs):
    folders, files = zip(*(map(Path, pair.split(":")) for pair in pairs), strict=True)
    known, start, reference = list(map(known_map, folders)), time.process_time(), Trajectory()
    graph = merge_graphs(known)
    print(f"- {len(np.unique(graph.pieces))} piece(s), in {time.process_time() - start:.1f} s.")
    if graph.pieces.any():
        return
    for file in files:
        reference = reference.merged(read_trajectory(file))
    _, stamps_ns, nodes = graph.keyframes.T.tolist()
    poses = graph.poses[nodes] @ graph.T_node_keyframe
    merged = Trajectory.of_lines(zip(stamps_ns, poses, strict=True))
    print(f"- The keyframes' ATE is {100 * absolute_trajectory_error(merged, reference):.2f} cm.")
    truths = reference.at(stamps_ns[0]), *map(reference.at, stamps_ns)
    T_map_reference = poses[0] @ np.linalg.inv(truths[0])
    errors = list(map(motion_between, poses, T_map_reference @ truths[1:]))
    metres, degrees = np.max(errors, axis=0)
    print(f"- With the first aligned, none is over {100 * metres:.1f} cm or {degrees:.2f}° off.")


if __name__ == "__main__":
    {each.__name__: each for each in (rooms, building, frames, maps)}[sys.argv[1]](*sys.argv[2:])
