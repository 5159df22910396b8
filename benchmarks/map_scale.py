"""The mapper node's delays, memory and file at one and at ten million voxels, through corrections.

    PYTHONPATH=test python benchmarks/map_scale.py FOLDER [MILLIONS ...]

It uses DDS, on this machine only. FOLDER gets a map of each size.
"""

import os
import resource
import sys
import time
from dataclasses import replace
from itertools import count, product
from pathlib import Path

os.environ |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_DOMAIN_ID": "77"}
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
from mapping.maps import labelled, mapped
from ros.mapper_bench import MapperBench, cells_around
from scenes import Sensor, box, camera_pose, flat

from pvmap.common.process import SWITCH_S
from pvmap.geometry.corrections import Corrections
from pvmap.geometry.up import SURE, Up
from pvmap.mapping.layers.grid import OCCUPIED
from pvmap.ros import topics

VOXEL_M, ROOM_M, ROOMS_WIDE, VIEWS_A_ROOM = 0.02, 4, 10, 8
KEYFRAME_PERIOD_S, PROBES, SHIFT_M, PATIENCE_S = 0.5, 40, 0.1, 30


def view(scene, left, down):
    """A keyframe from the middle of the first room, and its pose."""
    pose = camera_pose(2, 2, left=left, down=down)
    seen = labelled(scene, pose, sensor=Sensor())
    return replace(seen, frame=replace(seen.frame, up=Up(pose[2, :3], SURE))), pose


def in_room(room, keyframe, stamp_ns):
    (seen, pose), (x, y) = keyframe, divmod(room, ROOMS_WIDE)
    shift = np.pad([[ROOM_M * x], [ROOM_M * y]], ((0, 2), (3, 0)))
    return replace(seen, frame=replace(seen.frame, stamp_ns=stamp_ns)), pose + shift


def build(path, voxels):
    """Turns once in each room of an endless floor. Returns the keyframes' stamps and poses."""
    turn = [view(flat(1, 1), 360 * i / VIEWS_A_ROOM, 15) for i in range(VIEWS_A_ROOM)]
    with mapped([], path, voxel_size_m=VOXEL_M) as made:
        stamps_ns = count(10**9, 10**8)
        for room in count():
            for keyframe in turn:
                made.fuse(*in_room(room, keyframe, next(stamps_ns)))
            made.save()
            if len(made) >= voxels:
                break
        keyframes = made.log.keyframes.values()
        report(f"{len(made):,} voxels from {len(keyframes)} keyframes")
    return np.array([k.stamp_ns for k in keyframes]), np.array([k.T_map_camera for k in keyframes])


class Robot:
    """Turns in room after room. Each keyframe shows a box where the grid has no obstacle."""

    def __init__(self, bench, rooms, after_ns):
        self._bench, self._grids, views = bench, bench.listen(topics.GRID), []
        for left in range(0, 360, 45):
            offset = 0.9 * np.array([np.cos(np.radians(left)), np.sin(np.radians(left))])
            thing = box(*np.add.outer(2 + offset, (-0.1, 0.1)), (0, 0.9))
            views.append((view([*flat(1, 1), thing], left, 25), offset))
        self._places, self._stamps_ns = product(range(rooms), views), count(after_ns + 10**9, 10**8)

    def wait_for(self, condition):
        """Spins the node until the condition holds, and returns how long that took."""
        start_s = time.perf_counter()
        while not condition():
            self._bench.executor.spin_once(0.005)
            del self._grids[:-1]
        return time.perf_counter() - start_s

    def wait_for_grid(self):
        return self.wait_for(lambda: self._grids)

    def drive(self, until):
        """Says how long after a keyframe was due the grid showed its box."""
        delays_s, due_s = [], time.perf_counter()
        for room, (keyframe, offset) in self._places:
            seen, pose = in_room(room, keyframe, next(self._stamps_ns))
            if not self._is_occupied(at := pose[:2, 3] + offset):
                delays_s.append(self._show(seen, pose, at, due_s))
                due_s = max(due_s + KEYFRAME_PERIOD_S, time.perf_counter())
                if until(len(delays_s)):
                    break
        return (
            f"{len(delays_s)} new obstacles were on the grid after {np.median(delays_s):.2f} s at "
            f"the median, and at most {max(delays_s):.2f} s"
        )

    def _show(self, seen, pose, at, due_s):
        self.wait_for(lambda: time.perf_counter() >= due_s)
        self._bench.send_labelled(seen, pose)
        self.wait_for(lambda: self._is_occupied(at) or time.perf_counter() > due_s + PATIENCE_S)
        return time.perf_counter() - due_s

    def _is_occupied(self, at):
        return OCCUPIED in cells_around(self._grids[-1], *at, reach_m=0.1 + SHIFT_M)


def measure(folder, voxels):
    stamps_ns, poses = build(folder / "map.db", voxels)
    rooms = np.arange(len(poses)) // VIEWS_A_ROOM
    with MapperBench(folder, resume=True, voxel_size_m=VOXEL_M) as bench:
        node, robot = bench.node, Robot(bench, int(rooms[-1]) + 1, int(stamps_ns[-1]))
        fused = node._keeper.map
        fused.log.session.rejoin(fused.log.session.checkpoint())
        bench.announce()

        def settle():
            robot.wait_for(lambda: not (node._keeper.mapper.is_busy or node._keeper.topics.is_busy))

        def correct(shifts_m):
            """Returns a test of whether the grid has followed."""
            moved, before = poses + np.multiply.outer(shifts_m, np.eye(4, k=3)), fused.file.edition
            node._intake.placer.poses._corrections = Corrections(stamps_ns, poses, moved, 0 * rooms)
            return lambda *_: (
                fused.file.edition != before and node._keeper.topics.grids.follower.is_whole
            )

        report(f"the stored map's grid came after {robot.wait_for_grid():.1f} s")
        settle()
        has_followed = correct(SHIFT_M * (rooms == rooms[-1] // 2))
        report(f"one room was corrected in {robot.wait_for(has_followed):.1f} s")
        report(f"with saves and object searches, {robot.drive(lambda sent: sent == PROBES)}")
        start_s, has_followed = time.perf_counter(), correct(np.full(len(poses), -SHIFT_M))
        cpu_s, delays = time.process_time(), robot.drive(has_followed)
        robot.wait_for(has_followed)  # if the rooms have run out
        took = f"{time.perf_counter() - start_s:.0f} s ({time.process_time() - cpu_s:.0f} s of CPU)"
        report(f"all was corrected in {took}; meanwhile {delays}")
        settle()
    report(f"stopped, with a file of {(folder / 'map.db').stat().st_size / 1e6:.0f} MB")


def report(words):
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{words}; peak {peak_mb:.0f} MB", flush=True)


if __name__ == "__main__":
    sys.setswitchinterval(SWITCH_S)  # as in the node's own process
    for millions in sys.argv[2:] or ("1", "10"):
        Path(sys.argv[1], millions).mkdir(parents=True)
        measure(Path(sys.argv[1], millions), 1e6 * float(millions))
