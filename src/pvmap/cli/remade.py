"""Prints what `pvmap merge` and `pvmap relabel` have changed."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pvmap.cli.terminal import print_restoring, print_summary, printable, stdout
from pvmap.mapping.store.folder_layout import BACKUP, DATABASE, FILES

MAX_LINES = 15  # for each kind of change


def print_remade(report: Mapping[str, Any], folder: Path) -> None:
    """Prints a report's changes of objects, and then its summary."""
    changes = report["changes"]
    stdout.print("Objects:", ", ".join(f"{len(each)} {kind}" for kind, each in changes.items()))
    for kind, entries in changes.items():
        news = [entry for entry in entries if entry.get("place_was") != "unseen"]
        for entry in news[:MAX_LINES]:
            stdout.print(printable(f"  {kind}: {_in_words(entry)}"))
        if rest := news[MAX_LINES:]:
            stdout.print(f"  and {len(rest)} more, which the report lists")
        if unseen := Counter(e["name"] for e in entries if e.get("place_was") == "unseen"):
            counts = ", ".join(f"{count} {name}" for name, count in unseen.most_common())
            stdout.print(printable(f"  {kind} where the oldest map had not looked: {counts}"))
    print_summary(report, (folder / name for name in FILES))
    if (folder / BACKUP / DATABASE).exists():
        print_restoring("To bring the earlier map back", folder)


def _in_words(entry: Mapping[str, Any]) -> str:
    point = "({:.2f}, {:.2f}, {:.2f})".format
    words = f"{entry['name']} {entry['id']}" + (f" of {entry['map']}" if "map" in entry else "")
    if "was_at" in entry:
        way = f"from {point(*entry['was_at'])} to {point(*entry['centre'])}"
        return f"{words}, by {entry['distance_m']:.2f} m, {way}"
    return f"{words} at {point(*entry['centre'])}" + f", was {entry.get('was')}" * ("was" in entry)
