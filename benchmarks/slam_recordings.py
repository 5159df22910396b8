"""Tracking

    python benchmarks/slam_recordings.py DATA/tum_fr1_rpy:1,5 DATA/redkitchen:1,3

This compares pvmap's SLAM with two other systems. The error is the absolute trajectory error (ATE),
computed by evo. "Against ours" divides the time for a frame by pvmap's. Memory is what a system has
added since it was set up. The numbers after each colon in the command are strides: a stride of N
tracks every Nth frame. The other systems run only at the first stride.

Open3D's dense SLAM uses 320x240 images and 1.5 cm voxels. Its ray casting can hang; if it does, run
the script again. ORB-SLAM3 uses 1000 features, and runs only if `pyorbslam3` is installed. It maps
on other threads, whose work shows only in its CPU time.
"""

import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from evo.core import metrics, sync
from evo.tools.file_interface import read_tum_trajectory_file
from measuring import Contender, print_table
from slam_peers import DenseSlam, OrbSlam, Ours

from pvmap.io.stamped_lists import write_trajectory
from pvmap.recordings.opening import open_recording

ROUND_FRAMES = 50
PEERS = {"Open3D": DenseSlam} | ({"ORB-SLAM3": OrbSlam} if find_spec("pyorbslam3") else {})
HEADING = "Recording", "System", "Tracked", "Error", "A frame", "Against ours", "CPU time", "Memory"


def error_cm(trajectory, reference_file):
    with TemporaryDirectory() as folder:
        write_trajectory(Path(folder, "trajectory.txt"), trajectory)
        estimate = read_tum_trajectory_file(Path(folder, "trajectory.txt"))
    reference = read_tum_trajectory_file(reference_file)
    reference, estimate = sync.associate_trajectories(reference, estimate, max_diff=0.02)
    estimate.align(reference)
    error = metrics.APE(metrics.PoseRelation.translation_part)
    error.process_data((reference, estimate))
    return 100 * error.get_statistic(metrics.StatisticsType.rmse)


def rows(title, frames, truth_file, kinds):
    systems = {name: Contender(kind, frames[0].camera) for name, kind in kinds.items()}
    idle_ms = {name: system.cpu_ms() for name, system in systems.items()}
    total_ms = dict.fromkeys(systems, 0.0)
    for first in range(0, len(frames), ROUND_FRAMES):
        for name, system in systems.items():
            turn = frames[first : first + ROUND_FRAMES]
            total_ms[name] += sum(system.call("process", frame)[1] for frame in turn)
    for name, system in systems.items():
        trajectory, last_ms = system.call("finish")
        total_ms[name] += last_ms
        yield (
            title,
            name,
            f"{len(trajectory)} of {len(frames)}",
            f"{error_cm(trajectory, truth_file):.1f} cm",
            f"{total_ms[name] / len(frames):.1f} ms",
            f"{total_ms[name] / total_ms['pvmap']:.1f}",
            f"{(system.cpu_ms() - idle_ms[name]) / len(frames):.0f} ms",
            f"{system.grown_mb():.0f} MB",
        )
        system.close()


if __name__ == "__main__":
    table = []
    for argument in sys.argv[1:]:
        name, _, strides = argument.partition(":")
        folder, recording = Path(name), list(open_recording(Path(name)))
        for index, stride in enumerate(map(int, (strides or "1").split(","))):
            title = f"`{folder.name}`" + f", one frame in {stride}" * (stride > 1)
            kinds = {"pvmap": Ours} | ({} if index else PEERS)
            table += rows(title, recording[::stride], folder / "groundtruth.txt", kinds)
    print_table(HEADING, table)
    if "ORB-SLAM3" in PEERS:
        print(f"ORB-SLAM3 had a vocabulary of {OrbSlam.words():,} words; its own has a million.")
