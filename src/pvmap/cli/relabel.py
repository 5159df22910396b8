"""The `pvmap relabel` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from pvmap.cli import options
from pvmap.cli.remade import print_remade
from pvmap.cli.terminal import progress, stderr
from pvmap.settings import Settings


@options.takes_settings("model", "trunk", "device", "config")
def run(
    map: options.Map,
    settings: Settings,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write the new map there, and leave MAP alone")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Label a map anew with another model. The map as it was becomes the backup."""
    from pvmap.networks.model_file import read_model
    from pvmap.networks.pixel_voxel.segmenter import Segmenter
    from pvmap.pipeline.remaking.relabelling import folder_for, relabel

    model, folder = read_model(settings.segmenter.model), folder_for(map, out, overwrite)
    with stderr.status("Loading the network; the first start downloads and compiles it"):
        segmenter = Segmenter(model, settings.segmenter, concurrent=True)
    print_remade(relabel(map, folder, segmenter, settings, progress), folder.path)
