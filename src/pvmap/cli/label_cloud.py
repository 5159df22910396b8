"""The `pvmap label-cloud` command."""

from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pvmap.cli import options
from pvmap.cli.terminal import progress, stdout
from pvmap.errors import InputError
from pvmap.mapping.store.folder_layout import COMPANIONS, check_holds_no_map
from pvmap.settings import Settings


class Unit(StrEnum):
    """The units of length that `--unit` takes."""

    M, CM, MM, FT, IN = "m", "cm", "mm", "ft", "in"


@options.takes_settings("device")
def run(
    clouds: Annotated[
        list[Path], Argument(metavar="CLOUD...", help="PLY, PCD, LAS, LAZ or KITTI .bin")
    ],
    out: options.Out,
    cloud_model: options.CloudModel = "sphere",
    up: Annotated[
        str | None,
        Option(
            metavar="AXIS",
            help="What points up: x, y, z, -x, -y, -z, or a direction X,Y,Z",
            show_default="found from the cloud",
        ),
    ] = None,
    unit: Annotated[
        Unit | None,
        Option(help="Of the coordinates", show_default="the file's, or found from the cloud"),
    ] = None,
    *,
    settings: Settings,
    overwrite: options.Overwrite = False,
) -> None:
    """Label point clouds: writes the same points in the same order, with a class id each."""
    from pvmap.common.files import check_folder
    from pvmap.io.clouds.files import cloud_parts
    from pvmap.io.clouds.units import declared_units_m
    from pvmap.networks.cloud_up.choice import UNITS_M, up_named
    from pvmap.networks.model_file import read_cloud_model
    from pvmap.networks.spherical.labeller import CloudLabeller
    from pvmap.pipeline.labelled_cloud import label_file

    direction, unit_m = None if up is None else up_named(up), UNITS_M[unit] if unit else None
    targets = [out / f"{cloud.stem}.ply" for cloud in clouds]
    if (most := Counter(targets).most_common(1)[0])[1] > 1:
        raise InputError(f"Two clouds would both be written to {most[0]}. Label them apart.")
    if {target.resolve() for target in targets} & {cloud.resolve() for cloud in clouds}:
        raise InputError("A result would replace its own cloud. Choose another --out.")
    if any(target.name in COMPANIONS for target in targets):
        check_holds_no_map(out)
    check_folder(out, overwrite, names=tuple(target.name for target in targets))
    for cloud in clouds[1:]:  # so that a wrong name or header is refused before hours of work
        next(cloud_parts(cloud), None)
        if not unit:
            declared_units_m(cloud)
    labeller = CloudLabeller(read_cloud_model(cloud_model), settings.segmenter.device)
    for cloud, target in zip(clouds, targets, strict=True):
        count = label_file(cloud, target, labeller, direction, unit_m, progress, stdout.print)
        stdout.print(f"Wrote {count:,} points to {target}")
