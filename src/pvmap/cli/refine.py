"""The `pvmap refine` command."""

from typing import Annotated

from typer import Option

from pvmap.cli import options
from pvmap.cli.terminal import progress, stdout
from pvmap.settings import Settings

WEIGHT = 0.15


@options.takes_settings("device")
def run(
    map: options.Map,
    weight: Annotated[
        float, Option(min=0, max=10, help="Of its evidence against one view's; 0 takes it out")
    ] = WEIGHT,
    cloud_model: options.CloudModel = "sphere",
    *,
    settings: Settings,
) -> None:
    """Correct a map's labels from its 3D shape. The map may be that of a running mapper."""
    from pvmap.networks.model_file import read_cloud_model
    from pvmap.networks.spherical.labeller import CloudLabeller
    from pvmap.pipeline.refining import refine

    labeller = CloudLabeller(read_cloud_model(cloud_model), settings.segmenter.device)
    refine(map, labeller, weight, progress)
    stdout.print(f"Refined {map}")
