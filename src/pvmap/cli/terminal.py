"""Terminal output: progress goes to standard error, and results to standard output."""

import logging
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

from pvmap.common.progress import Item

# Without markup, a folder or class named [red] is printed as it is.
stdout = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
stderr = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)
NOTABLE_SHARE = 0.005
METRICS = {"pixel_accuracy": "pixel accuracy", "mean_accuracy": "mean accuracy", "mean_iou": "mIoU"}


def printable(text: str) -> str:
    """Replaces control characters, as a name from a bag or a file could hold escape codes."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


class LogPrinter(logging.Handler):
    """A log handler that prints to standard error without disturbing the progress bars."""

    def emit(self, record: logging.LogRecord) -> None:
        stderr.print(printable(record.getMessage()))


def progress_bars() -> Progress:
    return Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=stderr)


def progress(
    items: Iterable[Item], description: str, /, total: int | None = None
) -> Iterable[Item]:
    """Yields the items while showing a progress bar."""
    with progress_bars() as bars:
        try:
            yield from bars.track(items, total, description=description)
        except GeneratorExit:  # the caller needs no more, which is not a failure at 0 %
            bars.remove_task(bars.task_ids[0])


def print_table(header: Iterable[str], rows: Iterable[Iterable[str]], wrap: bool = True) -> None:
    table = Table(*header, box=None, pad_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    for row in rows:
        table.add_row(*row)
    if not wrap:  # a pipe counts as 80 columns wide
        table.width = stdout.measure(table, options=stdout.options.update_width(1000)).maximum
    stdout.print(table)


def print_classes(voxels: Mapping[str, int]) -> None:
    """Prints a table of voxel counts by class, with the rare classes summed up in one line."""
    shares = {name: count / sum(voxels.values()) for name, count in voxels.items()}
    if notable := [name for name, share in shares.items() if share >= NOTABLE_SHARE]:
        stdout.print()
        rows = ((name, f"{voxels[name]:,}", f"{shares[name]:.1%}") for name in notable)
        print_table(("class", "voxels", "share"), rows)
    if rare := len(voxels) - len(notable):
        stdout.print(f"and {rare} rarer classes")


def print_drops(dropped: Mapping[str, int], notes: Iterable[str]) -> None:
    for reason, count in dropped.items():
        stdout.print(f"Dropped {count:,}: {reason}")
    for note in notes:
        stdout.print(printable(note))


def print_restoring(purpose: str, path: Path) -> None:
    """Prints the `pvmap restore` command for a path, after what it would be for."""
    stdout.print(printable(f"{purpose}: pvmap restore {shlex.quote(str(path))}"))


def print_summary(report: Mapping[str, Any], files: Iterable[Path]) -> None:
    """Prints a run's report in short, and lists those of the files that exist."""
    counts = report["counts"]
    stdout.print("\n" + ", ".join(f"{count:,} {name}" for name, count in counts.items()))
    print_drops(report["dropped"], report["notes"])
    for piece in report["pieces"]:
        if piece["folder"] != ".":
            stdout.print(
                f"Kept apart in {piece['folder']}: {piece['frames']:,} frames that never joined"
            )
    print_classes(report.get("classes", {}))
    stdout.print("\nWrote", *(printable(str(f)) for f in files if f.exists()), sep="\n  ")
