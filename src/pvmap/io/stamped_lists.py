"""Reads and writes TUM-style text files: on each line a stamp, then an image's path or a pose."""

import math
import re
from decimal import Decimal
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.errors import InputError
from pvmap.geometry.poses import make_pose
from pvmap.geometry.trajectory import Trajectory
from pvmap.io.number_rows import field_rows
from pvmap.io.pose_columns import POSE_COLUMNS, Columns, check_usual_order, named_columns

NUMBER = re.compile(r"\+?(\d{1,30}(\.\d*)?|\.\d+)([eE][+-]?\d{1,2})?")


def read_image_list(path: Path) -> list[tuple[int, Path]]:
    """Returns the stamps and image paths of a file like TUM's rgb.txt, in time order."""
    images = []
    for place, stamp_ns, rest in _stamped_rows(path, columns=2):
        if not rest or not rest[0]:
            raise InputError(f"{place}: expected a time stamp and an image's path.")
        images.append((stamp_ns, path.parent / rest[0].replace("\\", "/")))
    return images


def read_trajectory(path: Path) -> Trajectory:
    """Reads a pose file, in TUM's format or with a header that names the columns.

    Rows with NaN or a zero quaternion, which trackers write when lost, are counted and skipped.
    """
    named = named_columns(path)
    rows = _stamped_rows(path, unit_ns=named.unit_ns if named else 0)
    columns, trajectory = named or _usual_columns(path, rows[0][2]), Trajectory()
    for place, stamp_ns, rest in rows:
        try:
            # A named table's last fields may be empty.
            if len(rest) > columns.width or (len(rest) < columns.width and not named):
                raise IndexError
            values = np.array([rest[index] for index in columns.pose], dtype=float)
        except (ValueError, IndexError) as error:
            usual = f"the 8 numbers 'timestamp {' '.join(POSE_COLUMNS)}'"
            is_usual = columns.width == len(POSE_COLUMNS) and columns.pose == sorted(columns.pose)
            raise InputError(
                f"{place}: expected {usual if is_usual else f'{columns.width + 1} columns'}, with "
                "decimal points. Other columns need a header that names them."
            ) from error
        length = math.hypot(*values[3:])
        if not np.isfinite(values).all() or length == 0:
            trajectory.invalid += 1
            continue
        if abs(length - 1) > 0.05:
            raise InputError(f"{place}: qx, qy, qz and qw are not a unit quaternion.")
        trajectory.append(stamp_ns, make_pose(values[:3], Rotation.from_quat(values[3:])))
    if not trajectory:
        raise InputError(f"{path} holds no valid pose.")
    return trajectory


def write_trajectory(path: Path, trajectory: Trajectory) -> None:
    """Writes a trajectory in TUM's format."""
    poses = np.reshape(trajectory.poses, (-1, 4, 4))
    turns = Rotation.from_matrix(poses[:, :3, :3]).as_quat() if len(poses) else np.empty((0, 4))
    rows = np.hstack([poses[:, :3, 3], turns]).tolist()
    with path.open("w") as file:
        for stamp_ns, values in zip(trajectory.stamps_ns, rows, strict=True):
            print(format_stamp(stamp_ns), *(f"{value:.6f}" for value in values), file=file)


def format_stamp(stamp_ns: int) -> str:
    """Formats a stamp as seconds, with six decimals or, if needed, nine."""
    seconds, nanoseconds = divmod(stamp_ns, 10**9)
    return f"{seconds}.{nanoseconds:09d}".removesuffix("000")


def read_frame_stamps(path: Path) -> list[tuple[int, int]]:
    """Returns the stamps and frame numbers in a table's first two columns."""
    frames = []
    for place, stamp_ns, rest in _stamped_rows(path):
        if not (rest and re.fullmatch("[0-9]{1,9}", rest[0])):
            raise InputError(f"{place}: expected a time stamp and a frame's number.")
        frames.append((stamp_ns, int(rest[0])))
    return frames


def _stamped_rows(
    path: Path, columns: int = 0, unit_ns: int = 0
) -> list[tuple[str, int, list[str]]]:
    """Returns each row's location in the file, stamp and other fields, in time order."""
    rows: list[tuple[str, int, list[str]]] = []
    for place, (stamp, *rest) in field_rows(path, columns):
        if NUMBER.fullmatch(stamp):
            # Tools keep a header that says [ns] over stamps in seconds, which have a point.
            exact = Decimal(stamp) * unit_ns if stamp.isdigit() else 0
            stamp_ns = int(exact) if 0 < exact < 2**63 else nanoseconds_of(Decimal(stamp), place)
            rows.append((place, stamp_ns, rest))
        elif rows or not stamp[:1].isalpha():
            raise InputError(f"{place}: '{stamp}' is not a time stamp.")
    if not rows:
        raise InputError(f"{path} has no line that starts with a time stamp.")
    return sorted(rows, key=lambda row: row[1])


def _usual_columns(path: Path, first: list[str]) -> Columns:
    """Returns TUM's layout, allowing for the node id that RTAB-Map appends."""
    check_usual_order(path)
    has_id = len(first) == 8 and first[7].isdigit() and any("." in field for field in first)
    return Columns(list(range(7)), 7 + has_id)


def nanoseconds_of(stamp: Decimal, place: object) -> int:
    """Converts a stamp to nanoseconds, telling seconds from nanoseconds by its size."""
    if stamp < 2**31:  # the range of a ROS time
        return int(stamp * 10**9)
    if 10**17 <= stamp < 2**31 * 10**9:
        return int(stamp)
    raise InputError(f"{place}: the unit of the stamp {stamp} is unclear. Give stamps in seconds.")
