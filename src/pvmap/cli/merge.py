"""The `pvmap merge` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pvmap.cli import options
from pvmap.cli.remade import print_remade
from pvmap.cli.terminal import printable, progress, stdout
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.settings import Settings


@options.takes_settings("config")
def run(
    maps: Annotated[
        list[Path],
        Argument(metavar="MAP MAP...", help="Maps of one place; the first gives the frame"),
    ],
    out: options.Out,
    overwrite: options.Overwrite = False,
    voxel_size: Annotated[
        float | None,
        Option(metavar="METRES", help="Edge length of a voxel, if not the first map's"),
    ] = None,
    *,
    settings: Settings,
) -> None:
    """Join maps of one place into one. Where they disagree, the newer wins."""
    from pvmap.pipeline.remaking.merging import merge

    settings = options.overridden(settings, voxel_size_m=voxel_size)
    report = merge(maps, MapFolder(out, overwrite), settings, voxel_size, progress)
    stdout.print(printable(f"From the oldest to the newest: {', '.join(report['oldest_first'])}"))
    print_remade(report, out)
