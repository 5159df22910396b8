import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pvmap.geometry.poses import make_pose
from pvmap.geometry.trajectory import Trajectory, absolute_trajectory_error

MS = 1_000_000


def pose(x, y=0, yaw=0):
    return make_pose((x, y, 0), Rotation.from_euler("z", yaw, degrees=True))


def test_poses_are_interpolated_in_position_and_angle():
    trajectory = Trajectory([0, 100 * MS], [pose(0), pose(1, yaw=40)])
    np.testing.assert_allclose(trajectory.at(25 * MS), pose(0.25, yaw=10), atol=1e-12)


def test_the_recent_motion_is_extrapolated_only_as_far_as_asked():
    trajectory = Trajectory([0, 100 * MS, 200 * MS], [pose(-9), pose(0), pose(1, yaw=40)])
    found = trajectory.at(250 * MS, max_ahead_ns=50 * MS)
    np.testing.assert_allclose(found, pose(1.5, yaw=60), atol=1e-12)
    assert trajectory.at(251 * MS, max_ahead_ns=50 * MS) is None
    assert Trajectory([0], [pose(0)]).at(10 * MS, max_ahead_ns=50 * MS) is None


@pytest.mark.parametrize("stamp_ms", [-5, 600, 2010])
def test_no_pose_is_made_up_outside_the_trajectory_or_in_a_gap(stamp_ms):
    trajectory = Trajectory([0, 100 * MS, 2000 * MS], [pose(0), pose(1), pose(2)])
    assert trajectory.at(stamp_ms * MS) is None


def test_trajectory_error_ignores_the_frame_but_not_the_scale():
    corners = [(1, 0), (0, 1), (-1, 0), (0, -1)]
    stamps = [0, 100 * MS, 200 * MS, 300 * MS]
    truth = Trajectory(stamps, [pose(x, y) for x, y in corners])
    larger = Trajectory(stamps, [pose(5, 2, 70) @ pose(1.1 * x, 1.1 * y) for x, y in corners])
    assert absolute_trajectory_error(larger, truth) == pytest.approx(0.1)
    assert np.isclose(absolute_trajectory_error(truth, truth), 0)
