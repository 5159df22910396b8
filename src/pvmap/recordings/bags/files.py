"""Finding the files that make up a bag, without metadata.yaml, as a crash leaves none."""

import re
from pathlib import Path

from pvmap.errors import InputError

ENDING = r"(?P<kind>\.mcap|\.db3|\.bag)(\.zstd|\.active)?"
COUNTER_LAST = re.compile(rf"(?P<name>.*?)(_(?P<part>\d+))?{ENDING}")
# From Lyrical on: the counter, a prefix, and the time at which the part starts.
COUNTER_FIRST = re.compile(rf"(?P<part>\d+)(?P<name>_.*?)\d{{4}}_\d\d_\d\d-\d\d_\d\d_\d\d{ENDING}")
SPLIT_TIME = re.compile(r"\d{4}(-\d\d){5}")  # ROS 1 names each part after its own start


def bag_files(path: Path) -> list[Path]:
    """Returns a bag's files in the order of recording, or an empty list if this is no bag."""
    if path.name == "metadata.yaml":
        path = path.parent
    files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
    # Playing a compressed bag, or a crash while compressing one, leaves both forms of a file.
    files = [file for file in files if file.suffix != ".zstd" or file.with_suffix("") not in files]
    named = {file: match for file in files if (match := _parsed(file))}
    runs = {(SPLIT_TIME.sub("", match["name"]), match["kind"]) for match in named.values()}
    if len(runs) > 1 or len({match["part"] for match in named.values()}) < len(named):
        raise InputError(
            f"{path} holds several bags: {', '.join(file.name for file in named)}. Name one."
        )
    return sorted(named, key=lambda file: int(named[file]["part"] or 0))


def kind_of(file: Path) -> str:
    """Returns the suffix of a bag file's container: .mcap, .db3 or .bag."""
    match = _parsed(file)
    assert match
    return match["kind"]


def missing_parts(files: list[Path]) -> int:
    """Returns how many files of a split bag are missing between its first and its last."""
    numbers = [int(m["part"] or 0) for file in files if (m := _parsed(file))]
    return numbers[-1] - numbers[0] + 1 - len(numbers)


def _parsed(file: Path) -> re.Match[str] | None:
    return COUNTER_FIRST.fullmatch(file.name) or COUNTER_LAST.fullmatch(file.name)
