"""The `pvmap info` command."""

import json
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument

from pvmap.cli import options
from pvmap.cli.answers import print_history
from pvmap.cli.terminal import print_classes, printable, stdout
from pvmap.geometry.up import in_words
from pvmap.mapping.store.folder_layout import database_of
from pvmap.settings import InputSettings, Settings


@options.takes_settings(*options.RIG, "config")
def run(
    input: Annotated[Path, Argument(metavar="MAP|INPUT", help="A map, or a recording")],
    as_json: options.Json = False,
    *,
    settings: Settings,
) -> None:
    """Describe a map, or show what a recording holds."""
    is_map = input.suffix == ".db" or (input.is_dir() and database_of(input).exists())
    info = _about_map(input) if is_map else _about_recording(input, settings.input)
    if as_json:
        stdout.print(json.dumps(info, indent=2))
    else:
        (_print_map if is_map else _print_recording)(info)


def _about_map(path: Path) -> dict[str, Any]:
    from pvmap.mapping.stored_map import StoredMap

    with StoredMap(path) as stored:
        stored.check()
        return stored.info()


def _about_recording(path: Path, settings: InputSettings) -> dict[str, Any]:
    from pvmap.recordings.summary import summarise

    return summarise(path, settings)


def _print_map(info: dict[str, Any]) -> None:
    stdout.print(
        f"{info['voxels']:,} voxels of {info['voxel_size_m']:g} m, {info['objects']:,} objects, "
        f"{info['keyframes']:,} keyframes; {info['fusion']} fusion, format {info['format']}"
    )
    for axis, low, high in zip("xyz", *info["extent_m"] or ((), ()), strict=False):
        stdout.print(f"{axis} from {low:.2f} to {high:.2f} m")
    stdout.print(f"Up is {in_words(np.array(info['up']))}" + ", at a guess" * info["up_is_a_guess"])
    if info["unjoined_pieces"]:
        stdout.print(f"Pieces that have not joined it: {info['unjoined_pieces']}")
    print_history(info)
    print_classes(info["classes"])


def _print_recording(info: dict[str, Any]) -> None:
    for name, value in info.items():
        if isinstance(value, dict):
            value = "".join(f"\n  {topic}: {about}" for topic, about in value.items())
        stdout.print(printable(f"{name[0].upper()}{name[1:]}: {value}"))
