"""SLAM on TUM-layout folders with a groundtruth.txt: ATE by evo, and time against Open3D's.

    python benchmarks/slam_recordings.py tum_fr1_rpy:1,5 redkitchen:1,3

After the colon come strides: every Nth frame is tracked. Open3D runs on the first of them.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import open3d as o3d
from evo.core import metrics, sync
from evo.tools.file_interface import read_tum_trajectory_file

from pvmap.geometry.corrections import MAIN_PIECE
from pvmap.recordings.opening import open_recording
from pvmap.recordings.stamped_lists import write_trajectory
from pvmap.settings import Settings
from pvmap.tracking import Tracking

ROUND_FRAMES = 50


class DenseSlam:
    """Open3D's frame-to-model tracking, at 320x240 and with 1.5 cm voxels."""

    def __init__(self):
        self.pose, self.model = o3d.core.Tensor.eye(4, o3d.core.float64), None

    def process(self, frame):
        slam, small = o3d.t.pipelines.slam, frame.shrunk(320 * 240, 320 * 240)
        if first := self.model is None:
            cpu, matrix = o3d.core.Device("CPU:0"), o3d.core.Tensor(small.camera.matrix)
            self.model = slam.Model(0.015, 16, 20_000, self.pose, cpu)
            self.seen, self.cast = (slam.Frame(*small.depth.shape, matrix, cpu) for _ in range(2))
        self.seen.set_data_from_image("depth", o3d.t.geometry.Image(small.depth))
        self.seen.set_data_from_image("color", o3d.t.geometry.Image(small.rgb.astype("f4") / 255))
        if not first:
            try:
                step = self.model.track_frame_to_model(self.seen, self.cast, 1.0, 3.0, 0.07)
                self.pose = self.pose @ step.transformation
            except RuntimeError:  # it has lost track
                pass
        self.model.update_frame_pose(self.model.frame_id + 1, self.pose)
        self.model.integrate(self.seen, 1.0, 3.0)
        self.model.synthesize_model_frame(self.cast, 1.0, 0.1, 3.0, 8.0, False)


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


def table_row(folder, frames, stride, with_peer):
    frames, tracking = frames[::stride], Tracking(Settings())
    seconds = dict.fromkeys([tracking, DenseSlam()] if with_peer else [tracking], 0.0)
    for first in range(0, len(frames), ROUND_FRAMES):  # in turns, so a slow spell hits both
        for system in seconds:
            start = time.perf_counter()
            for frame in frames[first : first + ROUND_FRAMES]:
                system.process(frame)
            seconds[system] += time.perf_counter() - start
    start = time.perf_counter()
    trajectory = tracking.finish()[MAIN_PIECE]
    seconds[tracking] += time.perf_counter() - start
    ours_ms, *peer = (1e3 * total / len(frames) for total in seconds.values())
    return (
        f"| {folder.name} | {stride} | {len(trajectory)} of {len(frames)} "
        f"| {error_cm(trajectory, folder / 'groundtruth.txt'):.2f} cm | {ours_ms:.1f} ms "
        f"| {' '.join(f'{ms:.1f} ms, 1/{ms / ours_ms:.1f}' for ms in peer)} |"
    )


if __name__ == "__main__":
    o3d.utility.set_verbosity_level(o3d.utility.VerbosityLevel.Error)
    print("| Recording | Stride | Tracked | ATE | Time a frame | Open3D's, and the ratio |")
    for argument in sys.argv[1:]:
        name, _, strides = argument.partition(":")
        recording = list(open_recording(Path(name)))
        for index, stride in enumerate((strides or "1").split(",")):
            print(table_row(Path(name), recording, int(stride), index == 0), flush=True)
