from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pvmap.cli import options
from pvmap.cli.terminal import progress, stdout
from pvmap.errors import InputError
from pvmap.mapping.map_folder import COMPANIONS, check_holds_no_map


class Up(StrEnum):
    X, Y, Z, MINUS_X, MINUS_Y, MINUS_Z = "x", "y", "z", "-x", "-y", "-z"


def run(
    clouds: Annotated[
        list[Path], Argument(metavar="CLOUD...", help="PLY, PCD, LAS, LAZ or KITTI .bin, in metres")
    ],
    out: options.Out,
    cloud_model: options.CloudModel = "sphere",
    up: Annotated[Up, Option(help="The axis that points up")] = Up.Z,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Label point clouds: writes the same points in the same order, with a class id each."""
    from pvmap.files import check_folder
    from pvmap.labelled_cloud import label_file
    from pvmap.networks.model_file import read_cloud_model
    from pvmap.networks.spherical.labeller import CloudLabeller
    from pvmap.recordings.clouds.files import cloud_parts

    settings = options.settings_from(device=device).segmenter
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
    labeller = CloudLabeller(read_cloud_model(cloud_model), settings.device)
    for cloud, target in zip(clouds, targets, strict=True):
        count = label_file(cloud, target, labeller, up.value, progress)
        stdout.print(f"Wrote {count:,} points to {target}")
