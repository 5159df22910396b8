"""The `pvmap label-cloud` command."""

from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pvmap.cli import options
from pvmap.cli.terminal import printable, progress, stderr, stdout
from pvmap.errors import InputError
from pvmap.mapping.store.folder_layout import CLOUD_MAP, COMPANIONS, check_holds_no_map
from pvmap.settings import Settings

VIEW_MODEL = "accurate"  # of the shipped models, it suffers least from a cloud's blur


class Unit(StrEnum):
    """The units of length that `--unit` takes."""

    M, CM, MM, FT, IN = "m", "cm", "mm", "ft", "in"


@options.takes_settings("trunk", "device")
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
    views: Annotated[
        bool | None,
        Option(
            "--views/--no-views",
            help="Whether a Pixel-Voxel network also labels rendered views",
            show_default="for coloured indoor clouds, with the shipped model",
        ),
    ] = None,
    view_model: Annotated[
        str | None,
        Option(metavar="NAME|FILE", help="The network for the views", show_default=VIEW_MODEL),
    ] = None,
    maps: Annotated[
        bool | None,
        Option(
            "--map/--no-map",
            help="Whether to write a map of each cloud, to query",
            show_default="for indoor clouds",
        ),
    ] = None,
    *,
    settings: Settings,
    overwrite: options.Overwrite = False,
) -> None:
    """Label point clouds: writes the same points in order with a class id each, and a map."""
    from pvmap.common.files import check_folder
    from pvmap.io.clouds.files import cloud_parts
    from pvmap.io.clouds.units import declared_units_m
    from pvmap.networks.cloud_up.choice import UNITS_M, up_named
    from pvmap.networks.model_file import read_cloud_model, read_model
    from pvmap.networks.pixel_voxel.segmenter import Segmenter
    from pvmap.networks.spherical.labeller import CloudLabeller
    from pvmap.pipeline.cloud_file import CloudFile
    from pvmap.pipeline.labelled_cloud import CloudJob

    direction, unit_m = None if up is None else up_named(up), UNITS_M[unit] if unit else None
    targets = [out / f"{cloud.stem}.ply" for cloud in clouds]
    folders = [target.with_suffix(CLOUD_MAP) for target in targets]
    if (most := Counter(targets).most_common(1)[0])[1] > 1:
        raise InputError(f"Two clouds would both be written to {most[0]}. Label them apart.")
    sources = {path for cloud in clouds for path in (cloud.resolve(), cloud.resolve().parent)}
    if sources & {result.resolve() for result in targets + folders}:
        raise InputError("A result would replace its own cloud. Choose another --out.")
    if any(target.name in COMPANIONS for target in targets):
        check_holds_no_map(out)
    check_folder(out, overwrite, names=[result.name for result in targets + folders])
    for cloud in clouds[1:]:  # so that a wrong name or header is refused before hours of work
        next(cloud_parts(cloud), None)
        if not unit:
            declared_units_m(cloud)
    labeller = CloudLabeller(read_cloud_model(cloud_model), settings.segmenter.device)
    if views is None and cloud_model != "sphere":  # a user's own model may be the better one
        views = view_model is not None
    if views is not False:
        model = read_model(view_model or VIEW_MODEL)
        if not model.card.classes.means_the_same_as(labeller.classes):
            raise InputError(
                f"{view_model or VIEW_MODEL} has other classes than {cloud_model}. Give a "
                "--view-model that has the same, or pass --no-views."
            )

    def load_segmenter() -> Segmenter:
        with stderr.status("Loading the network; the first start downloads and compiles it"):
            return Segmenter(model, settings.segmenter)

    job = CloudJob(labeller, load_segmenter, views, maps, progress, _say)
    for cloud, target, folder in zip(clouds, targets, folders, strict=True):
        job.run(CloudFile(cloud, direction, unit_m, progress, _say), target, folder)


def _say(text: str) -> None:
    stdout.print(printable(text))
