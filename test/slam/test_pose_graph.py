import signal

import numpy as np
import pytest
from scenes import camera_pose, film, room
from support import in_process, read_vertices, report_in

from pvmap.errors import MachineError
from pvmap.io.stamped_lists import read_trajectory
from pvmap.slam.backend import pose_graph
from pvmap.slam.system import Slam


def test_slam_gives_the_same_poses_if_the_solvers_process_is_killed_again_and_again():
    frames = film(room(), [camera_pose(left=6 * step, down=15) for step in range(14)])

    def poses(killing):
        slam = Slam()
        for index, frame in enumerate(frames):
            if killing and index % 6 == 0:
                pose_graph.shared_solver()._process.kill()
            slam.track(frame)
        slam.finish()
        return slam.corrections.T_map_camera

    np.testing.assert_array_equal(poses(killing=True), poses(killing=False))


@pytest.mark.parametrize(
    ("death", "error"), [(signal.SIGKILL, MachineError), (signal.SIGABRT, RuntimeError)]
)
def test_a_run_whose_solver_cannot_live_ends_with_all_its_files(
    room_folder, tmp_path, monkeypatch, death, error
):
    def doomed(start=pose_graph._start):
        (process := start()).send_signal(death)
        return process

    pose_graph.shared_solver()._process.send_signal(death)
    monkeypatch.setattr(pose_graph, "_start", doomed)
    with pytest.raises(error, match="pose graph"):
        in_process("map", room_folder, "--out", tmp_path, "--model", "fast")
    assert ("machine" if error is MachineError else "bug") in report_in(tmp_path)["failure"]
    assert len(read_vertices(tmp_path / "map.ply")) == report_in(tmp_path)["counts"]["voxels"]
    assert len(read_trajectory(tmp_path / "trajectory.txt")) > 1
