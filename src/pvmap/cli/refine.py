"""The `pvmap refine` command."""

from typing import Annotated

from typer import Option

from pvmap.cli import options
from pvmap.cli.terminal import print_table, printable, progress, stdout
from pvmap.settings import Settings

WEIGHT = 0.15
LISTED = 8  # of the commonest changes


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
    effect = refine(map, labeller, weight, progress)
    changed = effect.relabelled.total()
    stdout.print(
        printable(f"Refined {map}:"),
        f"{changed:,} of {effect.voxels:,} voxels have a new label "
        f"({changed / max(effect.voxels, 1):.1%}).",
    )
    if commonest := effect.relabelled.most_common(LISTED):
        rows = ((printable(old), printable(new), f"{n:,}") for (old, new), n in commonest)
        print_table(("was", "is", "voxels"), rows)
    surer = f", and {effect.surer:,} surer" if effect.surer else ""
    stdout.print(f"Of the others, {effect.less_sure:,} are now less sure{surer}.")
    stdout.print("The map had {:,} objects, and has {:,}.".format(*effect.objects))
