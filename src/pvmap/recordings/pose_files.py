"""Given poses: a TUM-format list, a matrix on each line, or a folder with a matrix in each file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.errors import InputError
from pvmap.geometry.poses import make_pose
from pvmap.geometry.trajectory import Trajectory
from pvmap.recordings.folders.layouts import stamped_by_name
from pvmap.recordings.number_rows import field_rows, number_rows, read_matrix
from pvmap.recordings.recording import PoseLog
from pvmap.recordings.stamped_lists import NUMBER, read_trajectory

MATRIX_SIZES = (12, 16)


def file_pose_log(
    path: Path,
    frame_stamps_ns: Sequence[int] = (),
    frame_rate_hz: float = 30.0,
) -> PoseLog:
    """Matrices have no stamps, and take those of a folder's frames."""
    if path.is_dir():
        files = stamped_by_name(list(path.glob("*.pose.txt")) or path.glob("*.txt"), frame_rate_hz)
        trajectory = _of_matrices([(stamp, read_matrix(file), file) for stamp, file in files], path)
    elif _has_matrix_rows(path):
        if len(rows := number_rows(path)) != len(frame_stamps_ns):
            raise InputError(
                f"{path} has {len(rows)} matrices and no stamps, so it needs a folder with as "
                "many colour images. Otherwise give lines of 'timestamp tx ty tz qx qy qz qw'."
            )
        lines = zip(frame_stamps_ns, map(np.array, rows), strict=True)
        trajectory = _of_matrices([(stamp, row, path) for stamp, row in lines], path)
    else:
        trajectory = read_trajectory(path)
    span_ns = trajectory.stamps_ns[0], trajectory.stamps_ns[-1]
    return PoseLog(lambda shot: trajectory.at(shot.stamp_ns), span_ns, trajectory.invalid)


def _has_matrix_rows(path: Path) -> bool:
    numeric = (row for _, row in field_rows(path) if NUMBER.fullmatch(row[0].lstrip("-")))
    row = next(numeric, [])
    # Decimal commas also make more fields, but leave none with a point.
    return len(row) in MATRIX_SIZES and (any("." in field for field in row) or len(set(row)) < 4)


def _of_matrices(matrices: list[tuple[int, np.ndarray, Path]], path: Path) -> Trajectory:
    trajectory = Trajectory()
    for stamp_ns, numbers, file in matrices:
        if len(numbers) not in MATRIX_SIZES:
            raise InputError(f"{file}: a pose must be a 4x4 or 3x4 matrix.")
        matrix = numbers.reshape(-1, 4)[:3]
        if not np.isfinite(matrix).all():  # as ScanNet marks a lost frame
            trajectory.invalid += 1
            continue
        turn = np.clip(matrix[:, :3], -2, 2)
        rigid = np.allclose(turn @ turn.T, np.eye(3), atol=0.02) and np.linalg.det(turn) > 0
        if not rigid or numbers[12:15].any():
            raise InputError(f"{file}: a matrix is not a rotation and a shift, row by row.")
        trajectory.append(stamp_ns, make_pose(matrix[:, 3], Rotation.from_matrix(turn)))
    if not trajectory:
        raise InputError(f"{path} holds no valid pose.")
    return trajectory
