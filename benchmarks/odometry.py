"""Accuracy and speed of the odometry on TUM-layout folders that have a groundtruth.txt."""

import argparse
import time
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.geometry.poses import rotation_of
from pvmap.geometry.trajectory import Trajectory, absolute_trajectory_error
from pvmap.recordings.stamped_lists import read_trajectory
from pvmap.recordings.tum import TumFolder
from pvmap.slam.odometry import Odometry


def orientation_error(estimate: Trajectory, reference: Trajectory) -> float:
    """The RMSE of the orientations, in degrees, after the best common rotation."""
    offsets = Rotation.concatenate(
        [
            rotation_of(truth) * rotation_of(pose).inv()
            for stamp_ns, pose in zip(estimate.stamps_ns, estimate.poses, strict=True)
            if (truth := reference.at(stamp_ns)) is not None
        ]
    )
    return float(np.degrees(np.sqrt(np.mean((offsets * offsets.mean().inv()).magnitude() ** 2))))


def table_row(folder: Path, stride: int) -> str:
    odometry, estimate, cpu_s = Odometry(), Trajectory(), []
    for frame in islice(TumFolder(folder), 0, None, stride):
        start_s = time.process_time()
        pose = odometry.track(frame)
        cpu_s.append(time.process_time() - start_s)
        if pose is not None:
            estimate.append(frame.stamp_ns, pose)
    reference = read_trajectory(folder / "groundtruth.txt")
    return (
        f"| {folder.name} | {stride} | {len(estimate) / len(cpu_s):.1%} of {len(cpu_s)} "
        f"| {100 * absolute_trajectory_error(estimate, reference):.1f} cm "
        f"| {orientation_error(estimate, reference):.1f}° "
        f"| {1000 * np.mean(cpu_s):.1f} | {1000 * max(cpu_s):.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--strides", nargs="+", type=int, default=[1, 3, 5], metavar="N",
                        help="track every Nth frame")  # fmt: skip
    arguments = parser.parse_args()
    print("| Recording | Stride | Tracked | ATE | Orientation | Mean CPU ms | Worst CPU ms |")
    print("|---|---|---|---|---|---|---|")
    for folder in arguments.folders:
        for stride in arguments.strides:
            print(table_row(folder, stride), flush=True)


if __name__ == "__main__":
    main()
