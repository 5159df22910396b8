"""Reading given poses from a stamped list, a file of matrices, or a folder of matrix files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.errors import InputError
from pvmap.geometry.poses import make_pose
from pvmap.geometry.trajectory import Trajectory
from pvmap.io.number_rows import field_rows, number_rows, read_matrix
from pvmap.io.pose_columns import named_columns
from pvmap.io.stamped_lists import NUMBER, read_trajectory
from pvmap.recordings.folders.layouts import stamped_by_name
from pvmap.recordings.recording import PoseLog

MATRIX_SIZES = (12, 16)


def file_pose_log(
    path: Path, frame_stamps_ns: Sequence[int] = (), frame_rate_hz: float = 30.0
) -> PoseLog:
    """Returns the poses in a file or a folder. A file of matrices takes the frames' stamps."""
    if path.is_dir():
        files = stamped_by_name(list(path.glob("*.pose.txt")) or path.glob("*.txt"), frame_rate_hz)
        trajectory = _of_matrices([(stamp, read_matrix(file), file) for stamp, file in files], path)
    elif rows := _matrix_rows(path):
        if len(rows) != len(frame_stamps_ns):
            raise InputError(
                f"{path} has {len(rows)} matrices and no stamps, so it needs a folder with as "
                "many colour images. Otherwise give lines of 'timestamp tx ty tz qx qy qz qw'."
            )
        lines = zip(frame_stamps_ns, map(np.array, rows), strict=True)
        trajectory = _of_matrices([(stamp, row, path) for stamp, row in lines], path)
    else:
        trajectory = read_trajectory(path)
    span_ns = trajectory.stamps_ns[0], trajectory.stamps_ns[-1]
    return PoseLog(lambda frame: trajectory.at(frame.stamp_ns), span_ns, trajectory.invalid)


def _matrix_rows(path: Path) -> list[list[float]]:
    """Returns the numbers of each matrix in a file, or an empty list if it is a stamped list."""
    if named_columns(path):
        return []
    numeric = (row for _, row in field_rows(path) if NUMBER.fullmatch(row[0].lstrip("-")))
    row = next(numeric, [])
    if len(row) == 3 and all(field.lstrip("-").isdigit() for field in row):
        return _log_matrices(path)
    # Decimal commas also make more fields, but leave none with a point.
    has_points = any("." in field for field in row) or len(set(row)) < 4
    return number_rows(path) if len(row) in MATRIX_SIZES and has_points else []


def _log_matrices(path: Path) -> list[list[float]]:
    """Returns the numbers of each matrix in a .log trajectory of Open3D or Redwood."""
    rows = number_rows(path)
    if list(map(len, rows)) != len(rows) // 5 * [3, 4, 4, 4, 4]:
        raise InputError(
            f"{path} starts as an Open3D trajectory, so each pose must be a line of three whole "
            "numbers and four lines of four numbers, with decimal points."
        )
    return [np.ravel(rows[at + 1 : at + 5]).tolist() for at in range(0, len(rows), 5)]


def _of_matrices(matrices: list[tuple[int, np.ndarray, Path]], path: Path) -> Trajectory:
    trajectory = Trajectory()
    for stamp_ns, numbers, file in matrices:
        if len(numbers) not in MATRIX_SIZES:
            raise InputError(f"{file}: a pose must be a 4x4 or 3x4 matrix.")
        matrix = numbers.reshape(-1, 4)[:3]
        if not np.isfinite(matrix).all():  # as ScanNet marks a lost frame
            trajectory.invalid += 1
            continue
        rotation = np.clip(matrix[:, :3], -2, 2)
        is_orthogonal = np.allclose(rotation @ rotation.T, np.eye(3), atol=0.02)
        if not (is_orthogonal and np.linalg.det(rotation) > 0) or numbers[12:15].any():
            raise InputError(f"{file}: a matrix is not a rotation and a shift, row by row.")
        trajectory.append(stamp_ns, make_pose(matrix[:, 3], Rotation.from_matrix(rotation)))
    if not trajectory:
        raise InputError(f"{path} holds no valid pose.")
    return trajectory
