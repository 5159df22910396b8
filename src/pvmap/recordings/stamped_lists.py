"""TUM's text files: a time stamp on each line, then an image's path or a pose."""

import math
import re
from decimal import Decimal
from itertools import takewhile
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.errors import InputError
from pvmap.geometry.poses import make_pose, rotation_of
from pvmap.geometry.trajectory import Trajectory
from pvmap.recordings.number_rows import field_rows
from pvmap.text_files import MAX_LIST_BYTES, read_text

NUMBER = re.compile(r"\+?(\d{1,30}(\.\d*)?|\.\d+)([eE][+-]?\d{1,2})?")
POSE_COLUMNS = ["tx", "ty", "tz", "qx", "qy", "qz", "qw"]


def read_image_list(path: Path) -> list[tuple[int, Path]]:
    """Stamps and image paths, in order of time."""
    images = []
    for place, stamp_ns, rest in _stamped_rows(path, columns=2):
        if not rest or not rest[0]:
            raise InputError(f"{place}: expected a time stamp and an image's path.")
        images.append((stamp_ns, path.parent / rest[0].replace("\\", "/")))
    return images


def read_trajectory(path: Path) -> Trajectory:
    """Rows that hold no pose (NaN or a zero quaternion, as trackers write when lost) are gaps."""
    _check_column_order(path)
    trajectory = Trajectory()
    for place, stamp_ns, rest in _stamped_rows(path):
        try:
            values = np.array(rest, dtype=float).reshape(len(POSE_COLUMNS))
        except ValueError as error:
            raise InputError(
                f"{place}: expected the 8 numbers 'timestamp {' '.join(POSE_COLUMNS)}', "
                "with decimal points."
            ) from error
        length = math.hypot(*values[3:])
        if not np.isfinite(values).all() or length == 0:
            trajectory.invalid += 1
            continue
        if abs(length - 1) > 0.05:
            raise InputError(f"{place}: the last four numbers are not a unit quaternion.")
        trajectory.append(stamp_ns, make_pose(values[:3], Rotation.from_quat(values[3:])))
    if not trajectory:
        raise InputError(f"{path} holds no valid pose.")
    return trajectory


def write_trajectory(path: Path, trajectory: Trajectory) -> None:
    with path.open("w") as file:
        for stamp_ns, pose in zip(trajectory.stamps_ns, trajectory.poses, strict=True):
            values = (*pose[:3, 3], *rotation_of(pose).as_quat())
            print(format_stamp(stamp_ns), *(f"{value:.6f}" for value in values), file=file)


def format_stamp(stamp_ns: int) -> str:
    seconds, nanoseconds = divmod(stamp_ns, 10**9)
    return f"{seconds}.{nanoseconds:09d}".removesuffix("000")


def _stamped_rows(path: Path, columns: int = 0) -> list[tuple[str, int, list[str]]]:
    """Each row's place in the file, stamp and other fields; the last column takes the rest."""
    rows: list[tuple[str, int, list[str]]] = []
    for place, (stamp, *rest) in field_rows(path, columns):
        if NUMBER.fullmatch(stamp):
            rows.append((place, nanoseconds_of(Decimal(stamp), place), rest))
        elif rows or not stamp[:1].isalpha():
            raise InputError(f"{place}: '{stamp}' is not a time stamp.")
    if not rows:
        raise InputError(f"{path} has no line that starts with a time stamp.")
    return sorted(rows, key=lambda row: row[1])


def _check_column_order(path: Path) -> None:
    # Any order of a quaternion's parts is a valid rotation, so only a header can give it away.
    lines = read_text(path, MAX_LIST_BYTES).splitlines()
    for line in takewhile(lambda line: not line.strip()[:1].isdigit(), lines):
        axes = "".join(re.findall(r"[xyzw]\b", line.lower()))
        if sorted(axes) == sorted("xyzxyzw") and axes != "xyzxyzw":
            raise InputError(f"{path}: the columns must be 'timestamp {' '.join(POSE_COLUMNS)}'.")


def nanoseconds_of(stamp: Decimal, place: object) -> int:
    if stamp < 2**31:  # the range of a ROS time
        return int(stamp * 10**9)
    if 10**17 <= stamp < 2**31 * 10**9:
        return int(stamp)
    raise InputError(f"{place}: the unit of the stamp {stamp} is unclear. Give stamps in seconds.")
