"""Works out the columns of a pose file from the names in its header."""

import re
from pathlib import Path
from typing import NamedTuple

from pvmap.common.text_files import MAX_LIST_BYTES, read_text
from pvmap.errors import InputError
from pvmap.io.number_rows import fields_of

POSE_COLUMNS = ["tx", "ty", "tz", "qx", "qy", "qz", "qw"]
UNIT = re.compile(r"\[.*?\]|\(.*?\)")
STAMP = re.compile(r"time|stamp|^ts?(\b|_)|^sec")
QUATERNION = re.compile(r"^q|quat|orient|rot|[._]q")
NS_PER_UNIT = {"ns": 1, "us": 10**3, "ms": 10**6}


class Columns(NamedTuple):
    """The layout of a pose file's rows, after the stamp in the first column."""

    pose: list[int]  # the index of each of POSE_COLUMNS, counted from the column after the stamp
    width: int  # how many columns follow the stamp
    unit_ns: int = 0  # of the stamps, if the header states it


def named_columns(path: Path) -> Columns | None:
    """Returns the layout, or None if no header names a stamp, position and quaternion."""
    headers, width = _headers(path)
    for line in reversed(headers):
        bare = UNIT.sub("", line).replace('"', "").strip("#% \t")
        names, words = [name.strip() for name in re.split("[,;]", bare)], fields_of(bare)
        if not _pose_among(names[1:]) and len(words) == width:  # otherwise it is a sentence
            names = words
        if (pose := _pose_among(names[1:])) and STAMP.search(names[0]):
            unit = re.search(r"(?<![a-z])[num]s(?![a-z])", re.split("[,;]", line)[0])
            return Columns(pose, len(names) - 1, NS_PER_UNIT[unit[0]] if unit else 0)
    return None


def check_usual_order(path: Path) -> None:
    """Refuses a file whose header hints at another column order than TUM's."""
    # Any order of a quaternion's parts is a valid rotation, so only a header can give it away.
    for line in _headers(path)[0]:
        axes = "".join(re.findall(r"[xyzw]\b", line))
        if sorted(axes) == sorted("xyzxyzw") and axes != "xyzxyzw":
            raise InputError(
                f"{path}: the columns must be 'timestamp {' '.join(POSE_COLUMNS)}', or the header "
                "must give each column one of these names. Numbers need decimal points."
            )


def _headers(path: Path) -> tuple[list[str], int]:
    """Returns the lines above the first data row, and the number of fields in that row."""
    headers: list[str] = []
    for line in read_text(path, MAX_LIST_BYTES).splitlines():
        if re.match(r'[\s"+]*\.?\d', line):
            return headers, len(fields_of(line))
        headers.append(line.lower())
    return headers, 0


def _pose_among(names: list[str]) -> list[int]:
    """Returns the index of each of POSE_COLUMNS among the names; empty if any is missing."""
    found: dict[str, int] = {}
    for index, name in enumerate(names):
        if not re.match(r"v|[abcfw]_?[xyz]|.*(vel|twist|acc)", name):  # rates, or intrinsics
            found.setdefault(("q" if QUATERNION.search(name) else "t") + name[-1:], index)
    return [found[name] for name in POSE_COLUMNS] if found.keys() >= set(POSE_COLUMNS) else []
